"""Shows JSON to a person who has to rely on it: whole, and with nothing invisible in it."""

import json

from ...codec import decode, encode
from ...tools import Call
from .keyboard import Keyboard
from .screen import Screen


def exact_json(value: object, indent: int | None = None) -> str:
    text = encode(value).decode()
    if indent:
        text = json.dumps(decode(text), indent=indent, ensure_ascii=False)
    return "\n".join(map(_visible, text.split("\n")))


def _visible(line: str) -> str:
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in line)


def confirm(screen: Screen, keyboard: Keyboard, call: Call) -> bool | str:
    """The REPL's approver. It shows the arguments as the tool would get them."""
    screen.line(f"{call.name} needs your approval:", "yellow")
    for name, value in call.checked_arguments().items():
        screen.line(f"  {_visible(name)}: {_argument(value)}")
    try:
        answer = keyboard.ask(f"Run {call.name}? [y/N, or say why not] ").strip()
    except EOFError:
        answer = ""
    if answer.lower() in ("y", "yes"):
        return True
    return "The user said no." if answer.lower() in ("", "n", "no") else f"The user said: {answer}"


def _argument(value: object) -> str:
    if isinstance(value, str) and "\n" in value:
        # Behind a bar, no line of it can pose as another argument or as the question.
        return "".join(f"\n    │ {_visible(line)}" for line in value.split("\n"))
    return exact_json(value)
