"""`lyman train`: exports the data, runs the project's training script, and says how to go on."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from ..bulk.chat import text_and_images
from ..bulk.rows import Reading, read_rows
from ..codec import JSON, to_text
from ..host import SetupError
from ..host.secrets import hide
from ..parts.structured import structure_of
from ..parts.trained import FORMAT, TAG, Training, record_of, system_prompt_in, without_aids
from ..runner import Agent, Circuit
from ..shells.command import INTERRUPTED, stdout_kept_clean
from ..text import say
from .eval.options import ROWS
from .project import PACKAGE_DIR, Refusal, load_agent, project_root
from .training.dataset import (
    Split,
    data_options,
    rehearsed,
    report,
    rows_of,
    split,
    without_duplicates,
    write_rows,
)
from .training.lessons import Dropped, Lesson, read_lessons
from .training.next_steps import next_steps
from .training.rehearsal import Rehearsal

SCRIPT = Path("training", "train.py")
FEWEST_LESSONS = 8
LONGEST_PROMPT = 120  # characters of the agent's own that are kept


@click.command("train")
@data_options
@click.option("--base", required=True, metavar="MODEL", help="On Hugging Face, or a folder.")
@click.option(
    "-o",
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="For the model, which is named after it.",
)
@click.option("--test", type=ROWS, metavar="FILE", help="Your own test cases; hold nothing out.")
@click.option("--prompt", metavar="TEXT", help="The system prompt. By default, how yours begins.")
@click.option("--epochs", type=click.FloatRange(0, min_open=True), help="Passes over the data.")
@click.option("--python", metavar="PATH", help="One that has the script's packages, to skip uv.")
def command(
    data: Path,
    passed: bool,
    held_out: float,
    base: str,
    out: Path,
    test: Path | None,
    prompt: str | None,
    epochs: float | None,
    python: str | None,
    **options: str,
) -> None:
    """Train a small model for this agent on DATA, a labelled file or a trace.

    It learns from the very requests that it will be served. Run the command again to resume.
    """
    name, reading, dropped = _name_of(out), Reading(**options), Dropped()
    run_script = [*_script_command(python), str(out), f"--base={_checked_base(base)}"]
    with stdout_kept_clean():
        agent = load_agent()
        student = agent.replace(system_prompt=prompt or _short(agent.system_prompt))
        student = student.splice(without_aids, _without_old_training)
        lessons = read_lessons(data, reading, agent, passed, dropped)
        lessons = list(rehearsed(_under_prompt_of(student, lessons), student, dropped))
        if test:
            lessons = list(_not_in(test, reading, student, lessons, dropped))
        parts = split(list(without_duplicates(lessons, dropped)), 0 if test else held_out)
        report(data, parts, dropped)
        _check_fit(parts.training)
        training = _training(name, base, student, parts.training)

    cases = _prepare(out, parts, has_value=training.schema is not None)
    say(f"Training on the system prompt {to_text(student.system_prompt)}.")
    if training.tools and not _any_calls_a_tool(parts.training):
        say("No case calls a tool. If the job needs none, an empty TOOLS makes training faster.")
    _run([*run_script, f"--epochs={epochs}"] if epochs else run_script)
    for path in (out / "training.json", record_of(name)):
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"{to_text(training)}\n", encoding="utf-8")
    steps = hide(next_steps(training, out, student.system_prompt, test or cases, reading))
    (out / "README.md").write_text(steps, encoding="utf-8")
    click.echo(steps)


def _name_of(out: Path) -> str:
    folder = out.resolve()
    if folder.is_relative_to(PACKAGE_DIR.parent):
        raise Refusal(f"In {out} the weights would go into the wheel. Try --out models/{out.name}.")
    if folder.is_dir() and any(folder.iterdir()) and not (folder / "data/train.jsonl").exists():
        raise Refusal(f"{out} holds other files. Give --out a new folder.")
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,60}", folder.name, re.ASCII):
        raise Refusal("The model is named after --out, so use only letters, digits, _, - and .")
    return folder.name


def _checked_base(base: str) -> str:
    if Path(base, "config.json").is_file():
        return base
    if Path(base).exists() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", base):
        raise Refusal(
            f"--base {base} is neither a folder with a config.json nor a name on Hugging Face, "
            "such as ibm-granite/granite-4.0-350m. A GGUF file or an Ollama name cannot be trained."
        )
    return base


def _script_command(python: str | None) -> list[str]:
    """The script has an environment of its own, so that torch never enters the agent's."""
    script = project_root() / SCRIPT
    if not script.is_file():
        raise Refusal(f"{script} is missing. `lyman add {SCRIPT.as_posix()}` restores it.")
    if not (program := shutil.which(python or "uv")):
        raise Refusal(
            f"There is no {python or 'uv'} to run {script}. Install uv, or install the packages "
            "at the top of that script in an environment, and name its Python with --python."
        )
    return [program, str(script)] if python else [program, "run", "--script", str(script)]


def _short(prompt: str) -> str:
    """The first sentence. The examples teach what the rest of a long prompt would explain."""
    if 0 < len(prompt) <= LONGEST_PROMPT:
        return prompt
    first = re.split(r"(?<=[.!?:])\s|\n", prompt.strip())[0].rstrip(":")
    return first if 0 < len(first) <= LONGEST_PROMPT else "Answer."


def _without_old_training(circuit: Circuit) -> Circuit:
    for tag in {tag for _, stage in circuit.walk() for tag in stage.tags if tag.startswith(TAG)}:
        circuit = circuit.without(tag)
    return circuit


def _under_prompt_of(student: Agent, lessons: Iterable[Lesson]) -> Iterator[Lesson]:
    for lesson in lessons:
        *earlier, question = [m for m in lesson.begun.messages if m["role"] != "system"]
        fresh = student.new_conversation().replace(data=lesson.begun.data)
        yield lesson._replace(begun=fresh.with_messages(*earlier).with_next_turn(question))


def _not_in(
    test: Path, reading: Reading, agent: Agent, lessons: list[Lesson], dropped: Dropped
) -> Iterator[Lesson]:
    rows = (row for row in read_rows(test, reading) if not row.problem)
    tested = {Lesson(row.place, row.conversation(agent), ()).question for row in rows}
    for lesson in lessons:
        if lesson.question in tested:
            dropped.add(f"it is also in {test}", lesson.place)
        else:
            yield lesson


def _any_calls_a_tool(lessons: list[Lesson]) -> bool:
    return any(message.get("tool_calls") for lesson in lessons for message in lesson.script)


def _check_fit(lessons: list[Lesson]) -> None:
    for lesson in lessons:
        if any(text_and_images(message)[1] for message in lesson.begun.messages):
            raise SetupError(f"{lesson.place} has an image, and the script trains on text alone.")
    if len(lessons) < FEWEST_LESSONS:
        raise SetupError(f"That is too few. Give {FEWEST_LESSONS} or more, and better hundreds.")
    if len({to_text(lesson.script) for lesson in lessons}) == 1:
        raise SetupError("They all have the same answer, so a model would learn only to give that.")


def _training(name: str, base: str, student: Agent, lessons: list[Lesson]) -> Training:
    probe, structure = Rehearsal(student).probe(), structure_of(student)
    prompt = system_prompt_in(probe)
    is_fixed = all(system_prompt_in(lesson.rounds[0][0]) == prompt for lesson in lessons)
    return Training(
        FORMAT,
        name,
        Path(base).name if Path(base).exists() else base,
        system_prompt=prompt if is_fixed else None,
        tools=probe.get("tools", []),
        schema=structure.schema if structure else None,
        probe=probe["messages"],
    )


def _prepare(out: Path, parts: Split, has_value: bool) -> Path | None:
    """Writes the data, and returns the file of held-out cases if there are any."""
    write_rows(out / "data/train.jsonl", rows_of(parts.training))
    (out / ".gitignore").write_text("*\n", encoding="utf-8")
    cases = out / "data/held-out.jsonl"
    write_rows(cases, (_as_case(lesson, has_value) for lesson in parts.held_out))
    return cases if parts.held_out else None


def _as_case(lesson: Lesson, has_value: bool) -> JSON:
    """With no system prompt, so that each agent in an eval brings its own."""
    script = list(lesson.script)
    if len(script) > 1 and not has_value:  # no model would word its last reply just like this one
        script = [m for m in script if m["role"] == "tool" or "tool_calls" in m]
    asked = [message for message in lesson.begun.messages if message["role"] != "system"]
    return {"id": lesson.place, "messages": [*asked, *script]}


def _run(script: list[str]) -> None:
    try:
        code = subprocess.run(script, stdout=sys.stderr, check=False).returncode
    except KeyboardInterrupt:
        code = INTERRUPTED
    if code:
        say("Training did not finish. The same command goes on from the last checkpoint.")
        sys.exit(code if code == INTERRUPTED else 1)
