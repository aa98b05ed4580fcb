"""A server with a 100 MB model, a 20 MB cache and a small leak, and a thread that sends it requests.

Usage: python workload.py SECONDS
"""

import sys
import threading
import time
from functools import lru_cache
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

MODEL = bytes(range(250)) * 400_000
AUDIT = []


@lru_cache(maxsize=500)
def predict(number):
    return MODEL[number : number + 40_000]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = predict(int(self.path[1:]))
        AUDIT.append(f"{self.path} {self.headers}" * 30)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer[:100])

    def log_message(self, *arguments):
        pass


def main(seconds):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    end, number = time.monotonic() + seconds, 0
    while time.monotonic() < end:
        number += 1
        connection = HTTPConnection(*server.server_address)
        connection.request("GET", f"/{number}")
        connection.getresponse().read()
        connection.close()
        time.sleep(0.004)


if __name__ == "__main__":
    main(float(sys.argv[1]))
