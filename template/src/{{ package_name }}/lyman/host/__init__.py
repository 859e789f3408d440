"""What lyman asks of the machine that it runs on: settings, secrets, and files that are kept.

This module reads settings from the environment. A variable that is empty counts as not set.
"""

import math
import os


class SetupError(Exception):
    """A setting, a tool or a file is wrong. The message says which, and what to do."""


def setting(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def number[N: (int, float)](
    name: str, default: N, *, least: float = 0, most: float = math.inf
) -> N:
    """A number of the same type as `default`."""
    if not (text := setting(name)):
        return default
    try:
        value = type(default)(text)
        if least <= value <= most and value != math.inf:
            return value
    except ValueError:
        pass
    kind = "a whole number" if isinstance(default, int) else "a number"
    limits = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
    raise SetupError(f"{name} must be {kind} {limits}, not {text!r}.")
