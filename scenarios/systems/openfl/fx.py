"""Usage: fx.py WORKSPACE ARGUMENTS... OpenFL's `fx` command, with two values changed that no plan can set."""

import os
import sys

from openfl.component import Aggregator
from openfl.interface.cli import entry
from openfl.transport import AggregatorGRPCServer

serve = AggregatorGRPCServer.serve


def serve_on_loopback(server):
    server.uri = server.uri.replace("[::]", "127.0.0.1")
    serve(server)


AggregatorGRPCServer.serve = serve_on_loopback
Aggregator._get_sleep_time = staticmethod(lambda: 1)  # an idle collaborator asks again after 1 s, not 10

os.chdir(sys.argv.pop(1))
entry()
