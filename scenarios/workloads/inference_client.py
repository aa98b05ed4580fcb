"""Sends about a hundred batches a second to the inference server on PORT, until it is stopped."""

import random
import sys
import time
from array import array
from http.client import HTTPConnection

ROWS, FEATURES = 16, 256

if __name__ == "__main__":
    connection = HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=30)
    batch = array("f", (random.gauss() for _ in range(ROWS * FEATURES)))
    while True:
        batch[0] = random.gauss()
        connection.request("POST", "/infer", batch.tobytes())
        reply = connection.getresponse()
        if not reply.read() or reply.status != 200:
            sys.exit(f"bad reply: HTTP {reply.status}")
        time.sleep(0.01)
