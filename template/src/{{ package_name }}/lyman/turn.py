"""When a turn is over, and how an unfinished one goes round again."""

from collections import deque

from .codec import JSON
from .conversation import Conversation
from .pipeline import Worker, side_worker
from .text import clip


def is_finished(conversation: Conversation) -> bool:
    """Only a finished turn leaves the circuit."""
    return conversation.outcome is not None


def is_unfinished(conversation: Conversation) -> bool:
    """Whether the turn is still under way. As `when=`, it lets finished turns pass a worker by."""
    return conversation.outcome is None


def awaits_reply(conversation: Conversation) -> bool:
    """Whether it is the model's move. Calls that have no result yet must run first."""
    return is_unfinished(conversation) and not conversation.pending_tool_calls


def finish_if_done(conversation: Conversation) -> Conversation:
    """Ends the turn when the model has answered, or has used up its rounds."""
    if is_finished(conversation):
        return conversation
    last = conversation.messages[-1]
    if last["role"] == "assistant" and not conversation.pending_tool_calls:
        if last["content"].strip():
            return conversation.finish("answered")
        why = "The model replied with no text, or with thinking alone. Ask again, or reword it."
        return conversation.finish("empty", why)
    if conversation.rounds >= conversation.max_rounds:
        advice = "If the task needs more rounds, raise LYMAN_MAX_ROUNDS."
        if _repeats_itself(conversation):
            advice = f"They repeat earlier ones, so say in the prompt when to stop. {advice}"
        return conversation.finish(
            "runaway",
            f"The model still asked for tools in round {conversation.rounds}, the last one. "
            f"Those calls did not run. {last_failure(conversation)}{advice}",
        )
    return conversation


def last_failure(turn: Conversation) -> str:
    """A sentence on the turn's latest tool result, if it is an error. That is often the cause."""
    results = [each for each in turn.messages[turn.turn_start :] if each["role"] == "tool"]
    if not results or turn.statuses.get(results[-1]["tool_call_id"], "ran") == "ran":
        return ""
    first_line = results[-1]["content"].partition("\n")[0]
    return f'The last tool result was "{clip(first_line, 300)}". '


def _repeats_itself(conversation: Conversation) -> bool:
    earlier = conversation.messages[conversation.turn_start : -1]
    made = [call["function"] for message in earlier for call in message.get("tool_calls", ())]
    return bool(made) and all(c["function"] in made for c in conversation.pending_tool_calls)


def requeue(rounds: deque[Conversation]) -> Worker[Conversation, Conversation]:
    """A stage that puts an unfinished turn back on `rounds`. It is the circuit's only loop."""
    queued: Conversation | None = None

    def requeue(conversation: Conversation) -> None:
        """Puts an unfinished turn back at the head of the queue, for its next round."""
        nonlocal queued
        if queued and queued.messages is conversation.messages and conversation.pending_tool_calls:
            raise ValueError("The model called a tool, and the circuit has no tool_execution.")
        queued = conversation
        rounds.appendleft(conversation)

    def take_back(error: BaseException) -> None:
        nonlocal queued
        # Left on the queue, the failed turn would be answered in place of the next one.
        if rounds and rounds[0] is queued:
            del rounds[0]
        queued = None

    return side_worker(requeue, when=is_unfinished, on_failure=take_back, tags=["back-edge"])


def result_of(turn: Conversation) -> JSON:
    """A finished turn as the JSON object that the script's `--json` and the webhook report."""
    calls = turn.tool_calls
    result = {
        "outcome": turn.outcome,
        "answer": turn.answer,
        "error": turn.error,
        "rounds": turn.rounds,
        "usage": {
            "prompt_tokens": turn.usage.prompt_tokens,
            "completion_tokens": turn.usage.completion_tokens,
            "total_tokens": turn.usage.prompt_tokens + turn.usage.completion_tokens,
        },
        "model": turn.model,
        "tools": [{"name": call["name"], "status": call["status"]} for call in calls],
    }
    where_set = {
        "value": turn.value,
        "confidence": turn.confidence,
        "guess": turn.guess,
        "waiting": [call for call in calls if call["status"] == "waiting"] or None,
    }
    return result | {name: value for name, value in where_set.items() if value is not None}
