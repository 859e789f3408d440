"""Fallback: when one model fails or is unsure, the same request goes to the next."""

from ..codec import JSON
from ..conversation import Conversation
from ..host import SetupError
from ..model import THINKING_FIELDS, Delta, Exchange, Failure, Model, Send, preview
from ..runner import Splice
from .layers import layer


def fallback(*backups: Model | str) -> Splice:
    """A splice that asks the next model when one fails or is unsure.

    Each backup is a `Model`, or the name of another model on the same server.
    """
    if not backups or not all(isinstance(each, Model | str) for each in backups):
        raise SetupError('fallback needs names or models: fallback("small", Model(url, "big")).')

    def fallback(exchange: Exchange, send: Send) -> Exchange:
        """Tries the next model when one fails or is unsure, unless its reply has been shown."""
        models = [exchange.model, *(_resolved(each, exchange.model) for each in backups)]
        problems: list[str] = []
        guess: Exchange | None = None  # the last reply that was unsure
        for model in _in_order(models, exchange.conversation):
            if guess and models.index(model) < models.index(guess.model):
                continue  # a second opinion comes from further down the list
            if problems:
                exchange.tell([Delta("notice", f"{problems[-1]} Falling back to {model.name}.")])
            asked = exchange if model is exchange.model else _readdressed(exchange, model)
            sent = send(_after(guess, asked) if guess else asked)
            turn = preview(sent)
            if turn.outcome in ("error", "overflow"):
                problems.append(f"{model.name}: {str(turn.error).rstrip('.')}.")
            elif sent.unsure:
                guess = sent
                problems.append(f"{model.name} is unsure.")
            else:
                return _recorded(sent)
            if sent.shown:
                break
        if guess and not (sent.shown and sent is not guess):
            return _recorded(guess)
        failure = sent.failure or Failure("")
        return sent.with_failure(failure.replace(message=" Then ".join(problems)))

    return layer(fallback, order=50)


def _in_order(models: list[Model], conversation: Conversation) -> list[Model]:
    """A turn stays with the model that it has, or a dead server would be waited for each round."""
    last = (conversation.model_asked, conversation.data.get("model_url"))
    staying = [m for m in models if conversation.rounds and (m.name, m.base_url) == last]
    return staying + [model for model in models if model not in staying]


def _after(guess: Exchange, asked: Exchange) -> Exchange:
    """`asked` as a request for a second opinion, in a turn that has paid for the first."""
    conversation = asked.conversation.replace(usage=preview(guess).usage)
    return asked.replace(conversation=conversation, unsure=True)


def _recorded(sent: Exchange) -> Exchange:
    return sent.replace(conversation=sent.conversation.with_data(model_url=sent.model.base_url))


def _resolved(backup: Model | str, first: Model) -> Model:
    if isinstance(backup, str):
        return first.replace(name=backup)
    if backup.base_url.rstrip("/") == first.base_url.rstrip("/"):
        return backup.replace(api_key=backup.api_key or first.api_key)
    # model.replace(base_url=…) copies the key, which the other server must not see.
    return backup.replace(api_key="") if backup.api_key == first.api_key else backup


def _readdressed(exchange: Exchange, model: Model) -> Exchange:
    """The request with `model`'s name and parameters in place of the first model's."""
    body = exchange.body
    fields: JSON = {
        name: None for name, value in exchange.model.params.items() if body.get(name) == value
    }
    fields |= {"model": model.name, **model.params}
    readdressed = exchange.replace(model=model).with_body(**fields)
    if model.send_thinking != "never":
        return readdressed
    plain = [{k: v for k, v in m.items() if k not in THINKING_FIELDS} for m in body["messages"]]
    return readdressed.with_body(messages=plain)
