"""Answer events over HTTP: POST /events with {"input": "..."}. LYMAN_TOKEN sets a bearer token."""

from .agent import AGENT
from .lyman.runner import Runner
from .lyman.shells.command import command
from .lyman.shells.events import log_calls
from .lyman.shells.serving import parse_arguments, serve
from .lyman.shells.webhook import webhook


@command
def main() -> None:
    parse_arguments(__doc__)
    runner = Runner(AGENT.from_env(), log_calls)
    serve(runner, supplier=webhook)


if __name__ == "__main__":
    main()
