from dataclasses import dataclass
from math import log

import pytest
from my_agent.lyman.host import SetupError
from my_agent.lyman.parts.check import check_answer
from my_agent.lyman.parts.confidence import confidence
from my_agent.lyman.parts.examples import examples
from my_agent.lyman.parts.fallback import fallback
from my_agent.lyman.parts.structured import structured_output
from my_agent.lyman.replay import assert_replays
from my_agent.lyman.runner import Runner
from support.agents import agent_with, runner_with
from support.parts import Display, splice_into, turn_of
from support.server import error, reply


@dataclass
class Ticket:
    team: str


def scored(*tokens):
    """A reply made of tokens, each text alone if it is certain or else with its probability."""
    pairs = [(token, 1) if isinstance(token, str) else token for token in tokens]
    response = reply("".join(text for text, _ in pairs))
    entries = [{"token": text, "logprob": log(chance)} for text, chance in pairs]
    response["choices"][0]["logprobs"] = {"content": entries}
    return response


def ask(server, *splices, text="app crash"):
    return runner_with(server.url, (), *splices).ask(text)


@pytest.fixture
def labelled(tmp_path):
    rows = [f"app crash {n},bug\ninvoice refund {n + 10},billing" for n in range(5)]
    (path := tmp_path / "labelled.csv").write_text("\n".join(["input,expected", *rows]))
    return path


def test_confidence_is_the_probability_of_the_least_likely_token(server):
    server.play(scored(("It", 0.9), (" is", 0.7), (" so", 0.8), (".", 0.1)))
    turn = ask(server, confidence(at_least=0.7))
    assert (turn.answer, turn.confidence, turn.guess) == ("It is so.", 0.7, None)
    assert server.requests[0]["logprobs"] is True


@pytest.mark.parametrize("tags", [("<think>", "</think>"), ("[THINK]", "[/THINK]")])
def test_thinking_and_the_syntax_of_json_do_not_count(server, tags):
    thinking = [tags[0], ("hm", 0.1), tags[1]]
    server.play(scored(*thinking, ('{"', 0.01), ("team", 0.2), '":"', ("bug", 0.9), ('"}', 0.3)))
    assert ask(server, structured_output(Ticket), confidence()).confidence == 0.9


@pytest.mark.parametrize("step", [1, -1])
def test_below_the_threshold_the_checked_value_is_only_a_guess(server, step):
    server.play(scored(("no", 0.1)), scored('{"team":"', ("bug", 0.4), '"}'))
    turn = ask(server, *[structured_output(Ticket), confidence(at_least=0.8)][::step])
    assert (turn.outcome, turn.answer, turn.value) == ("unsure", None, None)
    assert (turn.guess, turn.confidence) == ({"team": "bug"}, 0.4)


@pytest.mark.parametrize("step", [1, -1])
def test_a_check_sees_the_answer_before_it_is_judged(server, step):
    def is_polite(turn):
        return None if "please" in turn.answer else "say please"

    server.play(scored(("no", 0.1)), scored(("please", 0.9)))
    assert ask(server, *[check_answer(is_polite), confidence(0.8)][::step]).answer == "please"


def test_a_sure_model_is_doubted_when_the_neighbours_disagree(server, labelled):
    server.play(scored('"', ("bug", 0.9), '"'), scored('"', ("billing", 0.9), '"'))
    parts = examples(labelled, narrow=False), confidence(at_least=0.8)
    agreed, disputed = ask(server, *parts), ask(server, *parts)
    assert agreed.answer == "bug" and 0.8 < agreed.confidence <= 0.9
    assert (disputed.outcome, disputed.guess) == ("unsure", "billing")


def test_a_server_that_refuses_log_probabilities_leaves_the_neighbours_agreement(server, labelled):
    server.play(error(400, "logprobs are not supported"), error(400, "no logprobs"), '"bug"')
    assert ask(server, examples(labelled), confidence(at_least=0.8)).answer == "bug"


@pytest.mark.parametrize("logprobs", [None, {"content": []}, {"content": [{"token": "a"}]}, "x"])
def test_a_threshold_that_nothing_can_measure_is_an_error(server, logprobs):
    server.default = reply("done")
    server.default["choices"][0]["logprobs"] = logprobs
    assert "gave no log-probabilities" in ask(server, confidence(at_least=0.5)).error
    turn = ask(server, confidence())
    assert (turn.answer, turn.confidence) == ("done", None)


def test_a_fallback_takes_an_unsure_turn_and_the_guess_is_never_shown(server):
    server.play(scored(("bug", 0.3)), "billing")
    parts = confidence(at_least=0.8), fallback("big"), (display := Display())
    turn = runner_with(server.url, (), *parts, stream=True).ask("hello")
    assert (turn.answer, display.text) == ("billing", "billing")
    assert [request["model"] for request in server.requests] == ["m", "big"]


def test_a_fallback_takes_an_unsure_vote_and_may_overrule_the_neighbours(server, labelled):
    server.play(scored('"', ("billing", 0.95), '"'))
    parts = examples(labelled, vote=0), confidence(at_least=0.8), fallback("big")
    assert ask(server, *parts).model == "vote"
    turn = ask(server, *parts, text="nothing in common")
    assert (turn.answer, turn.confidence) == ("billing", 0.95)
    assert [request["model"] for request in server.requests] == ["big"]


@pytest.mark.parametrize(
    ("second", "guess"), [(scored(("login", 0.5)), "login"), (error(401, "no"), "bug")]
)
def test_the_turn_stays_unsure_if_the_fallback_is_unsure_too_or_fails(server, second, guess):
    server.play(scored(("bug", 0.3)), second)
    turn = ask(server, confidence(at_least=0.8), fallback("big"))
    assert (turn.outcome, turn.guess) == ("unsure", guess)


def test_an_unsure_turn_replays(server, tmp_path):
    server.play(scored(("bug", 0.3)))
    agent = agent_with(server.url).splice(confidence(at_least=0.8))
    Runner(agent.replace(trace=str(trace := tmp_path / "trace.jsonl"))).ask("hello")
    assert assert_replays(agent, trace)[0]["outcome"] == "unsure"


@pytest.mark.parametrize("threshold", [80, -0.1, "0.8", True, float("nan")])
def test_a_threshold_that_is_no_share_is_refused(threshold):
    with pytest.raises(SetupError, match="from 0 to 1"):
        confidence(threshold)


def test_the_script_exits_with_3_and_reports_the_guess(project, server):
    server.default = scored(("bug", 0.3))
    splice_into(
        project, "confidence(at_least=0.8)", "from .lyman.parts.confidence import confidence"
    )
    done = project.run("script", "hello")
    assert (done.returncode, done.stdout) == (3, "")
    result = turn_of(project, "hello")
    assert (result["outcome"], result["guess"], result["confidence"]) == ("unsure", "bug", 0.3)
