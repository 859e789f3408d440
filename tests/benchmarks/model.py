"""The scripted server of the benchmarks. It prints its port, and serves until it is killed.

The model's name is the script, such as `rounds=100,size=8`:
  rounds, calls   tool rounds before the answer, and calls in each
  size, sleep     what each call asks of the `work` tool: bytes of result, and seconds
  padding         bytes of extra argument in each call, streamed four at a time
  deltas, delay   pieces in the answer, and seconds before each response
"""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

MARK = b"@result"  # opens each result, however a client then wraps it
ids = count()


def answer_of(script):
    return "ok " * int(script.get("deltas", 1) - 1) + "done"


def parse(name):
    return {key: float(value) for key, value in (pair.split("=") for pair in name.split(","))}


def tool_call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call{next(ids):05}", "type": "function", "function": function}


def message_for(script, request):
    calls = int(script.get("calls", 1))
    if (made := request.count(MARK)) < script.get("rounds", 0) * calls:
        # No two rounds in a row of sixteen ask the same, or it would be a loop to be stopped.
        size = int(script.get("size", 8)) + made // calls % 16
        arguments = {"size": size, "sleep": script.get("sleep", 0)}
        if "padding" in script:
            arguments["padding"] = "x" * int(script["padding"])
        return {"content": "", "tool_calls": [tool_call("work", **arguments) for _ in range(calls)]}
    if b"final_answer" in request:  # the only way in which smolagents ends a run
        calls = [tool_call("final_answer", answer=answer_of(script))]
        return {"content": answer_of(script), "tool_calls": calls}
    return {"content": answer_of(script)}


def deltas_of(message):
    yield {"role": "assistant", "content": ""}
    *words, last = message["content"].split(" ")
    yield from ({"content": piece} for piece in [*(f"{word} " for word in words), last])
    for index, call in enumerate(message.get("tool_calls", ())):
        name, arguments = call["function"].values()
        size = 4 if name == "work" else len(arguments)
        yield {
            "tool_calls": [{**call, "index": index, "function": {"name": name, "arguments": ""}}]
        }
        for at in range(0, len(arguments), size):
            function = {"arguments": arguments[at : at + size]}
            yield {"tool_calls": [{"index": index, "function": function}]}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = 2**16
    disable_nagle_algorithm = True

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(request)
        script = parse(body["model"])
        time.sleep(script.get("delay", 0))
        message = {"role": "assistant", **message_for(script, request)}
        reason = "tool_calls" if "tool_calls" in message else "stop"
        tokens = len(request) // 4
        usage = {"prompt_tokens": tokens, "completion_tokens": 1, "total_tokens": tokens + 1}

        def document(kind, *choices, **fields):
            head = {"id": "c", "object": kind, "created": 1, "model": body["model"]}
            choices = [{"index": 0, "finish_reason": None, **choice} for choice in choices]
            return json.dumps({**head, "choices": choices, **fields}).encode()

        self.send_response(200)
        if not body.get("stream"):
            choice = {"message": message, "finish_reason": reason}
            data = document("chat.completion", choice, usage=usage)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", len(data))
            self.end_headers()
            self.wfile.write(data)
            return
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        chunk = "chat.completion.chunk"
        events = [document(chunk, {"delta": delta}) for delta in deltas_of(message)]
        events += [document(chunk, {"delta": {}, "finish_reason": reason})]
        for event in (*events, document(chunk, usage=usage), b"[DONE]"):
            self.wfile.write(b"%x\r\ndata: %b\n\n\r\n" % (len(event) + 8, event))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 2048
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
