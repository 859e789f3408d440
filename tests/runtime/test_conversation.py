import base64
import random
from datetime import date

import pytest
from my_agent.lyman.conversation import Conversation, Usage
from my_agent.lyman.host import SetupError
from my_agent.lyman.model import Model, chat_completion, wire_messages
from support.server import call, refusal

CALLS = {"tool_calls": [{"id": name, **call("ping")} for name in "ab"], "reasoning": "hm"}


def midway():
    begun = Conversation.start("Be brief.").with_user_message("hi \u2028 你好")
    return begun.with_assistant_message(CALLS, Usage(7, 3)).with_tool_result("a", "pong")


def test_a_reply_counts_a_round_and_a_user_message_starts_the_count_again():
    turn = midway().with_tool_result("b", "pong").with_assistant_message("ok", Usage(1, 1)).finish()
    assert (turn.rounds, turn.usage, turn.answer) == (2, Usage(8, 4), "ok")
    after = turn.with_data(user=7).with_user_message("more")
    assert (after.rounds, after.usage, after.outcome, after.answer) == (0, Usage(), None, None)
    assert after.data == {"user": 7}


def test_pending_calls_are_answered_when_a_turn_ends_or_is_abandoned():
    assert [each["id"] for each in midway().pending_tool_calls] == ["b"]
    for conversation in (midway().finish("error", "why"), midway()):
        assert not refusal({"messages": wire_messages(conversation.with_user_message("next"))})


def test_json_round_trip_is_exact():
    turn = midway().with_data(a={"b": [1, 2.5, None, 2**70]}).finish("runaway", "why")
    assert Conversation.from_json(turn.to_json()) == turn


@pytest.mark.parametrize("value", [date(2020, 1, 1), (1, 2), {1: 2}, float("nan")])
def test_data_that_json_would_change_is_refused_by_key(value):
    with pytest.raises(TypeError, match="'odd'"):
        Conversation().with_data(odd=value).to_json()


@pytest.mark.parametrize("text", ["[]", "{", '{"format": 2}', '{"format": 1, "conversation": 3}'])
def test_other_json_is_not_a_conversation(text):
    with pytest.raises(ValueError):
        Conversation.from_json(text)


@pytest.mark.parametrize(
    ("setting", "in_turn", "afterwards"),
    [("turn", True, False), ("always", True, True), ("never", False, False)],
)
def test_when_thinking_goes_back(setting, in_turn, afterwards):
    later = midway().finish("error").with_user_message("next")
    assert ("reasoning" in wire_messages(midway(), setting)[2]) == in_turn
    assert ("reasoning" in wire_messages(later, setting)[2]) == afterwards
    assert later.messages[2]["reasoning"] == "hm"


def test_an_image_is_typed_by_its_content(tmp_path):
    (path := tmp_path / "photo.png").write_bytes(data := b"\xff\xd8\xff\xe0 a JPEG")
    text, image = Conversation().with_user_message("what?", [path]).messages[0]["content"]
    assert text == {"type": "text", "text": "what?"}
    assert image["image_url"]["url"] == f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"
    for wrong, message in [(__file__, "not a PNG"), (tmp_path / "absent", "No such file")]:
        with pytest.raises(SetupError, match=message):
            Conversation().with_user_message("what?", [wrong])


@pytest.mark.parametrize("send_thinking", ["turn", "always", "never"])
def test_a_request_that_goes_on_from_the_last_is_the_one_built_afresh(send_thinking):
    rng, model = random.Random(send_thinking), Model("demo", "m", send_thinking=send_thinking)
    request = chat_completion(model).stages[0].fn
    seen = [Conversation.start("Be brief.").with_user_message("go")]
    for n in range(600):
        chat = rng.choice(seen) if rng.random() < 0.1 else seen[-1]  # as after /undo
        calls = [{"id": f"c{n}", "function": {"name": "f", "arguments": "{}"}}]
        fields = rng.choice([{}, {"reasoning": "Hm."}, {"thinking": "Hm."}])
        chat = rng.choice(
            [
                chat.with_user_message(f"question {n}"),
                chat.with_assistant_message({"content": rng.choice(["", "ok"]), **fields}),
                chat.with_assistant_message({"tool_calls": calls, **fields}).finish("error"),
            ]
        )
        seen.append(chat)
        assert request(chat).body["messages"] == wire_messages(chat, send_thinking)
