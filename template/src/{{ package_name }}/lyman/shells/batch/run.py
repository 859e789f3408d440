"""The batch's arguments, its run and its last words."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from ...bulk.outage import Outage
from ...bulk.parallel import MAX_JOBS, in_parallel
from ...bulk.progress import Progress
from ...bulk.rows import Reading, read_rows
from ...codec import JSON
from ...conversation import Conversation
from ...host import SetupError
from ...scope import describe
from ...text import say
from ...turn import result_of
from ..command import INTERRUPTED
from .answerers import Answerer
from .items import Item, Items
from .results import Results

FAILURES_SHOWN = 10  # the others are only in the output


def parse_arguments(description: str | None) -> Namespace:
    parser = ArgumentParser(
        description=description,
        epilog="Exit codes: 0 all answered, 1 an error, 2 wrong usage, 3 some other failure.",
    )
    add = parser.add_argument
    add("items", type=Path, help="JSON Lines, CSV or one item a line; - is stdin")
    add("-o", "--out", type=Path, required=True, metavar="FILE", help="the results, as JSON Lines")
    add("-j", "--jobs", type=int, default=4, metavar="N", help="items at once (default: 4)")
    add("--input-column", default="input", metavar="NAME", help="holds the text (default: input)")
    add("--id-column", default="id", metavar="NAME", help="holds the id (default: id)")
    options = parser.parse_args()
    if not 1 <= options.jobs <= MAX_JOBS:
        parser.error(f"--jobs must be from 1 to {MAX_JOBS}")
    if str(options.out) == "-" or options.out.is_dir():
        parser.error("--out must name a file, which a later run resumes from")
    return options


def run_batch(options: Namespace, answerer: Answerer) -> int:
    """Answers what is unanswered, and returns the exit code."""
    out: Path = options.out
    rows = read_rows(options.items, Reading(options.input_column, options.id_column))
    try:
        if out.exists() and options.items.exists() and out.samefile(options.items):
            raise SetupError(f"{out} is the input. Name another file with --out.")
        out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=out.parent) as spool:  # not in /tmp, which may be memory
            items = Items(rows, spool)
            with closing(Results(out)) as results:
                return _resume(items, results, answerer, options.jobs)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SetupError(f"Cannot write {out}: {error.strerror}. Mend that, and rerun.") from error


def _resume(items: Items, results: Results, answerer: Answerer, jobs: int) -> int:
    results.tidy(items)
    earlier, outage = len(results.answered), Outage(answerer.agent)
    failures: Counter[str] = Counter()
    left = outage.until_down(item for item in items if item.event_id not in results.answered)
    interrupted = False
    try:
        with Progress(items.count - earlier) as progress:
            for item, result in in_parallel(partial(_result, answerer), left, jobs):
                outcome, failed_before = result["outcome"], item.event_id in results.failed
                results.add(item, result)
                progress.advance(failed=outcome != "answered")
                if outcome != "answered":
                    failures[outcome] += 1
                    if failures.total() <= FAILURES_SHOWN:
                        progress.tell(f"{item.id}: {outcome}: {result['error']}")
                # With no server to ask, items that failed before must not stop every rerun.
                if not item.problem and (answerer.agent or not failed_before):
                    outage.note(outcome, result["error"])
    except KeyboardInterrupt:
        interrupted = True
    finally:
        results.tidy(items)
    _sum_up(items, results, earlier, failures)
    if outage.reason:
        say(outage.reason)
    if len(results.answered) == items.count:
        return 0
    say("Run the same command again to do only the unanswered items.")
    return INTERRUPTED if interrupted else 1 if failures["error"] else 3


def _result(answerer: Answerer, item: Item) -> JSON:
    problem = item.problem
    try:
        if not problem:
            return answerer.answer(item.input, item.event_id)
    except SetupError:
        raise
    except Exception as error:
        problem = describe(error)
    return result_of(Conversation().finish("error", problem))


def _sum_up(items: Items, results: Results, earlier: int, failures: Counter[str]) -> None:
    answered = len(results.answered)
    counts = {"from earlier runs": earlier, **failures}
    counts["not run"] = items.count - answered - failures.total()
    details = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    say(f"{answered} of {items.count} answered in {results.path}{details and f' ({details})'}.")
    if results.outdated:
        moved = f"{results.outdated} moved to {results.outdated_path}"
        say(f"Answers to items that have changed or gone: {moved}.")
