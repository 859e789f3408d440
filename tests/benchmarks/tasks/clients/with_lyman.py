"""A newly planted agent. The argument names the variant to run."""

import sys
from dataclasses import make_dataclass
from functools import cache

from my_agent import agent
from my_agent.lyman.parts.confidence import confidence
from my_agent.lyman.parts.examples import examples
from my_agent.lyman.parts.structured import structured_output
from my_agent.lyman.runner import Runner
from my_agent.lyman.tools import tool
from task import MAX_TOKENS, PROMPT, classifying, serve, written

VARIANT = sys.argv[1]
# The arguments of examples() and the threshold of confidence(). None was chosen on test.csv.
LEARNING = {
    "lyman_examples": ({}, 0),
    "lyman_vote": ({"vote": 0}, 0),
    "lyman_unsure": ({"vote": 0}, 0.86),
    "lyman_tuned": ({"vote": 0}, 0.8327),  # as `lyman tune` chose, on labelled.csv
}


def runner_with(prompt, *splices):
    planted = agent.AGENT.from_env()
    model = planted.model.replace(params={"temperature": 0, "max_tokens": MAX_TOKENS})
    return Runner(planted.replace(model=model, system_prompt=prompt), *splices)


def report(turn, answer):
    about = {"error": turn.error, "confidence": turn.confidence, "model": turn.model}
    return {"outcome": turn.outcome, "answer": answer, "rounds": turn.rounds, **about}


def unchanged(stages):
    return stages


def use_tools(task):
    agent.TOOLS = [tool(written(function)) for function in task["functions"]]
    if VARIANT == "lyman_bare":
        agent.read_text_calls = agent.stop_loops = unchanged
    turn = runner_with(PROMPT).ask(task["input"])
    return report(turn, turn.answer)


@cache
def classifier(labelled, label):
    agent.TOOLS = []
    splices = [structured_output(make_dataclass("Intent", [("label", label)]))]
    if VARIANT in LEARNING:
        options, threshold = LEARNING[VARIANT]
        splices += [examples(labelled, **options), confidence(threshold)]
    return runner_with("Classify the customer's message.", *splices)


def classify(task):
    _, label = classifying(task)  # structured output lists the labels by itself
    turn = classifier(task["labelled"], label).ask(task["input"])
    return report(turn, (turn.value or turn.guess or {}).get("label"))


serve(bfcl=use_tools, banking77=classify)
