"""Stands in for your load generator: it fetches one URL about fifty times a second until it is stopped."""

import sys
import time
from urllib.request import ProxyHandler, build_opener

if __name__ == "__main__":
    opener = build_opener(ProxyHandler({}))
    while True:
        with opener.open(sys.argv[1], timeout=30) as reply:
            reply.read()
        time.sleep(0.02)
