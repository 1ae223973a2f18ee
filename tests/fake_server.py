"""A stand-in for an OpenAI-compatible server, for tests and benchmarks."""

import json
import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def sums(count):
    """Questions that `solver` can answer and verify."""
    names = ["An" + "".join("bcdfghklmn"[int(digit)] for digit in str(i)) for i in range(count)]
    story = "{0} has {1} figs and gets 5. How many has {0} now?"
    return [
        {"id": f"q{i}", "question": story.format(name, i + 2), "gold": i + 7}
        for i, name in enumerate(names)
    ]


def solver(prompt, seed=0, temperature=0):
    """Adds and subtracts without fault, except that it spoils two samples in five."""
    numbers = [int(number) for number in re.findall(r"\d+", prompt)]
    if prompt.startswith("Rewrite"):
        return f"She has {numbers[-1]} now."
    if prompt.endswith("What is X?"):
        return f"The answer is {numbers[1] - numbers[0]}."
    slip = int(temperature > 0 and seed % 5 < 2)
    return f"Try {seed}. The answer is {sum(numbers[:2]) + slip}."


def completion(body, most=128):
    """What a well-behaved server returns: choice i has the seed plus i."""
    prompt, count = body["messages"][-1]["content"], min(body.get("n", 1), most)
    seed, temperature = body.get("seed", 0), body.get("temperature", 1)
    texts = [solver(prompt, seed + i, temperature) for i in range(count)]
    return {
        "choices": [{"message": {"content": text}, "finish_reason": "stop"} for text in texts],
        "usage": {"prompt_tokens": 50, "completion_tokens": 10 * count},
    }


def generated(bodies):
    """The choices that these requests ask a server to make."""
    return sum(body.get("n", 1) for body in bodies)


def saying(rewrite):
    """A server whose choices are updated with `rewrite(text)`."""

    def respond(body):
        reply = completion(body)
        for choice in reply["choices"]:
            choice.update(rewrite(choice["message"]["content"]))
        return reply

    return respond


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        if not (sent := self.rfile.read(int(self.headers["Content-Length"]))):
            raise ConnectionError("the request was cancelled after its headers")
        body = json.loads(sent)
        with server.lock:
            server.bodies.append(body)
            server.keys.append(self.headers["Authorization"])
            server.heads.append((self.path, self.headers))
            server.ports.append(self.client_address[1])
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        time.sleep(server.latency)
        answer = server.respond(body)
        with server.lock:
            server.busy -= 1
        if answer is None:
            self.close_connection = True
            return
        status, payload, *more = answer if isinstance(answer, tuple) else (200, answer)
        data = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if data[:1] == b"<" else "application/json")
        self.send_header("Content-Length", str(len(data)))
        for name, value in (more[0] if more else {"Retry-After-Ms": "1"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def handle(self):
        with suppress(ConnectionError):  # a client that was killed
            super().handle()

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


_ports = set()


def _on_a_new_port():
    """`ask` remembers what the server at an address accepts, so no port is used twice."""
    while (server := _Server(("127.0.0.1", 0), _Handler)).server_port in _ports:
        server.server_close()
    _ports.add(server.server_port)
    return server


@contextmanager
def serving(respond=completion, latency=0.0):
    """Serve on loopback. `respond(body)` returns a payload; or a status, a payload and perhaps
    headers; or None, to break the connection."""
    with _on_a_new_port() as server:
        server.respond, server.latency, server.lock = respond, latency, threading.Lock()
        server.bodies, server.keys, server.busy, server.most_busy = [], [], 0, 0
        server.heads = []  # each request's path and headers
        server.ports = []  # each request's own, which tells its connection
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
