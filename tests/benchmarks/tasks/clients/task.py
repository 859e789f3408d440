"""What every client is given. A client reads one task from each line, and prints what it did."""

import json
import os
import sys
import textwrap
from typing import Literal

URL, MODEL = os.environ["LYMAN_BASE_URL"], os.environ["LYMAN_MODEL"]
PROMPT = "You are a helpful assistant. Keep your answers brief."
MAX_TOKENS = 512
TYPES = {"string": str, "integer": int, "float": float, "boolean": bool, "dict": dict}

calls = []  # those that ran during the current task


def hint_of(schema):
    if "enum" in schema and schema["type"] != "array":
        return Literal[tuple(schema["enum"])]
    if schema["type"] == "array":
        return list[hint_of(schema["items"])]
    return TYPES[schema["type"]]


def parameters_of(function):
    """The type hint, default and description of each parameter. A required one has `...`."""
    parameters = {}
    for name, schema in function["parameters"]["properties"].items():
        hint, default = hint_of(schema), schema.get("default")
        if name in function["parameters"]["required"]:
            default = ...
        elif type(default) is not TYPES.get(schema["type"]):
            hint, default = hint | None, None
        parameters[name] = hint, default, schema.get("description", "")
    return parameters


def written(function):
    """A function of BFCL as a user would write it, with type hints and a docstring."""
    name, parameters = function["name"].replace(".", "_"), parameters_of(function)
    required = [key for key, (_, default, _) in parameters.items() if default is ...]
    defaults = {key: spec[1] for key, spec in parameters.items() if key not in required}
    signature = ", ".join([*required, *(f"{key}={value!r}" for key, value in defaults.items())])

    def record(arguments):
        calls.append({"name": name, "arguments": arguments, "defaults": defaults})
        return '{"result": 42}'

    namespace = {"record": record}
    exec(f"def {name}({signature}): return record(locals())", namespace)
    made = namespace[name]
    made.__annotations__ = {key: spec[0] for key, spec in parameters.items()} | {"return": str}
    described = "\n".join(f"{key}: {spec[2]}" for key, spec in parameters.items())
    made.__doc__ = f"{function['description']}\n\nArgs:\n{textwrap.indent(described, '    ')}\n"
    return made


def serve(**kinds):
    """Answers each task with the function for its kind, which returns a dict of what it found."""
    results, sys.stdout = sys.stdout, sys.stderr  # some libraries print
    for line in sys.stdin:
        task = json.loads(line)
        calls.clear()
        try:
            result = {"outcome": "answered", **kinds[task["kind"]](task)}
        except Exception as error:
            result = {"outcome": "error", "error": f"{type(error).__name__}: {error}"[:300]}
        print(json.dumps({**result, "calls": calls}, default=str), file=results, flush=True)


def classifying(task):
    """The system prompt and the field's type, for a client that is told every label."""
    labels = task["labels"]
    return f"Classify the customer's message as one of: {', '.join(labels)}.", Literal[
        tuple(labels)
    ]
