"""Offer the agent as a tool to an MCP client, over stdio."""

from .agent import AGENT
from .lyman.runner import Runner
from .lyman.shells.command import command
from .lyman.shells.mcp_server import parse_arguments, serve

# The client's model reads these two to decide when to call the agent.
NAME = "ask"
DESCRIPTION = "Give the agent a task or a question, and get its answer."


@command
def main() -> None:
    parse_arguments(__doc__)
    serve(Runner(AGENT.from_env()), name=NAME, description=DESCRIPTION)


if __name__ == "__main__":
    main()
