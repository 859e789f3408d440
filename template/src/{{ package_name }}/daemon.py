"""Answer one line over TCP: echo "what time is it?" | nc localhost 1216"""

from .agent import AGENT
from .lyman.runner import Runner
from .lyman.shells.command import command
from .lyman.shells.events import log_calls
from .lyman.shells.serving import parse_arguments, serve
from .lyman.shells.tcp import tcp


@command
def main() -> None:
    parse_arguments(__doc__)
    runner = Runner(AGENT.from_env(), log_calls)
    # Any function that submits events can take the place of tcp.
    serve(runner, supplier=tcp)


if __name__ == "__main__":
    main()
