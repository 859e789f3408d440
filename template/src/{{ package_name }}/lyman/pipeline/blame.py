"""Puts the name of the worker on the exceptions that leave it."""

from .handoff import ADVICE, PolicyViolation


def blame(error: Exception, worker: str) -> Exception:
    """The exception to raise for one that left `worker`. It names the innermost worker only."""
    if culprit(error):
        return error
    # How frozen dataclasses, Structs and pydantic models refuse an assignment.
    if type(error).__name__ == "FrozenInstanceError" or (
        isinstance(error, AttributeError | ValueError)
        and any(sign in str(error) for sign in ("immutable type: ", "type=frozen_instance"))
    ):
        refusal, error = error, PolicyViolation(f"tried to change a frozen item. {ADVICE}")
        error.__cause__ = refusal
    if isinstance(error, PolicyViolation):
        error.worker = worker
    else:
        vars(error).setdefault("__notes__", []).append(f"Raised in worker {worker!r}.")
    vars(error)["_lyman_worker"] = worker
    return error


def culprit(error: BaseException) -> str | None:
    """The name of the worker that raised `error`, if one did."""
    return vars(error).get("_lyman_worker")
