"""A small inference server: POST /infer takes float32 rows and answers with one model's output."""

import argparse
from collections import OrderedDict
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

FEATURES = 256
CACHED_REPLIES = 50
MOST_LEAKED_REQUESTS = 20_000  # of 16 KB each

Model = Callable[[np.ndarray], np.ndarray]
random = np.random.default_rng(0)


def weights(*shape: int) -> np.ndarray:
    return random.standard_normal(shape, dtype=np.float32) / 16


def linear() -> Model:
    matrix = weights(FEATURES, 10)
    return lambda rows: rows @ matrix


def mlp() -> Model:
    first, second = weights(FEATURES, 2048), weights(2048, 10)
    return lambda rows: np.maximum(rows @ first, 0) @ second


def attention() -> Model:
    query, key, value = (weights(FEATURES, FEATURES) for _ in range(3))

    def attend(rows: np.ndarray) -> np.ndarray:
        scores = (rows @ query) @ (rows @ key).T / 16
        shares = np.exp(scores - scores.max(axis=1, keepdims=True))
        return shares / shares.sum(axis=1, keepdims=True) @ (rows @ value)

    return attend


def embedding() -> Model:
    """Has a bounded cache, which grows at first and is no leak."""
    table = weights(20_000, 256)
    cache: OrderedDict[bytes, np.ndarray] = OrderedDict()

    def look_up(rows: np.ndarray) -> np.ndarray:
        ids = (np.abs(rows[:, :8]) * 10_000).astype(int) % len(table)
        reply = cache.setdefault(ids.tobytes(), table[ids])
        if len(cache) > CACHED_REPLIES:
            cache.popitem(last=False)
        return reply.sum(axis=1)

    return look_up


MODELS = {model.__name__: model for model in (linear, mlp, attention, embedding)}


def serve(model: Model, port: int, leak: bool) -> None:
    recent_requests: list[bytes] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            if not self.path.startswith("/infer/"):
                self.reply(b"ready")
                return
            # For a client that has no batch to send: one is made up from the number in the path.
            rows = np.random.default_rng(int(self.path.removeprefix("/infer/"))).normal(size=(16, FEATURES))
            self.infer(rows.astype(np.float32).tobytes())

        def do_POST(self) -> None:
            self.infer(self.rfile.read(int(self.headers["Content-Length"])))

        def infer(self, body: bytes) -> None:
            if leak and len(recent_requests) < MOST_LEAKED_REQUESTS:
                recent_requests.append(body)
            self.reply(model(np.frombuffer(body, np.float32).reshape(-1, FEATURES)).tobytes())

        def reply(self, body: bytes) -> None:
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, required=True)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--leak", action="store_true", help="keep each request, up to 330 MB")
    arguments = parser.parse_args()
    serve(MODELS[arguments.model](), arguments.port, arguments.leak)
