"""The Berkeley Function Calling Leaderboard's tasks, and when one is done right."""

import json
import re
from itertools import permutations

CLIENTS = ["lyman", "lyman_bare", "pydantic_ai", "openai_agents", "forge"]


def tasks(data, split):
    lines = (data / "bfcl.jsonl").read_text(encoding="utf-8").splitlines()
    return [{**json.loads(line), "kind": "bfcl"} for line in lines]


def is_right(task, result):
    """Exactly the wanted calls ran, in any order, and the turn was answered."""
    wanted, calls = task["right"] or [], result["calls"]
    if result["outcome"] != "answered" or len(calls) != len(wanted):
        return False
    return any(all(map(is_call, order, wanted, strict=False)) for order in permutations(calls))


def is_call(call, wanted):
    ((name, accepted),) = wanted.items()
    if call["name"] != name.replace(".", "_"):
        return False
    for key, value in call["arguments"].items():
        choices = accepted.get(key, [""])
        left_out = value is None or value == call["defaults"].get(key)
        if not (left_out and "" in choices) and plain(value) not in map(plain, choices):
            return False
    return True


def plain(value):
    """Text is compared without case, spaces or punctuation."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    return re.sub(r"[\W_]", "", value).lower() if isinstance(value, str) else value
