"""How sure an answer is. One that is not sure enough goes to a fallback, or ends as `unsure`."""

import re
from math import exp
from typing import Any

from ..conversation import Conversation
from ..host import SetupError
from ..model import Exchange, Failure, Send, preview
from ..pipeline import relay_worker
from ..roles import MODEL_CALL
from ..runner import Circuit, Splice
from .check import has_answer
from .layers import layer

_TAG = "confidence"
# In JSON these are the values, as a key is matched first and has no group. In prose, the words.
_VALUE = re.compile(r'"(?:[^"\\]|\\.)*+"\s*:|"((?:[^"\\]|\\.)*+)"|([\w-]+)')
_UNMEASURED = (
    "Confidence cannot be measured, as the server gave no log-probabilities. Use one that gives "
    "them, such as llama-server or Ollama, or splice in examples() with labels."
)


def confidence(at_least: float = 0.0) -> Splice:
    """A splice that sets `turn.confidence`. Below `at_least`, the turn ends as `unsure`.

    What it would have said is then in `turn.guess`. This takes the place of any earlier
    `confidence` in the circuit.
    """
    least = checked_share("at_least", at_least)

    def confidence(exchange: Exchange, send: Send) -> Exchange:
        """Multiplies the model's own probability by the agreement of any neighbours."""
        if exchange.purpose:
            return send(exchange)
        afresh = exchange.replace(conversation=exchange.conversation.replace(confidence=None))
        sent = _with_logprobs(all_at_once(afresh), send).replace(unsure=False)
        if not (answer := answer_in(sent)):
            return sent
        agreement, probability = sent.conversation.confidence, _probability(sent.response, answer)
        if agreement is None and probability is None:
            # A second opinion was asked for as the better one, so it stands without a figure.
            needs_figure = least > 0 and not exchange.unsure
            return sent.with_failure(Failure(_UNMEASURED)) if needs_figure else sent
        sure = round(_or_one(agreement) * _or_one(probability), 4)
        measured = sent.conversation.replace(confidence=sure)
        return sent.replace(conversation=measured, unsure=sure < least)

    def unsure(conversation: Conversation) -> Conversation:
        """Ends the turn as `unsure` if its answer's confidence is below the threshold."""
        sure = conversation.confidence
        if sure is None or sure >= least:
            return conversation
        turn = conversation if conversation.outcome else conversation.finish()
        guess = turn.answer if turn.value is None else turn.value
        why = f"The confidence, {sure:g}, is below {least:g}. Have a person check the guess."
        return turn.finish("unsure", why).replace(guess=guess)

    def add_confidence(circuit: Circuit) -> Circuit:
        judging = relay_worker(unsure, when=has_answer, tags=[_TAG])
        circuit = circuit.without(_TAG).after(MODEL_CALL, judging)
        return circuit.splice(layer(confidence, 52, _TAG))  # inside fallback, which then takes over

    return add_confidence


def checked_share(name: str, share: float) -> float:
    if isinstance(share, bool) or not isinstance(share, int | float) or not 0 <= share <= 1:
        raise SetupError(f"{name} must be a number from 0 to 1, such as 0.8, and not {share!r}.")
    return share


def all_at_once(exchange: Exchange) -> Exchange:
    """The request without streaming, so that nobody is shown a reply before it is judged."""
    return exchange.with_body(stream=None, stream_options=None)


def answer_in(sent: Exchange) -> str:
    """The text of a reply, unless it failed, was cut short or calls a tool."""
    turn = preview(sent)
    return "" if turn.outcome or turn.pending_tool_calls else turn.messages[-1]["content"].strip()


def _with_logprobs(exchange: Exchange, send: Send) -> Exchange:
    sent = send(exchange.with_body(logprobs=True))
    if sent.failure and re.search(r"(?i)log.?prob", sent.failure.message):
        return send(exchange)
    return sent


def _or_one(share: float | None) -> float:
    return 1.0 if share is None else share


def _probability(response: Any, answer: str) -> float | None:
    """That of the least likely token in the answer, so that a long answer is not marked down.

    Thinking does not count, nor do JSON's keys and brackets, which the server may have forced.
    """
    try:
        entries = response["choices"][0]["logprobs"]["content"]
        tokens = [(str(entry["token"]), float(entry["logprob"])) for entry in entries]
    except LookupError, TypeError, ValueError:
        return None
    at_each_character = [logprob for token, logprob in tokens for _ in token]
    text = "".join(token for token, _ in tokens)
    # Thinking comes first. A token that ends inside a character can keep the two from matching.
    start = text.rfind(answer) if answer in text else max(len(text) - len(answer), 0)
    counted = []
    for found in _VALUE.finditer(text, start, start + len(answer)):
        if found.lastindex:
            counted += at_each_character[found.start(found.lastindex) : found.end(found.lastindex)]
    logprobs = counted or [logprob for _, logprob in tokens]
    return exp(min(0.0, *logprobs)) if logprobs else None
