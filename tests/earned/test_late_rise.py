"""A rise in the last moments of a duration is given time to show what it is."""

import pytest

from tests.support import cli

# A child starts in the last second of the duration. It soon ends, or never stops taking more.
LATE_JOB = """
open("ready", "w").close()
while not os.path.exists("begun"):
    time.sleep(0.01)
time.sleep(11.5)
if os.fork():
    os.wait()
    time.sleep(60)
kept = []
for turn in range(400):
    kept.append(os.urandom(1_000_000))
    if turn == 30 and sys.argv[1] == "job":
        break
    time.sleep(0.04)
os._exit(0)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "is_a_pass"), [("job", True), ("leak", False)])
def test_a_job_that_the_end_would_cut_passes_and_a_leak_that_starts_then_does_not(tmp_path, kind, is_a_pass):
    server = {"name": "s", "command": cli.python(LATE_JOB, kind), "ready": {"command": "test -e ready"}}
    workload = {"duration": "12s", "servers": [server | {"prepare": ["touch begun"]}]}
    run = cli.run(tmp_path, workload, interval="0.05s")
    assert (run.code == 0) == is_a_pass and max(run.column("time_s")) > 15, run.output
