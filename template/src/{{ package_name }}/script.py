"""Run one task and print the answer."""

from .agent import AGENT
from .lyman.parts.sessions import keep_sessions
from .lyman.runner import Runner
from .lyman.shells.command import command, stdout_kept_clean
from .lyman.shells.script import ask, decide, narrate, parse_arguments, read_task, report


@command
def main() -> int:
    options = parse_arguments(__doc__)
    splices = [narrate] if options.verbose else []
    with stdout_kept_clean():
        runner = Runner(AGENT.from_env(), *splices, keep_sessions)
        if options.decisions:
            turn = decide(runner, options.decisions, options.session)
        else:
            turn = ask(runner, read_task(options.task), options.image, options.session)
    return report(turn, as_json=options.json)


if __name__ == "__main__":
    main()
