"""Four small tools that note each time they run."""

from my_agent.lyman.tools import tool


def recording_tools():
    """The tools, and the list to which each run adds `[name, arguments]`."""
    ran = []

    @tool
    def add(a: int, b: int):
        ran.append(["add", {"a": a, "b": b}])
        return a + b

    @tool
    def ping():
        ran.append(["ping", {}])
        return "pong"

    @tool
    def note(text: str):
        ran.append(["note", {"text": text}])
        return "noted"

    @tool
    def total(values: list[int]):
        ran.append(["total", {"values": values}])
        return sum(values)

    return [add, ping, note, total], ran
