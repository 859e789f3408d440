"""The one reader of batch's items, eval's cases and labelled examples."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

from ..codec import JSON, decode, encode, to_text
from ..conversation import Conversation
from ..host import SetupError
from ..host.images import image_part
from ..runner import Agent
from ..text import one_line, well_formed
from .chat import Chat, chat_in, text_and_images
from .index import Index
from .lines import has_stray_bytes, read_text, wrong_encoding
from .sources import IMAGES, open_source, peek
from .table import FILE, MESSAGES, Entry, Reading

__all__ = ["Id", "Reading", "Row", "as_text", "begin_turn", "read_rows"]

Id = str | int | float


class Row(NamedTuple):
    line: int = 0
    id: Id = ""  # as the file has it; where it has none, the row's number
    has_id: bool = False
    input: str = ""  # the text of the user's message
    fields: JSON = {}  # noqa: RUF012  # every column, under its name in lower case
    problem: str = ""  # why this row cannot be used, with its place; the other rows still can
    place: str = ""  # such as "cases.csv, line 3"
    history: Sequence[JSON] = ()  # of a chat: the messages before the user's last
    images: Sequence[str | JSON] = ()  # paths, or the parts of a chat's message
    reference: Sequence[JSON] = ()  # of a chat: the messages after it, which are never sent
    used: Sequence[str] = ()  # the columns that gave the id and the input
    separator: str = ""  # of a CSV file, which hints at how it writes numbers

    @property
    def expected(self) -> str | None:
        """The right answer, if the row has one."""
        given = as_text(self.fields.get("equals"))
        if given.strip():
            return given
        if self.reference and self.reference[-1]["role"] == "assistant":
            return text_and_images(self.reference[-1])[0] or None
        return None

    @property
    def label(self) -> str | None:
        """The right answer, or else the cell of a column called `expected` or `label`."""
        cells = [as_text(self.fields.get(name)) for name in ("expected", "label")]
        return self.expected or next((cell for cell in cells if cell.strip()), None)

    @property
    def digest(self) -> str:
        """The same for two rows that send the same."""
        return blake2b(encode(self.messages()), digest_size=16).hexdigest()

    def messages(self) -> list[JSON]:
        """What to send. Images are read now, so that rows stay small."""
        images = [image_part(each) if isinstance(each, str) else each for each in self.images]
        content = [{"type": "text", "text": self.input}, *images] if images else self.input
        return [*self.history, {"role": "user", "content": content}]

    def conversation(self, agent: Agent) -> Conversation:
        """A turn of `agent`, begun with this row."""
        return begin_turn(agent, self.messages())


def begin_turn(agent: Agent, messages: list[JSON]) -> Conversation:
    """A system message among these is added to the agent's prompt, as many models take only one."""
    *history, question = messages
    prompt = agent.system_prompt
    while history and history[0]["role"] == "system":
        own = text_and_images(history.pop(0))[0]
        prompt = own if own.startswith(prompt) else f"{prompt}\n\n{own}"
    earlier = Conversation.start(prompt, agent.max_rounds).with_messages(*history)
    return earlier.with_next_turn(question)


def read_rows(
    path: Path | Sequence[Path],
    reading: Reading = Reading(),  # noqa: B008
    skip: Collection[Path] = (),
) -> Iterator[Row]:
    """Streams the rows of a file, a folder or a pattern, but for the files in `skip`.

    Raises SetupError if the whole is unfit. That can be after the last row, so read them all
    before acting on any.
    """
    paths = [path] if isinstance(path, Path) else path
    folder, entries = open_source(paths, reading)
    top, entries = peek(entries)
    has_ids = any(reading.id in entry.fields for entry in top)
    skipped = {each.resolve() for each in skip}
    name, lines_by_id = paths[0], Index()
    first_problem, usable = "", False
    for number, entry in enumerate(entries, 1):
        if entry.unit == "file" and (folder / entry.fields[FILE]).resolve() in skipped:
            continue
        has_ids = has_ids or reading.id in entry.fields
        row = _row(entry, name, folder, reading)
        if not row.has_id:
            row = row._replace(id=f"{entry.unit} {entry.line}" if has_ids else number)
        earlier = lines_by_id.setdefault(str(row.id), entry.line)
        if earlier != entry.line:
            raise SetupError(
                f"{name}: {entry.unit}s {earlier} and {entry.line} have the same id, "
                f"{one_line(str(row.id))}. "
                "Give each row its own, or name another column with --id-column."
            )
        first_problem, usable = first_problem or row.problem, usable or not row.problem
        yield row
    if not usable:
        raise SetupError(first_problem or f"{name} holds no rows. Check that it is the right one.")
    if not has_ids and reading.id != "id":
        raise SetupError(f"{name} has no column called {reading.id_column!r}. Check --id-column.")


def as_text(value: Any) -> str:
    """A field as text. JSON and workbooks can hold other values where CSV has a string."""
    if value is None:
        return ""
    return value if isinstance(value, str) else to_text(value)


def _row(entry: Entry, path: Path, folder: Path, reading: Reading) -> Row:
    fields, whole_file = entry.fields, entry.unit == "file"
    place = folder / fields[FILE] if whole_file else f"{path}, {entry.unit} {entry.line}"
    row = Row(entry.line, fields=fields, place=well_formed(str(place)), separator=entry.separator)
    row = _with_id(row, fields.get(reading.id))
    filled = [name for name in reading.inputs if _is_filled(fields.get(name))]
    row = row._replace(used=(reading.id, *filled[:1]))
    try:
        if has_stray_bytes(*fields.values()):
            raise ValueError(wrong_encoding(reading.encoding))
        if entry.problem or not (filled or whole_file):
            raise ValueError(entry.problem or _no_input(fields, reading))
        if whole_file or (filled[0] == FILE and reading.inputs[0] != FILE):
            row = row if reading.id in fields else _with_id(row, fields[FILE])
            return _with_file(row, folder / as_text(fields[FILE]), reading.encoding)
        return _with_input(row, filled[0])
    except ValueError as error:
        return row._replace(problem=well_formed(f"{row.place} {error}"))
    except SetupError as error:  # which names the file
        return row._replace(problem=well_formed(str(error) if whole_file else f"{place}: {error}"))


def _is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def _with_id(row: Row, cell: Any) -> Row:
    if not _is_filled(cell):
        return row
    given = cell if type(cell) in (int, float) else well_formed(as_text(cell))
    return row._replace(id=given, has_id=True)


def _no_input(fields: JSON, reading: Reading) -> str:
    for column in reading.inputs:
        if column in fields:
            return f"has an empty {column!r}. Fill it in, or remove the row."
    names = one_line(", ".join(fields)) or "nothing"
    return (
        f"has no {reading.inputs[0]!r}. It has: {names}. "
        "Add it, or name another with --input-column."
    )


def _with_input(row: Row, column: str) -> Row:
    cell = value = row.fields[column]
    if column == MESSAGES and isinstance(cell, str):
        with suppress(ValueError):
            value = decode(cell)
    if chat := chat_in(value):
        return _with_chat(row, chat)
    return row._replace(input=as_text(cell))


def _with_chat(row: Row, chat: Chat) -> Row:
    text, images = text_and_images(chat.question)
    if not text.strip() and not images:
        raise ValueError("is a chat whose last user message is empty. Fill it in.")
    fields = dict(row.fields)
    offered = fields.get("tools")
    # In a chat `tools` is what the model was offered, and not eval's check of that name.
    if isinstance(offered, list) and all(isinstance(tool, dict) for tool in offered):
        del fields["tools"]
    return row._replace(
        input=text, fields=fields, history=chat.history, images=images, reference=chat.reference
    )


def _with_file(row: Row, path: Path, encoding: str) -> Row:
    if path.exists() and not path.is_file():  # reading a pipe would never end
        raise SetupError(f"Cannot read {path}: it is not a plain file.")
    as_image = row._replace(images=[str(path.absolute())])
    if path.suffix.lower() in IMAGES:
        image_part(path)
        return as_image
    try:
        text = read_text(path.absolute() if str(path) == "-" else path, encoding)
    except SetupError:
        with suppress(SetupError):  # an image whose name does not say so
            image_part(path)
            return as_image
        raise
    if not text.strip():
        raise SetupError(f"{path} is empty. Fill it in, or remove it.")
    return row._replace(input=text.strip())
