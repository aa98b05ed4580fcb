"""Usage: redis_load.py PORT healthy|leak. Overwrites 5,000 fixed keys. The leak is 250 new ones a second."""

import itertools
import socket
import sys
import time

connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
answers = connection.makefile("rb")
for number in itertools.count():
    key = number if sys.argv[2] == "leak" and number % 4 == 0 else number % 5000
    connection.sendall(b"SET user:%d %s\r\n" % (key, b"v" * 600))
    answers.readline()
    if number > 5000 and number % 10 == 0:
        time.sleep(0.01)
