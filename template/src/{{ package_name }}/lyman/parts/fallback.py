"""Fallback: when one model or server fails, the same request goes to the next."""

from ..codec import JSON
from ..host import SetupError
from ..model import Delta, Exchange, Failure, Model
from ..model.gang import preview
from ..model.retry import Send
from ..model.wire.thinking import THINKING_FIELDS
from ..runner import Splice
from .layers import layer


def fallback(*backups: Model | str) -> Splice:
    """Each backup is a `Model`, or the name of another model on the same server."""
    if not backups or not all(isinstance(each, Model | str) for each in backups):
        raise SetupError('fallback needs names or models: fallback("small", Model(url, "big")).')

    def fallback(exchange: Exchange, send: Send) -> Exchange:
        """Tries the next model when one fails, unless some of its reply has been shown."""
        conversation = exchange.conversation
        models = [exchange.model, *(_resolved(each, exchange.model) for each in backups)]
        if conversation.rounds:  # or a dead server would be waited for again in every round
            last = (conversation.model_asked, conversation.data.get("model_url"))
            models.sort(key=lambda model: (model.name, model.base_url) != last)
        problems: list[str] = []
        for model in models:
            if problems:
                exchange.tell([Delta("notice", f"{problems[-1]} Falling back to {model.name}.")])
            sent = send(exchange if model is exchange.model else _readdressed(exchange, model))
            turn = preview(sent)
            if turn.outcome not in ("error", "overflow"):
                recorded = sent.conversation.with_data(model_url=model.base_url)
                return sent.replace(conversation=recorded)
            problems.append(f"{model.name}: {str(turn.error).rstrip('.')}.")
            if sent.shown:
                break
        failure = sent.failure or Failure("")
        return sent.with_failure(failure.replace(message=" Then ".join(problems)))

    return layer(fallback, order=50)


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
