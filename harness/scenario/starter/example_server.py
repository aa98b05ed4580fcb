"""Stands in for your server. With --leak it keeps each reply, up to 200 MB."""

import argparse
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

REPLY_BYTES = 50_000
MOST_KEPT = 4_000


class Handler(BaseHTTPRequestHandler):
    leak = False
    kept: list[bytes] = []  # noqa: RUF012

    def do_GET(self) -> None:
        reply = os.urandom(REPLY_BYTES)
        if self.leak and len(self.kept) < MOST_KEPT:
            self.kept.append(reply)
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--leak", action="store_true")
    arguments = parser.parse_args()
    Handler.leak = arguments.leak
    HTTPServer(("127.0.0.1", arguments.port), Handler).serve_forever()
