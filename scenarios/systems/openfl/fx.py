"""Usage: fx.py WORKSPACE ARGUMENTS... OpenFL's `fx` command, with two values changed that no plan can set."""

import os
import sys
from contextlib import suppress

from openfl.component import Aggregator
from openfl.interface.cli import entry
from openfl.transport import AggregatorGRPCServer

serve = AggregatorGRPCServer.serve


def serve_on_one_address(server):
    server.uri = server.uri.replace("[::]", os.environ["AGGREGATOR_ADDRESS"])
    serve(server)


AggregatorGRPCServer.serve = serve_on_one_address
Aggregator._get_sleep_time = staticmethod(lambda: 1)  # an idle collaborator asks again after 1 s, not 10

os.chdir(sys.argv.pop(1))
with suppress(FileExistsError):  # so that OpenFL's own memory logs are kept with the run, from every host
    os.symlink(os.environ["HARNESS_ARTIFACTS"], "logs")
entry()
