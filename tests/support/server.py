"""A scripted OpenAI-compatible server on a loopback port. It is as strict as the strictest host."""

import json
import socket
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from urllib.parse import urlsplit

MESSAGE_FIELDS = {
    *("role", "content", "tool_calls", "tool_call_id"),
    *("reasoning", "reasoning_content", "reasoning_details", "extra_content"),
}


@dataclass
class Raw:
    """A response byte for byte. An iterable body goes out one HTTP chunk to an element."""

    body: str | bytes | Iterable
    status: int = 200
    type: str = "application/json"
    headers: dict = field(default_factory=dict)


HANG_UP = Raw(b"", status=0)  # close the connection with no response


def call(name, /, **arguments):
    return {"type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def reply(content="", *calls, finish=None, usage=None, **fields):
    """A reply that is sent blocking or streamed, as the request asks."""
    message = {"role": "assistant", "content": content, **fields}
    if calls:
        message["tool_calls"] = list(calls)
    choice = {"index": 0, "message": message}
    choice["finish_reason"] = finish or ("tool_calls" if calls else "stop")
    counts = usage and dict(zip(("prompt_tokens", "completion_tokens"), usage, strict=True))
    return {"choices": [choice], "usage": counts}


def error(status, message, **headers):
    return Raw(json.dumps({"error": {"message": message}}), status, headers=headers)


def event(delta=None, finish=None):
    choice = {"index": 0, "delta": delta or {}, "finish_reason": finish}
    return f"data: {json.dumps({'choices': [choice]}, ensure_ascii=False)}\n\n"


def stream(*deltas, finish="stop"):
    events = [*map(event, deltas), event(finish=finish), "data: [DONE]\n\n"]
    return Raw(events, type="text/event-stream")


def as_stream(response, size=3):
    choice = response["choices"][0]

    def pieces(text):
        return [text[at : at + size] for at in range(0, len(text or ""), size)]

    message, deltas = choice["message"], []
    for name in ("reasoning", "reasoning_content", "content"):
        deltas += [{name: piece} for piece in pieces(message.get(name))]
    for index, each in enumerate(message.get("tool_calls", ())):
        function = each["function"]
        deltas.append(
            {"tool_calls": [{**each, "index": index, "function": {**function, "arguments": ""}}]}
        )
        for piece in pieces(function["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    raw = stream(*deltas, finish=choice["finish_reason"])
    raw.body.insert(-1, f"data: {json.dumps({'choices': [], 'usage': response['usage']})}\n\n")
    return raw


def refusal(body):
    """Why a strict server would refuse this request, or None."""
    if body.get("tools") == [] or ("stream_options" in body and not body.get("stream")):
        return "empty tools, or stream_options without stream"
    waiting, ids, previous = set(), set(), None
    for message in body["messages"]:
        role, content = message["role"], message.get("content")
        if unknown := message.keys() - MESSAGE_FIELDS:
            return f"unknown fields {unknown}"
        if not isinstance(content, str) and not (role == "user" and isinstance(content, list)):
            return "content is not a string"
        if role == "tool":
            if message["tool_call_id"] not in waiting:
                return "a result with no call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return "an unanswered call"
        elif role == previous or (previous, role) == ("tool", "user"):
            return "roles do not alternate"
        if message.get("tool_calls") == []:
            return "empty tool_calls"
        if role == "assistant" and not (content or message.get("tool_calls")):
            return "an empty assistant message"
        for each in message.get("tool_calls", ()):
            if not each.get("id") or each["id"] in ids or not each["function"]["name"]:
                return "a missing name, or a missing or repeated id"
            ids.add(each["id"])
            waiting.add(each["id"])
            try:
                assert isinstance(json.loads(each["function"]["arguments"]), dict)
            except AssertionError, TypeError, ValueError:
                return "arguments are not a JSON object in a string"
        previous = role
    return "an unanswered call" if waiting else None


class Server:
    """Plays `replies` in order, then `default`.

    A reply is text, `reply(…)`, `Raw(…)`, or a function of the request body that returns one.
    `stop()` drops every connection, and `start()` listens again on the same port.
    With a `tls` context it speaks HTTPS. As a proxy, it answers in place of the host that is asked
    for, or tunnels to that port on loopback.
    """

    def __init__(self, *replies, default="done", tls=None):
        self.tls, self.targets = tls, []  # the targets are those of requests to a proxy
        self.replies, self.default = list(replies), default
        self.routes = {"/v1/models": {"data": [{"id": "m"}]}}  # for GET
        self.requests, self.headers, self.refused = [], [], []
        self.connections = 0
        self.abandoned = threading.Event()  # a client hung up in the middle of a response
        self.port = 0
        self._sockets = set()
        self.start()

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}/v1"

    def play(self, *replies):
        self.replies += replies

    def start(self):
        self._http = _Listener(("127.0.0.1", self.port), _Handler)
        self._http.script, self.port = self, self._http.server_port
        if self.tls:
            self._http.socket = self.tls.wrap_socket(self._http.socket, server_side=True)
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._http.shutdown()
        self._http.server_close()
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def respond(self, body):
        self.requests.append(body)
        if why := refusal(body):
            self.refused.append(why)
            return error(400, f"strict server: {why}")
        try:
            planned = self.replies.pop(0)
        except IndexError:
            planned = self.default
        planned = planned(body) if callable(planned) else planned
        planned = reply(planned) if isinstance(planned, str) else planned
        if isinstance(planned, Raw):
            return planned
        return as_stream(planned) if body.get("stream") else Raw(json.dumps(planned))


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def server_bind(self):
        """Without the look-up of this machine's name, which can take long on macOS."""
        TCPServer.server_bind(self)
        self.server_port = self.server_address[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        script = self.server.script
        script.connections += 1
        script._sockets.add(self.connection)
        with suppress(OSError):
            super().handle()
        script._sockets.discard(self.connection)

    def do_GET(self):
        found = self.server.script.routes.get(self.path)
        self.send(Raw(json.dumps(found)) if found else Raw("404 page not found", 404))

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(data := self.rfile.read(size)) < size:
            return None
        if self.path.startswith("http://"):
            self.server.script.targets.append(self.path)
        if urlsplit(self.path).path != "/v1/chat/completions":
            return self.send(Raw("404 page not found", 404))
        self.server.script.headers.append(self.headers)
        return self.send(self.server.script.respond(json.loads(data)))

    def do_CONNECT(self):
        self.server.script.targets.append(self.path)
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=_relay, args=(far, self.connection), daemon=True).start()
            _relay(self.connection, far)
        self.close_connection = True

    def send(self, raw):
        if raw is HANG_UP:
            self.close_connection = True
            return
        self.send_response(raw.status)
        for name, value in {"Content-Type": raw.type, **raw.headers}.items():
            self.send_header(name.replace("_", "-"), value)
        if isinstance(raw.body, str | bytes):
            self.send_header("Content-Length", len(_bytes(raw.body)))
            self.end_headers()
            self.wfile.write(_bytes(raw.body))
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        try:
            for chunk in filter(None, map(_bytes, raw.body)):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
        except OSError:
            self.server.script.abandoned.set()
            raise

    def log_message(self, *_):
        pass


def _relay(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)


def _bytes(text):
    return text.encode() if isinstance(text, str) else text
