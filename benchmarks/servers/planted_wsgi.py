"""A WSGI app that keeps KEPT bytes of each request, with their overhead, up to 300 MB."""

import os

KEPT = int(os.environ["KEPT"])
kept = []


def application(environ, start_response):
    # A bytes object has 33 bytes of its own, its block is rounded up by about 8, and the list has 8 for it.
    if KEPT and len(kept) * KEPT < 300e6:
        kept.append(os.urandom(KEPT - 49))
    body = f"item {environ['PATH_INFO']}".encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
