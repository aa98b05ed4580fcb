"""Real processes whose truth is known. Each waits at `step()` until the test has read its tree."""

import json
import os
import signal
import subprocess
import sys
from textwrap import dedent

import pytest

from harness.model.names import compile_pattern
from harness.model.units import MIB
from harness.sampler import proc_tree, procfs
from harness.sampler.memory_kinds import MemoryKinds
from harness.sampler.snapshots import Snapshots
from harness.sampler.survey import Survey
from harness.sampler.tree import member_name
from harness.sampler.trees import open_tree
from tests.support.cli import wait_for
from tests.support.tools import require

PRELUDE = """
import ctypes, mmap, os, signal, subprocess, sys, threading, time
MIB = 2**20
libc = ctypes.CDLL(None)
def step():
    os.write(1, b"\\n")
    os.read(0, 1)
def fork(work=lambda: None):
    done, tell = os.pipe()
    if (pid := os.fork()) == 0:
        kept = work()
        os.write(tell, b"x")
        time.sleep(80)
        os._exit(0)
    os.read(done, 1), os.close(done), os.close(tell)
    return pid
def write_to(block):
    block[::4096] = b"y" * (len(block) // 4096)
"""
SLACK = 20 * MIB  # the interpreters themselves


class Program:
    def __init__(self, argv, **options):
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        self.process.stdout.readline()
        self.tree = open_tree(self.process.pid, **options)
        self.now = 0

    def read(self):
        """Each reading is as if minutes later, so that no budget is in the way."""
        self.now += 600
        return self.tree.read(self.now)

    def settled(self):
        self.read()
        wait_for(lambda: not any(getattr(member, "is_newborn", False) for member in self.tree.members))
        return self.read()

    def advance(self):
        self.process.stdin.write(b"x")
        self.process.stdin.flush()
        self.process.stdout.readline()

    def next(self):
        self.advance()
        return self.settled()


@pytest.fixture
def program():
    started = []

    def start(code=None, argv=None, **options):
        started.append(Program(argv or [sys.executable, "-S", "-c", PRELUDE + dedent(code)], **options))
        return started[-1]

    yield start
    for each in started:
        each.tree.close()
        os.killpg(each.process.pid, signal.SIGKILL)
        each.process.communicate()


@pytest.fixture(params=["proc", "psutil"])
def either_sampler(request, monkeypatch):
    monkeypatch.setenv("HARNESS_SAMPLER", request.param)


def near(mib, slack=SLACK):
    return pytest.approx(mib * MIB + slack / 2, abs=slack / 2)


@pytest.mark.usefixtures("either_sampler")
def test_idle_forks_do_not_multiply_their_parent(program):
    reading = program("block = b'x' * (300 * MIB); [fork() for _ in range(8)]; step()").settled()
    assert reading.memory == near(300)
    assert reading.rss > 2700 * MIB
    assert reading.threads == 9


@pytest.mark.usefixtures("either_sampler")
def test_pages_that_a_fork_copies_are_growth_though_no_rss_moves(program):
    copying = program("""
        block = bytearray(b"x" * (60 * MIB))
        if os.fork():
            time.sleep(80)
        step(); write_to(block); step()
    """)
    before, after = copying.settled(), copying.next()
    assert after.memory - before.memory == pytest.approx(60 * MIB, abs=3 * MIB)
    assert after.rss == pytest.approx(before.rss, abs=3 * MIB)
    assert list(copying.tree.members)[1].own == near(60)


def test_the_very_next_sample_tells_an_allocation_from_a_mapped_file_and_a_release(program, tmp_path):
    (tmp_path / "data").write_bytes(bytes(20 * MIB))
    growing = program(f"""
        data = mmap.mmap(os.open({str(tmp_path / "data")!r}, os.O_RDONLY), 0, prot=mmap.PROT_READ)
        step(); block = b"x" * (20 * MIB)
        step(); data[::4096]
        step(); del block
        step()
    """)
    first, gains = growing.settled(), []
    for _ in range(3):
        growing.advance()
        reading = growing.tree.read(growing.now)
        gains += [(reading.memory - first.memory) / MIB, (reading.rss - first.rss) / MIB]
    assert gains == pytest.approx([20, 20, 20, 40, 0, 20], abs=2)


def test_a_siblings_exit_is_not_growth(program):
    family = program("""
        block = b"x" * (60 * MIB)
        first, second = fork(), fork()
        del block
        step()
        os.kill(first, 9), os.waitpid(first, 0)
        step()
    """)
    before, after = family.settled(), family.next()
    assert (before.memory, after.memory) == (near(60), near(60))
    assert [member.own < SLACK for member in family.tree.members] == [True, True]


def test_between_two_counts_a_new_fork_adds_only_what_it_allocates(program):
    family = program("block = b'x' * (100 * MIB); fork(); step(); fork(lambda: b'x' * (30 * MIB)); step()")
    family.settled()
    family.tree._pages._budget._paid_off_at = float("inf")
    assert family.next().memory == near(130)


def test_a_vfork_child_does_not_double_its_parent(program, tmp_path):
    (tmp_path / "v.c").write_text("""
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        int main(void) {
            memset(malloc(100 << 20), 1, 100 << 20);
            if (vfork() == 0) { write(1, "\\n", 1); sleep(80); _exit(0); }
        }
    """)
    subprocess.run([require("gcc"), "-O0", "-w", "-o", tmp_path / "v", tmp_path / "v.c"], check=True)
    family = program(argv=[tmp_path / "v"])
    wait_for(lambda: procfs.parse_stat(procfs.read(f"/proc/{family.process.pid}/stat")).state == b"D")
    assert family.settled().memory == near(100)


def test_shared_memory_counts_once_and_files_and_untouched_space_do_not_count(program, tmp_path):
    (tmp_path / "data").write_bytes(b"x" * (60 * MIB))
    mapping = program(f"""
        untouched = mmap.mmap(-1, 1024 * MIB, flags=mmap.MAP_PRIVATE)
        with open({str(tmp_path / "data")!r}, "rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        step()
        mapped[::4096], mapped.close()
        step()
        shared = mmap.mmap(-1, 80 * MIB)
        write_to(shared)
        step()
        for _ in range(3):
            fork(lambda: shared[::4096])
        step()
    """)
    assert mapping.settled().memory == near(0)
    assert mapping.next().peak == near(0), "a file that came and went between two samples is no spike"
    assert mapping.next().memory == near(80)
    assert mapping.next().memory == near(80)


def test_peak_sees_spikes_between_samples_and_never_sums_them(program):
    spiking = program("""
        step()
        fork(lambda: len(b"x" * (100 * MIB)))
        len(b"x" * (100 * MIB))
        step()
    """)
    spiking.settled()
    reading = spiking.next()
    assert (reading.memory, reading.peak) == (near(0), near(100))


def test_a_peak_from_before_we_attached_is_not_ours(program):
    assert program("len(b'x' * (100 * MIB)); step()").settled().peak == near(0)


@pytest.mark.parametrize("has_children_files", [True, False])
def test_children_of_any_thread_and_in_other_sessions_are_members(program, has_children_files):
    family = program("""
        def spawn():
            code = "import os, sys; os.setsid(); b = b'x' * 50 * 2**20; print(flush=True); sys.stdin.read()"
            child = subprocess.Popen([sys.executable, "-S", "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            child.stdout.readline()
            step()
        threading.Thread(target=spawn).start()
    """)
    assert isinstance(family.tree, proc_tree.ProcTree)
    family.tree._has_children_files = has_children_files
    assert family.settled().memory == near(50)


@pytest.mark.usefixtures("either_sampler")
def test_tree_false_leaves_the_children_out(program):
    assert program("fork(lambda: b'x' * (50 * MIB)); step()", descend=False).settled().memory == near(0)


@pytest.mark.usefixtures("either_sampler")
def test_zombies_and_odd_names_do_no_harm_and_an_exit_is_not_a_sample(program):
    odd = program(r"""
        libc.prctl(15, b"a) 1 (\n\xff,=")
        if (pid := os.fork()) == 0:
            os._exit(0)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        step()
    """)
    reading = odd.settled()
    assert (reading.threads, reading.fds, reading.memory) == (1, 3, near(0))
    odd.advance()
    os.waitid(os.P_PID, odd.process.pid, os.WEXITED | os.WNOWAIT)
    assert odd.read() is None


def test_a_process_goes_on_after_its_main_thread(program):
    headless = program("""
        def work():
            while b") Z " not in open(f"/proc/{os.getpid()}/stat", "rb").read():
                time.sleep(0.01)
            block = b"x" * (50 * MIB)
            step()
        threading.Thread(target=work).start()
        libc.pthread_exit(None)
    """)
    reading = headless.settled()
    assert (reading.memory, reading.threads, reading.fds) == (near(50), 1, 3)


def test_a_child_that_we_may_not_read_is_estimated_and_named(program):
    family = program("""
        if os.geteuid() == 0:
            os.setuid(65534), libc.prctl(4, 1)
        block = b"x" * (60 * MIB)
        fork(lambda: (libc.prctl(4, 0), b"x" * (40 * MIB)))
        step()
    """)
    if (reader := os.fork()) == 0:
        try:
            if os.geteuid() == 0:
                os.setuid(65534)
            is_right = family.settled().memory == near(100) and "may not read" in "".join(family.tree.notes)
        finally:
            os._exit(0 if locals().get("is_right") else 1)
    assert os.waitpid(reader, 0)[1] == 0


@pytest.mark.usefixtures("either_sampler")
def test_open_files_are_regular_files_that_match(program, tmp_path):
    holder = program(f"""
        kept = [open({str(tmp_path)!r} + name, "w") for name in ("/a.log", "/b.log", "/c.txt")]
        others = os.pipe(), open(os.devnull), os.open("/", os.O_RDONLY)
        os.close(2)
        step()
    """)
    holder.settled()
    patterns = [compile_pattern(pattern) for pattern in ("*", "*.log", "c.???", "nothing")]
    assert holder.tree.count_open_files(patterns) == [3, 2, 1, 0]


def test_an_idle_process_is_not_read_again(program, monkeypatch):
    idle = program("step()")
    wait_for(lambda: procfs.parse_stat(procfs.read(f"/proc/{idle.process.pid}/stat")).state == b"S")
    first = idle.settled()
    monkeypatch.setattr(os, "pread", None)
    assert idle.tree.read(idle.now + 0.1) is first


@pytest.mark.parametrize(
    ("kernel_name", "argv", "name"),
    [
        ("python3", ["/v/bin/python3", "-u", "/app/worker.py", "--token=secret"], "python3 worker.py"),
        ("python3", ["python3", "-c", "secret = 1"], "python3"),
        ("triton_python_b", ["/opt/triton_python_backend_stub", "model.py"], "triton_python_backend_stub"),
        ("node-MainThread", ["/usr/bin/node", "server.js"], "node server.js"),
        ('=cmd|"a",\n', [], "_cmd__a___"),
    ],
)
def test_a_member_is_named_after_its_program_and_never_its_arguments(kernel_name, argv, name):
    assert member_name(7, kernel_name, argv) == f"{name} (7)"


@pytest.fixture(params=["busy", "idle"])
def crowd(program, request):
    """A root with twelve forks, which goes on to the given steps."""

    def start(steps):
        started = program("forks = [fork() for _ in range(12)]\nstep(); step()\n" + dedent(steps))
        started.settled()
        started.advance()
        root = next(iter(started.tree.members))
        wait_for(lambda: started.read() and (request.param == "busy" or not root.is_put_off))
        assert root.is_put_off == (request.param == "busy")
        return started, started.tree.read(started.now)

    return start


def just_after_a_step(crowd):
    crowd.advance()
    crowd.now += 0.01
    return crowd.tree.read(crowd.now)


def test_in_a_crowd_memory_shows_at_once_and_descriptors_within_a_second(crowd):
    started, before = crowd("""
        files = [os.dup(0) for _ in range(3)]; step()
        block = b"x" * (30 * MIB); step()
        [os.close(file) for file in files]; step()
    """)
    just_after_a_step(started)
    grown = just_after_a_step(started)
    assert grown.memory - before.memory == pytest.approx(30 * MIB, abs=3 * MIB)
    assert grown.fds == before.fds + 3
    just_after_a_step(started)
    assert started.tree.read(started.now + 1).fds == before.fds


def test_in_a_crowd_a_child_shows_at_once_though_its_parent_keeps_its_size(crowd):
    started, _ = crowd("fork(); step()")
    just_after_a_step(started)
    assert len(started.tree.members) == 14


def test_in_a_crowd_the_end_of_a_member_or_of_the_root_shows_at_once(crowd):
    started, before = crowd("os.kill(forks[0], 9); os.wait(); step()")
    assert just_after_a_step(started).processes == before.processes - 1
    started.process.kill()
    started.process.wait()
    assert started.tree.read(started.now + 0.01) is None


@pytest.mark.parametrize(
    ("growth", "walks"),
    [
        ("kept = [b'x' * 20_000 for _ in range(2000)]", False),
        ("kept = [b'x' * MIB for _ in range(40)]", False),
        ("kept = [b'x' * size for size in (20_000, 200_000) * 200]", False),
        ("write_to(untouched)", True),
        ("kept = [b'x' * MIB for _ in range(40)]; del early", True),
        ("kept = [b'x' * MIB for _ in range(40)]; deep(400)", True),
    ],
    ids=["heap", "mappings", "both", "mapped before", "the heap shrinks", "the stack grows"],
)
def test_memory_by_kind_is_right_and_needs_no_walk_after_plain_growth(program, monkeypatch, growth, walks):
    grower = program(f"""
        untouched = mmap.mmap(-1, 40 * MIB, flags=mmap.MAP_PRIVATE)
        deep = lambda levels: levels and max(map(deep, [levels - 1]))
        early = [b'x' * 20_000 for _ in range(500)]
        step()
        {growth}
        step()
    """)
    grower.settled()
    (member,), kinds, read, paths = grower.tree.members, MemoryKinds(), procfs.read, []
    before = kinds.read(member, thorough=False)
    grower.next()
    monkeypatch.setattr(procfs, "read", lambda path: paths.append(path) or read(path))
    after = kinds.read(member, thorough=False)
    assert any(path.endswith("smaps") for path in paths) == walks
    assert sum(after.values()) - sum(before.values()) > 25 * MIB
    assert after == pytest.approx(kinds.read(member, thorough=True), abs=MIB)


def test_the_last_snapshot_walks_the_pages_though_nothing_changed_since_kinds_were_inferred(program):
    grower = program("step(); kept = b'x' * 40 * MIB; step()")
    snapshots = Snapshots(str)
    for reading in (grower.settled, grower.next):
        reading()
        assert snapshots.take(grower.tree.members, {}, grower.now)
    assert not snapshots.take(grower.tree.members, {}, grower.now + 600)
    (member,) = json.loads(snapshots.take(grower.tree.members, {}, grower.now + 601, last=True))["members"].values()
    assert member["kinds"]["anonymous mappings"] > 40 * MIB


@pytest.mark.parametrize(
    ("replace", "sizes"),
    [
        ("new = filled(size); os.dup2(new, old); os.close(new); step()", [2, 3, 4]),
        ("new = filled(size); os.close(old); old = new; step()", [2, 3, 4]),
        ("os.close(old); step(); old = filled(size); step()", [0, 2, 0, 3, 0, 4]),
    ],
    ids=["at its descriptor", "at another", "after a gap"],
)
def test_a_file_in_memory_that_is_replaced_between_surveys_is_followed_from_sample_to_sample(program, replace, sizes):
    keeper = program(f"""
        def filled(size):
            os.write(descriptor := os.memfd_create("snapshot"), bytes(size * MIB))
            return descriptor
        old = filled(1); step()
        for size in 2, 3, 4:
            {replace}
    """)
    keeper.settled()
    survey, seen = Survey(is_brief=False), []
    survey.renew(keeper.tree, keeper.now, keeper.now)
    for _ in sizes:
        keeper.next()
        seen.append(survey.files.unmapped_bytes(keeper.tree, keeper.now) / MIB if survey.files.are_followed else 0)
    survey.files.close()
    assert seen == sizes


def test_only_the_parent_of_a_new_process_is_asked_for_its_children(program, monkeypatch):
    pool = program("""
        def with_threads():
            threading.stack_size(1 << 16)
            [threading.Thread(target=time.sleep, args=[80]).start() for _ in range(300)]
            while True:
                time.sleep(0.001)
        if not os.fork():
            signal.alarm(80)
            with_threads()
        step()
        fork(); step()
    """)
    wait_for(lambda: pool.read().threads > 300)
    pool.read()
    asked, children = [], proc_tree._children
    monkeypatch.setattr(proc_tree, "_children", lambda pid, *rest: asked.append(pid) or children(pid, *rest))
    before = int(pool.tree._newest_pid)
    just_after_a_step(pool)
    _, busy, _ = pool.tree.members
    assert busy.pid not in asked or not 0 < int(pool.tree._newest_pid) - before < 300


def test_a_first_life_that_ends_as_it_is_surveyed_hides_no_later_ones_files(program):
    first = program("step()")
    first.settled()
    os.killpg(first.process.pid, signal.SIGKILL)
    wait_for(lambda: not any(procfs.read_or_empty(f"{member.folder}/mountinfo") for member in first.tree.members))
    survey = Survey(is_brief=True)
    survey.renew(first.tree, 0, 0)
    second = program("kept = os.open('/dev/shm', os.O_TMPFILE | os.O_RDWR); os.write(kept, bytes(9 * MIB)); step()")
    second.settled()
    survey.renew(second.tree, 1000, 1000)
    survey.files.close()
    assert 9 * MIB in survey.files.unmapped_sizes().values()
