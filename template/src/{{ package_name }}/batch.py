"""Answer every item in a file. Run it again to do only what is left."""

from .agent import AGENT
from .lyman.runner import Runner
from .lyman.shells.batch import (
    celery_workers,
    outlast_restarts,
    parse_arguments,
    run_batch,
    this_process,
)
from .lyman.shells.command import command


@command
def main() -> int:
    options = parse_arguments(__doc__)
    answerer = celery_workers() or this_process(Runner(AGENT.from_env(), outlast_restarts))
    return run_batch(options, answerer)


if __name__ == "__main__":
    main()
