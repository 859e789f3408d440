"""Text-protocol tools, for a model or server with no native calls.

Only the request is rewritten. The history, and every later stage, sees native calls.
"""

import re

from ..codec import JSON, to_text
from ..model import Exchange, Send, calls_in_text, joined, with_text_calls
from ..runner import Splice
from .layers import layer, with_instructions

_INSTRUCTIONS = """\
You can call these tools:
<tools>
{tools}
</tools>

To call a tool, reply in exactly this form, and write nothing after it:
<tool_call>{{"name": "the_tool", "arguments": {{"parameter": "value"}}}}</tool_call>
Its result will come back in <tool_response>. When you need no more tools, answer in plain words."""

# Without this, a small model repeats its call, or the result with its tags.
_GO_ON = (
    "\nThat is the result. Tell me the answer in plain words, or call another tool if you must."
)


def text_tools() -> Splice:
    """A splice for a model with no native tool calls. It sends tools, calls and results as text."""

    def text_tools(exchange: Exchange, send: Send) -> Exchange:
        """Describes the tools in the prompt, and reads calls out of the reply's text."""
        tools = [tool["function"] for tool in exchange.body.get("tools", ())]
        messages = _as_text(exchange.body["messages"])
        if not tools:
            return send(exchange.with_body(messages=messages))
        described = _INSTRUCTIONS.format(tools="\n".join(map(to_text, tools)))
        asked = exchange.without_tools().with_body(messages=with_instructions(messages, described))
        sent = send(asked.replace(reads_text_calls=True))
        sent = sent.replace(body=exchange.body, unlisted_tools=exchange.unlisted_tools)
        # A broken call goes on too, so that the model hears from the tool's check what is wrong.
        found = calls_in_text(sent, exchange.tool_names)
        return with_text_calls(sent, found) if found else sent

    return layer(text_tools, order=70)


def _as_text(messages: list[JSON]) -> list[JSON]:
    plain: list[JSON] = []
    for at, message in enumerate(messages):
        if calls := message.get("tool_calls"):
            lines = [message["content"], *(_written(**call["function"]) for call in calls)]
            message = {key: value for key, value in message.items() if key != "tool_calls"}
            message["content"] = "\n".join(filter(None, lines))
        elif message["role"] == "tool":
            # So that a result cannot close its own tag, and go on as if it were the user.
            result = re.sub(r"(?i)<(?=/?tool_response)", "&lt;", message["content"])
            text = f"<tool_response>\n{result}\n</tool_response>"
            is_last_result = at + 1 == len(messages) or messages[at + 1]["role"] != "tool"
            message = {"role": "user", "content": text + _GO_ON if is_last_result else text}
        if plain and message["role"] == plain[-1]["role"] == "user":
            message = {**message, "content": joined(plain.pop()["content"], message["content"])}
        plain.append(message)
    return plain


def _written(name: str, arguments: str) -> str:
    return f'<tool_call>{{"name": {to_text(name)}, "arguments": {arguments}}}</tool_call>'
