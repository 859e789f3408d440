"""An embeddings server on a loopback port. Texts are near if they hold words of one topic."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Embeddings(ThreadingHTTPServer):
    """`topics` has a string of words for each dimension. `refuse(texts)` may give a status."""

    def __init__(self, *topics):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.topics = topics
        self.texts, self.keys = [], []
        self.refuse = lambda texts: None
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def vector(self, text):
        words = re.findall(r"\w+", text.lower())
        counts = [sum(word in topic.split() for word in words) for topic in self.topics]
        return [*counts, 0.2, len(text) % 7 / 20]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.server.keys.append(self.headers["Authorization"])
        status = self.server.refuse(texts) if self.path == "/v1/embeddings" else 404
        if status:
            body = {"error": {"message": "refused by the test"}}
        else:
            self.server.texts += texts
            data = [{"index": n, "embedding": self.server.vector(t)} for n, t in enumerate(texts)]
            body = {"data": data[::-1]}
        self.send_response(status or 200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
