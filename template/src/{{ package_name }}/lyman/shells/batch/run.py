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
from ...host.secrets import hide
from ...scope import describe
from ...text import say
from ...turn import result_of
from ..command import NO_ANSWER
from .answerers import Answerer
from .items import Item, Items
from .maker import changes
from .results import Results, open_results, outdated_path

FAILURES_SHOWN = 10  # the others are only in the output


def parse_arguments(description: str | None) -> Namespace:
    parser = ArgumentParser(
        description=description,
        epilog="Exit codes: 0 all answered, 1 an error, 2 wrong usage, 3 some other failure.",
    )
    add = parser.add_argument
    add("items", type=Path, nargs="+", help="a file of rows, a folder or a pattern; - is stdin")
    add("-o", "--out", type=Path, required=True, metavar="FILE", help="a .csv or a .jsonl file")
    add("-j", "--jobs", type=int, default=4, metavar="N", help="items at once (default: 4)")
    add("--input-column", default="input", metavar="NAME", help="holds the text (default: input)")
    add("--id-column", default="id", metavar="NAME", help="holds the id (default: id)")
    add("--encoding", default="utf-8", metavar="NAME", help="of the input (default: utf-8)")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--redo", action="store_true", help="do again the rows that another agent answered")
    either("--keep", action="store_true", help="keep the rows that another agent answered")
    options = parser.parse_args()
    if not 1 <= options.jobs <= MAX_JOBS:
        parser.error(f"--jobs must be from 1 to {MAX_JOBS}")
    if str(options.out) == "-" or options.out.is_dir():
        parser.error("--out must name a file, which a later run resumes from")
    if options.out.suffix.lower() in (".xlsx", ".xls", ".ods") and not options.out.exists():
        parser.error("--out cannot be a workbook. Name a .csv file, which a spreadsheet opens")
    return options


def run_batch(options: Namespace, answerer: Answerer) -> int:
    """Answers what is unanswered, and returns the exit code."""
    out: Path = options.out
    reading = Reading(options.input_column, options.id_column, options.encoding)
    paths: list[Path] = options.items
    rows = read_rows(paths, reading, skip=[out, outdated_path(out)])
    try:
        if len(paths) == 1 and out.exists() and paths[0].exists() and out.samefile(paths[0]):
            raise SetupError(f"{out} is the input. Name another file with --out.")
        out.parent.mkdir(parents=True, exist_ok=True)
        # Not in /tmp, which may be memory.
        with TemporaryFile(dir=out.parent, prefix=".") as spool:
            items = Items(rows, spool)
            with open_results(out, answerer.schema) as results:
                _settle_other_makers(items, results, answerer.maker, options)
                return _resume(items, results, answerer, options.jobs)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SetupError(f"Cannot write {out}: {error.strerror}. Mend that, and rerun.") from error


def _settle_other_makers(items: Items, results: Results, maker: JSON, options: Namespace) -> None:
    """A row is done only for the agent that made it, unless the user says to keep it."""
    if options.keep:
        return
    unknown = others = 0
    changed: dict[str, None] = {}
    for event_id, earlier in results.makers(items):
        differences = changes(earlier, maker)
        if options.redo and (differences or not earlier):
            results.set_aside(event_id)
        elif differences:
            others += 1
            changed |= dict.fromkeys(differences)
        elif not earlier:
            unknown += 1
    if others:
        raise SetupError(
            f"{others} of the answers in {results.path} came from another agent. "
            f"What has changed: {', '.join(changed)}.\nAdd --redo to answer those items again, "
            "or --keep to keep their rows, or name another --out."
        )
    if unknown:
        say(f"Keeping {unknown} answers that do not say which agent made them. --redo redoes them.")


def _resume(items: Items, results: Results, answerer: Answerer, jobs: int) -> int:
    results.tidy(items)
    earlier, outage = len(results.answered), Outage(answerer.agent)
    failures: Counter[str] = Counter()
    left = outage.until_down(item for item in items if item.event_id not in results.answered)
    finished = in_parallel(partial(_result, answerer), left, jobs)
    stop: KeyboardInterrupt | None = None
    try:
        with Progress(items.count - earlier) as progress, closing(finished):
            for item, result in finished:
                outcome, failed_before = result["outcome"], item.event_id in results.failed
                results.add(item, {**result, "agent": result.get("agent", answerer.maker)})
                progress.advance(failed=outcome not in ("answered", "unsure"))
                if outcome != "answered":
                    failures[outcome] += 1
                    if failures.total() <= FAILURES_SHOWN:
                        progress.tell(hide(f"{item.row.id}: {outcome}: {result['error']}"))
                # With no server to ask, items that failed before must not stop every rerun.
                if not item.row.problem and (answerer.agent or not failed_before):
                    outage.note(outcome, result["error"])
    except KeyboardInterrupt as interrupt:  # or SIGTERM
        stop = interrupt
    finally:
        results.tidy(items)
    _sum_up(items, results, earlier, failures)
    if outage.reason:
        say(outage.reason)
    if len(results.answered) == items.count:
        return 0
    if failures["unsure"]:
        say("Each row whose outcome is `unsure` has a `guess`, for a person to check.")
    if len(results.answered) + failures["unsure"] < items.count:
        say("Run the same command again to do only the unanswered items.")
    if stop:
        raise stop
    return 1 if failures["error"] else NO_ANSWER


def _result(answerer: Answerer, item: Item) -> JSON:
    if item.row.problem:
        return _error(item.row.problem)
    try:
        messages = item.row.messages()
    except SetupError as error:  # its image has gone since the start
        return _error(str(error))
    try:
        return answerer.answer(messages, item.event_id)
    except SetupError:
        raise
    except Exception as error:
        return _error(describe(error))


def _error(why: str) -> JSON:
    return result_of(Conversation().finish("error", why))


def _sum_up(items: Items, results: Results, earlier: int, failures: Counter[str]) -> None:
    answered = len(results.answered)
    counts = {"from earlier runs": earlier, **failures}
    counts["not run"] = items.count - answered - failures.total()
    details = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    summary = f"{answered} of {items.count} answered in {results.path}"
    say(f"{summary} ({details})." if details else f"{summary}.")
    if results.outdated:
        moved = f"{results.outdated} moved to {outdated_path(results.path)}"
        say(f"Answers that no longer apply: {moved}.")
