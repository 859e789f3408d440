"""Shows the model the labelled cases that are nearest to its input, or lets them vote."""

from collections.abc import Sequence
from contextlib import suppress
from os import PathLike

from ...bulk.chat import text_and_images
from ...bulk.rows import Reading, Row
from ...codec import JSON, decode
from ...host import SetupError
from ...model import Exchange, Send, completion
from ...pipeline import relay_worker
from ...roles import REQUEST
from ...runner import Circuit, Splice
from ..cache import attempt
from ..confidence import all_at_once, answer_in, checked_share
from ..layers import layer, with_instructions
from ..structured import response_format, structure_of
from .labelled import WHOLE, Labelled, replies_of
from .search import copy_key
from .source import Source, source_of
from .vote import Neighbours, Vote

__all__ = ["VOTE", "copy_key", "examples", "labels_and_free_fields", "replies_of"]

VOTE = "vote"  # `turn.model`, where the neighbours answered
_TAG = "examples"


def examples(
    labelled: str | PathLike[str] | Sequence[Row],
    *,
    k: int = 5,
    narrow: bool = True,
    vote: float | None = None,
    reading: Reading = Reading(),  # noqa: B008
) -> Splice:
    """A splice that shows the model up to `k` like cases from the file `labelled`.

    With `narrow`, a label must be one of theirs. Where the neighbours' vote is at least as sure as
    `vote`, it answers and no model is asked. This takes the place of any earlier `examples` in the
    circuit.
    """
    if type(k) is not int or k < 1:
        raise SetupError(f"k must be a whole number, 1 or more, and not {k!r}.")
    sure_enough = None if vote is None else checked_share("vote", vote)
    source = source_of(labelled, reading)

    def add_examples(circuit: Circuit) -> Circuit:
        stages = _Stages(source, k, narrow, sure_enough)
        if structure := structure_of(circuit):
            stages.read_labels(structure.schema)  # so that an unfit file is refused at start
        finding = relay_worker(stages.find_examples, when=is_first_round, tags=[_TAG, "recorded"])
        circuit = circuit.without(_TAG).after(REQUEST, finding)
        return circuit.splice(
            layer(stages.show_examples, 10, _TAG),  # outside describe_structure
            layer(stages.vote, 55, _TAG),  # inside fallback and confidence, as a model would be
        )

    return add_examples


def labels_and_free_fields(rows: Sequence[Row], schema: JSON | None) -> tuple[list[str], list[str]]:
    """Labels can be narrowed. Neighbours can give a whole answer only if no field is free."""
    labelled = Labelled(rows, schema)
    return [*labelled.choices], labelled.free_fields


def is_first_round(exchange: Exchange) -> bool:
    return exchange.conversation.rounds == 0


class _Stages:
    def __init__(self, source: Source, k: int, narrow: bool, sure_enough: float | None) -> None:
        self._source = source
        self._k = k
        self._narrow = narrow
        self._sure_enough = sure_enough

    def read_labels(self, schema: JSON | None) -> None:
        """This waits for the schema, as structured output may be spliced in later."""
        self._labelled = self._source.labelled(schema)
        if self._sure_enough is not None and not self._labelled.can_vote:
            raise SetupError(
                "The neighbours can vote only on labels: fields with a fixed set of values, or "
                "plain answers that repeat from row to row. Take `vote` out of examples()."
            )

    def find_examples(self, exchange: Exchange) -> Exchange:
        """Finds the labelled cases that are nearest to the input."""
        self.read_labels(exchange.schema)
        turn = exchange.conversation
        text, images = text_and_images(turn.messages[turn.turn_start])
        found: Neighbours = []
        if not images:  # the words beside a picture say little of its label
            search = self._source.search(self._labelled, exchange.model)
            found = search.neighbours(text, hold_out=attempt.get(None) is not None)
        return exchange.replace(conversation=turn.with_data(neighbours=found))

    def show_examples(self, exchange: Exchange, send: Send) -> Exchange:
        """Adds the cases to the system prompt, and narrows each label to their values."""
        self.read_labels(exchange.schema)
        labelled, vote = self._labelled, self._vote_on(exchange)
        shown = labelled.fitted(vote.likely_cases() if self._narrow else vote.cases, self._k)
        allowed = labelled.allowed_by(shown if self._narrow else [])
        messages = exchange.body["messages"]
        if shown:
            messages = with_instructions(messages, labelled.as_examples(shown))
        if labelled.is_plain and allowed:
            choices = ", ".join(allowed[WHOLE])
            messages = with_instructions(messages, f"Answer with only one of these: {choices}")
        narrowed = exchange.replace(schema=labelled.narrowed(allowed))
        return send(narrowed.with_body(messages=messages))

    def vote(self, exchange: Exchange, send: Send) -> Exchange:
        """Answers from the neighbours if they are sure, or notes how far they back the model."""
        labelled, vote = self._labelled, self._vote_on(exchange)
        if exchange.purpose or not labelled.choices:
            return send(exchange)
        if self._is_settled(exchange, vote):
            response = completion(labelled.as_text(vote.winner()))
            sent = exchange.with_response({**response, "model": VOTE})
        elif labelled.is_plain:
            sent = _unquoted(response_format(all_at_once(exchange), send))
        else:
            sent = send(exchange)
        # A second opinion is not held to the neighbours, who have already left the turn in doubt.
        if exchange.unsure or not (reply := answer_in(sent)):
            return sent
        agreement = vote.share_of(labelled.read(reply))
        return sent.replace(conversation=sent.conversation.replace(confidence=agreement))

    def _vote_on(self, exchange: Exchange) -> Vote:
        return Vote(self._labelled, exchange.conversation.data.get("neighbours", []))

    def _is_settled(self, exchange: Exchange, vote: Vote) -> bool:
        if self._sure_enough is None or exchange.unsure or not is_first_round(exchange):
            return False
        return vote.share_of(vote.winner()) >= self._sure_enough


def _unquoted(sent: Exchange) -> Exchange:
    """A server can hold a reply only to JSON, so a plain label comes back as a JSON string."""
    if sent.reply is not None:
        with suppress(ValueError):
            if isinstance(label := decode(sent.reply.message["content"]), str):
                message = {**sent.reply.message, "content": label}
                return sent.replace(reply=sent.reply.replace(message=message))
    return sent
