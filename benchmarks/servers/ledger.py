"""A small threaded server that keeps nothing, and starts a thread for each connection. Usage: ledger.py PORT"""

import sys
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = zlib.compress("".join(f"line {number}" for number in range(200)).encode())  # it lets go of the GIL
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
