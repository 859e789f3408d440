"""What comes of a request: a reply in one clean shape, its pieces, or a failure."""

from typing import Literal, NamedTuple

from ..codec import JSON, Record
from ..conversation import Outcome, Usage


class Delta(NamedTuple):
    """A piece of a reply, for displays.

    `retract` has no text: it says that the text so far was thinking, which a closing tag can
    reveal late. `notice` is a remark of lyman's own, such as that it is retrying.
    """

    kind: Literal["text", "thinking", "retract", "notice"]
    text: str = ""


class Failure(Record, frozen=True):
    """Why a request got no usable reply."""

    message: str
    outcome: Outcome = "error"
    status: int = 0  # the HTTP status, or the code that an error inside a 200 gave
    transient: bool = False  # the same request may work in a moment
    loading: bool = False  # the server is still loading the model
    retry_after: float = 0.0  # the seconds that the server asked for
    crowded: bool = False  # other requests took up the room that this one needed
    routine: bool = False  # nothing is wrong, so it is sent again at once and with no notice
    body: str = ""  # the error as the server sent it, with secrets hidden


class Reply(Record, frozen=True):
    """The model's reply, in the same shape whichever server gave it."""

    message: JSON
    finish_reason: str = ""
    usage: Usage = Usage()
    model: str = ""  # which model gave it, by the server's own account
