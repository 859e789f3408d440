"""Text-protocol tools, for a model or server with no native calls.

Only the request is rewritten. The history, and every later stage, sees native calls.
"""

import re

from ..codec import JSON, to_text
from ..model import Delta, Exchange, Failure, Reply
from ..model.retry import Send
from ..model.wire.assembly import read_response
from ..model.wire.demo import completion
from ..model.wire.request import joined
from ..model.wire.text_calls import OPENER, is_call_as_text
from ..runner import Splice
from .call_parser import parse_calls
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

_UNREAD = Failure(
    "The model wrote a tool call or result in a form or a place that text_tools does not "
    "accept, so nothing ran. Ask again, or show it an example call in the system prompt.",
    "unparsed_call",
)


def text_tools() -> Splice:
    def text_tools(exchange: Exchange, send: Send) -> Exchange:
        """Describes the tools in the prompt, and reads calls out of the reply's text."""
        tools = [tool["function"] for tool in exchange.body.get("tools", ())]
        messages = _as_text(exchange.body["messages"])
        if not tools:
            return send(exchange.with_body(messages=messages))
        described = _INSTRUCTIONS.format(tools="\n".join(map(to_text, tools)))
        unset = dict.fromkeys(("tools", "tool_choice", "parallel_tool_calls"))
        asked = exchange.with_body(messages=with_instructions(messages, described), **unset)
        screen = _Screen(exchange)
        sent = send(asked.replace(listeners=[screen.show] if exchange.listeners else []))
        sent = sent.replace(body=exchange.body, listeners=exchange.listeners, shown=screen.used)
        if sent.reply and "tool_calls" not in sent.reply.message:
            sent = _with_calls(sent, sent.reply, exchange.tool_names)
        if sent.reply and screen.used and "tool_calls" not in sent.reply.message:
            screen.release()
        return sent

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
            last = at + 1 == len(messages) or messages[at + 1]["role"] != "tool"
            message = {"role": "user", "content": text + _GO_ON * last}
        if plain and message["role"] == plain[-1]["role"] == "user":
            message = {**message, "content": joined(plain.pop()["content"], message["content"])}
        plain.append(message)
    return plain


def _written(name: str, arguments: str) -> str:
    return f'<tool_call>{{"name": {to_text(name)}, "arguments": {arguments}}}</tool_call>'


def _with_calls(sent: Exchange, reply: Reply, tools: list[str]) -> Exchange:
    prose, calls = parse_calls(reply.message["content"], tools)
    if calls and isinstance(native := read_response(completion("", *calls)), Reply):
        message = {**reply.message, "content": prose, "tool_calls": native.message["tool_calls"]}
        return sent.replace(reply=reply.replace(message=message))
    text = reply.message["content"].lstrip()
    posing = text.startswith("<tool_response>") or is_call_as_text(text, tools)
    if posing and reply.finish_reason != "length":
        kept = sent.conversation.with_assistant_message(reply.message, reply.usage)
        return sent.replace(conversation=kept.replace(model=sent.model.name)).with_failure(_UNREAD)
    return sent


class _Screen:
    """Passes a streamed reply on to the display, up to the point where a call may begin."""

    _CALL = re.compile(f"{OPENER}|<function=")
    _BARE_CALL = re.compile(r"\s*(\{|\[\s*\{|```(json|xml|tool\w*)?\s*[{[<])")
    _TOO_SOON = re.compile(r"\s*(\[\s*|`{1,2}|```\w*\s*)?")
    _HALF_A_TAG = re.compile(r"[<[][\w|]{0,16}\Z")

    def __init__(self, exchange: Exchange) -> None:
        self.used = False
        self._tell = exchange.tell
        self._restart()

    def _restart(self) -> None:
        self._held: list[str] = []
        self._begun = self._closed = False

    def show(self, delta: Delta) -> None:
        if delta.kind == "retract":
            self._restart()
        if delta.kind != "text":
            self.used |= delta.kind == "thinking"
            self._tell([delta])
        elif self._closed:
            self._held.append(delta.text)
        else:
            text = "".join(self._held) + delta.text
            end = self._safe_end(text)
            self._held = [text[end:]]
            self._pass_on(text[:end])

    def release(self) -> None:
        """Shows what was held back and has turned out to be no call."""
        self._pass_on("".join(self._held))

    def _safe_end(self, text: str) -> int:
        if not self._begun:
            self._closed = bool(self._BARE_CALL.match(text)) or (len(text) > 99 and text.isspace())
            if self._closed or self._TOO_SOON.fullmatch(text):
                return 0
        call = self._CALL.search(text)
        self._closed = bool(call)
        found = call or self._HALF_A_TAG.search(text)
        return found.start() if found else len(text)

    def _pass_on(self, text: str) -> None:
        if text:
            self.used = self._begun = True
            self._tell([Delta("text", text)])
