"""What the REPL says first: the model, the endpoint, the tools and how to leave."""

from contextlib import suppress

from ...text import one_line
from .chat import Chat

HOW_TO_LEAVE = "A blank line, Ctrl-D or Ctrl-C leaves."


def greet(chat: Chat) -> None:
    chat.screen.line(describe_agent(chat), "cyan")
    if name := chat.session.name:
        count = len(chat.session.turns)
        state = f"resumed after {count} turn{'s' * (count > 1)}" if count else "new"
        chat.screen.line(f"session  {name} ({state})", "cyan")
    chat.screen.line(f"/help lists the commands. {HOW_TO_LEAVE}", "dim")
    chat.screen.line("")


def describe_agent(chat: Chat) -> str:
    model = chat.runner.agent.model
    tools = one_line(", ".join(_tool_names(chat)), 500) or "none"
    return f"model    {model.name} at {model.base_url}\ntools    {tools}"


def _tool_names(chat: Chat) -> dict[str, None]:
    """Read from the request that the circuit would build, which is what the model is offered."""
    names: dict[str, None] = {}
    exchange = None
    for _, stage in chat.circuit.walk():
        # Whatever fails here fails again in the first turn, which reports it.
        with suppress(Exception):
            if stage.name == "request":
                exchange = stage.fn(chat.runner.agent.new_conversation().with_user_message(""))
            elif "offers-tools" in stage.tags:  # as MCP and sub-agents do
                exchange = stage.fn(exchange)
            else:
                continue
            names |= dict.fromkeys(exchange.tool_names)
    return names
