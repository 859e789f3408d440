"""The scripted model behind LYMAN_BASE_URL=demo. It calls `current_time` and no other tool."""

from ...codec import JSON

INTRODUCTION = (
    "I am lyman's demo model: a script, not a language model. "
    "Set LYMAN_BASE_URL and LYMAN_MODEL to talk to a real one."
)


def completion(content: str = "", *calls: JSON) -> JSON:
    """A response as a server would send it. Each call is a `name` with its `arguments`."""
    message = {"content": content, "tool_calls": [{"function": call} for call in calls]}
    return {"choices": [{"message": message, "finish_reason": "tool_calls" if calls else "stop"}]}


def demo_response(body: JSON) -> JSON:
    last = body["messages"][-1]
    if last["role"] == "tool":
        return completion(f"The current_time tool says: {last['content']}\n{INTRODUCTION}")
    if any(tool["function"]["name"] == "current_time" for tool in body.get("tools", ())):
        return completion("", {"name": "current_time", "arguments": "{}"})
    return completion(INTRODUCTION)
