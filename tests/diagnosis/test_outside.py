"""Findings from snapshots, on real processes that leak one kind of thing each."""

import pytest

from harness.diagnosis.outside import findings_from_snapshots
from harness.diagnosis.patterns import fold_paths
from harness.model.verdict import CheckResult
from tests.support import cli
from tests.support.results import process

LEAKY_FAMILY = """
import ctypes, mmap, socket, threading
kept, libc = [], ctypes.CDLL(None)
inherited = bytearray(b"x") * 60_000_000 if sys.argv[1] == "copies" else None
listener = socket.create_server(("127.0.0.1", 0), backlog=500)
segment = libc.memfd_create(b"weights", 0)
os.ftruncate(segment, 60_000_000)
shared = mmap.mmap(segment, 60_000_000)
def wait():
    libc.prctl(15, b"poller-%d" % len(kept))
    time.sleep(80)
def leak(turn):
    span = slice(turn * 400_000, (turn + 1) * 400_000)
    match sys.argv[1]:
        case "heap":
            kept.extend(os.urandom(4000) for _ in range(100))
        case "mappings":
            kept.append(os.urandom(400_000))
        case "segment":
            shared[span] = bytes(400_000)
        case "copies":
            inherited[span] = bytes(400_000)
        case "sockets":
            kept.append(socket.create_connection(listener.getsockname()))
        case "deleted":
            kept.append(open(f"upload-{turn}.part", "w"))
            os.unlink(kept[-1].name)
        case "threads":
            kept.append(threading.Thread(target=wait, daemon=True).start())
if os.fork():
    sys.exit(os.wait()[1])
libc.prctl(15, b"worker")
# By the clock, and for several times as long as the start took, so that a busy machine gives the same curve.
with open(f"/proc/{os.getppid()}/stat") as stat:
    born = int(stat.read().rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
began = time.clock_gettime(time.CLOCK_BOOTTIME)
pause = max(0.06, 8 * (began - born + 1) / 100 if began - born > 0.3 else 0)
for turn in range(100):
    leak(turn)
    time.sleep(max(began + (turn + 1) * pause - time.clock_gettime(time.CLOCK_BOOTTIME), 0))
os._exit(0)
"""
EXPECTED = {
    "heap": ("memory", "heap of worker ("),
    "mappings": ("memory", "anonymous mappings of worker ("),
    "segment": ("memory", "shared segment /memfd:weights of worker ("),
    "copies": ("memory", "pages copied after a fork, in worker ("),
    "sockets": ("fds", "TCP sockets in ESTABLISHED, to 127.0.0.1:"),
    "deleted": ("fds", "/upload-*.part (deleted)"),
    "threads": ("threads", "poller-*"),
}


def test_the_first_finding_names_the_member_and_the_kind(tmp_path):
    clients = [{"name": kind, "command": cli.python(LEAKY_FAMILY, kind)} for kind in EXPECTED]
    done = cli.run(tmp_path, {"clients": clients})
    for kind, (resource, where) in EXPECTED.items():
        first = next(finding for finding in done.process(kind)["findings"] if finding["resource"] == resource)
        assert done.check(resource, "growth", kind)["status"] == "fail", kind
        assert where in first["where"]
        assert first["message"] in done.output
    assert done.check("memory", "growth", "heap")["member"].startswith("worker (")


def test_the_member_that_a_check_names_is_explained_though_it_started_late():
    def snapshot(second):
        members = {"1": {"name": "main (1)", "own": 0, "held": 0, "fds": {"pipes": 2}}}
        if second > 2:
            members["2"] = {"name": "worker (2)", "own": 0, "held": 0, "fds": {"pipes": 10 * second}}
        return {"time_s": second, "members": members}

    failed = CheckResult(resource="fds", rule="growth", status="fail", member="worker (2)", message="It grows.")
    findings = findings_from_snapshots(process(checks=[failed]), [snapshot(second) for second in range(1, 21)])
    assert findings[0].message == "170 more pipes, in worker (2)."


@pytest.mark.parametrize(
    ("paths", "pattern"),
    [
        (
            ["/r/a_01/events.out.tfevents.17.host", "/r/b_02/events.out.tfevents.18.host"],
            "*/events.out.tfevents.*.host",
        ),
        (["/tmp/tmpab_cdxyz", "/tmp/tmpq1w2e3r4"], "/tmp/tmp*"),
        (["/d/apple.json", "/d/pear.json"], "/d/*.json"),
        (["/a/lock", "/b/lock"], "*/lock"),
        (["/d/log2.txt"], "/d/log2.txt"),
        (["pipes"], "pipes"),
    ],
)
def test_similar_paths_fold_into_one_pattern(paths, pattern):
    assert fold_paths(dict.fromkeys(paths, 1)) == {pattern: len(paths)}
