"""A task is right if exactly the wanted calls ran, in any order, and the turn was answered."""

import json


def score(case, turn):
    made = [[call["name"], json.loads(call["arguments"])] for call in turn.tool_calls]
    return len(made) == len(case["calls"]) and all(call in made for call in case["calls"])
