"""Against a real server: LYMAN_LIVE_URL=… LYMAN_LIVE_MODEL=… pytest -m live -s

The overflow tests expect a context window of 4,096 tokens or fewer.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from my_agent.lyman.model import Model, on_delta
from my_agent.lyman.runner import Runner
from support.agents import agent_with
from support.planting import plant

pytestmark = pytest.mark.live


def runner(live, *splices, stream=False, **params):
    model = Model(live["LYMAN_BASE_URL"], live["LYMAN_MODEL"], {"temperature": 0, **params})
    return Runner(agent_with("demo").replace(model=model.replace(stream=stream)), *splices)


def test_the_installed_wheel_tells_the_time_through_a_tool_call(live, template_url, tmp_path):
    def uv(*arguments):
        subprocess.run([sys.executable, "-m", "uv", "-q", *arguments], cwd=tmp_path, check=True)

    plant(template_url, tmp_path / "my-agent", archetype="script")
    uv("build", "--wheel", "my-agent", "--out-dir", "dist")
    uv("venv", "env", "--python", sys.executable)
    uv("pip", "install", "--python", "env", *tmp_path.glob("dist/*.whl"))

    done = subprocess.run(
        [tmp_path / "env/bin/my-agent", "--verbose", "--json", "what time is it?"],
        cwd=tmp_path / "dist",
        env=os.environ | live,
        input="",
        capture_output=True,
        text=True,
    )

    print(done.stderr, done.stdout)
    turn = json.loads(done.stdout)
    assert (done.returncode, turn["outcome"]) == (0, "answered")
    asked, result = turn["messages"][2:4]
    assert asked["tool_calls"][0]["function"]["name"] == "current_time"
    assert not result["content"].startswith("Error")


def test_streamed_and_blocking_give_the_same_turn(live):
    question, deltas = "What is the capital of France? Answer in one word.", []

    def listen(circuit):
        return circuit.after("request", on_delta(deltas.append))

    blocking = runner(live).ask(question)
    streamed = runner(live, listen, stream=True).ask(question)

    assert "Paris" in blocking.answer
    assert streamed == blocking
    assert "".join(delta.text for delta in deltas) == streamed.answer


@pytest.mark.parametrize("stream", [False, True])
def test_the_token_limit_is_reported(live, stream):
    assert runner(live, stream=stream, max_tokens=3).ask("Tell a story.").outcome == "truncated"


# Digits and punctuation take many tokens to a word, so that counting words cannot show the cut.
DENSE = "id=90817263545,x=(0.7182818284);"


@pytest.mark.parametrize(
    "text", ["The password is long. " * 1500, DENSE * 200], ids=["prose", "dense"]
)
def test_one_huge_message_is_an_overflow(live, text):
    turn = runner(live, max_tokens=4).ask(text)

    print(turn.error)
    assert turn.outcome == "overflow"
    assert "OLLAMA_CONTEXT_LENGTH" in turn.error


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("turns", "outcome"), [(12, "truncated"), (18, "overflow")])
def test_a_history_overflows_only_once_it_outgrows_the_window(live, turns, outcome, stream):
    agent = runner(live, stream=stream, max_tokens=1)
    conversation = agent.agent.new_conversation()
    for _ in range(turns):
        conversation = conversation.with_user_message(DENSE * 8).with_assistant_message("Noted.")

    turn = agent.run(conversation.with_user_message("Tell a story."))

    print(turn.usage, turn.error)
    assert turn.outcome == outcome


@pytest.mark.parametrize(
    "text",
    [
        "def f(x):\n        return x\n" * 60,
        "今天天气很好，我们去公园散步吧。" * 30,
        "a" + " " * 9000 + "b",
    ],
    ids=["code", "cjk", "spaces"],
)
def test_a_prompt_that_fits_raises_no_alarm(live, text):
    assert runner(live, max_tokens=1).ask(text).outcome in ("truncated", "answered", "empty")


def test_a_reply_that_repeats_one_token_is_no_answer(live):
    agent, zeros = runner(live, max_tokens=60), "0" * 80
    chat = agent.agent.new_conversation().with_user_message(f"Write {zeros}")
    turn = agent.run(chat.with_assistant_message(zeros).with_user_message(f"Write {zeros}"))
    print(turn.messages[-1], turn.error)
    assert turn.outcome != "answered" or "0" * 30 not in turn.answer


def test_requests_that_each_fit_are_all_answered_at_once(live):
    """For llama-server with slots that share the window: -np 4 --kv-unified."""
    agent = runner(live, max_tokens=8)
    with ThreadPoolExecutor(4) as pool:
        turns = list(pool.map(agent.ask, [f"{n}: {DENSE * 50}" for n in range(4)]))
    assert {turn.outcome for turn in turns} <= {"answered", "truncated"}
