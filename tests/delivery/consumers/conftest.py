import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.delivery.consumers.leasing import Gate
from tests.delivery.consumers.scene import Scene


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body)
        self.server.requests.append(request)
        answer = self.server.answer(request)
        status, reply, headers = answer if isinstance(answer, tuple) else (200, answer, {})
        reply = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(reply)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    do_PUT = do_POST

    def log_message(self, *_):
        pass


class Endpoint(ThreadingHTTPServer):
    """`answer(request)` gives a JSON value or bytes, or a tuple of status, body and headers."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answer = lambda request: None

    @property
    def batches(self):
        """The bodies in each event that a trigger sent."""
        return [[record["body"] for record in each.json["Records"]] for each in self.requests]


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def scene(broker, endpoint):
    """A broker with a frozen clock, and a function `work` that is the endpoint."""
    scene = Scene(broker)
    scene.function("work", url=endpoint.url)
    return scene


@pytest.fixture
def gate(endpoint):
    gate = Gate(endpoint)
    yield gate
    gate.open()
