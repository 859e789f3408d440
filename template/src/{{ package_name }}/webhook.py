"""Answer over HTTP.

POST /events with {"input": "..."}, or use /v1 as an OpenAI base URL.
LYMAN_TOKEN sets a bearer token.
"""

from .agent import AGENT
from .lyman.parts.sessions import keep_sessions
from .lyman.runner import Runner
from .lyman.shells.command import command
from .lyman.shells.events import log_calls
from .lyman.shells.serving import parse_arguments, serve
from .lyman.shells.webhook import webhook


@command
def main() -> None:
    parse_arguments(__doc__)
    runner = Runner(AGENT.from_env(), log_calls, keep_sessions)
    serve(runner, supplier=webhook)


if __name__ == "__main__":
    main()
