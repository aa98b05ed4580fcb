"""shop.py PORT: a server that notes what it is sent in requests.jsonl. POST /orders keeps 20 KB, up to 200 MB."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

orders = []
seen = open(os.path.join(os.environ["HARNESS_ARTIFACTS"], "requests.jsonl"), "a", buffering=1)  # noqa: SIM115


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    count = 0

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        status, text = 200, "fine"
        if self.path == "/metrics":
            text = (
                f"# TYPE served counter\nserved_total {Handler.count % 150}\nlevel_bytes 1e6\n"
                f'sessions{{kind="user"}} {len(orders)}\nsessions{{kind="admin"}} 1\n'
            )
        else:
            Handler.count += 1
            note = {"method": self.command, "path": self.path, "headers": dict(self.headers), "body": body}
            seen.write(json.dumps(note | {"port": self.client_address[1]}) + "\n")
        if self.path == "/orders" and len(orders) < 10_000:
            orders.append(b"x" * 20_000)
        elif self.path == "/missing" or (self.path == "/flaky" and Handler.count % 5 == 0):
            status, text = 404, "no such thing"
        elif self.path == "/slow":
            time.sleep(0.2)
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
