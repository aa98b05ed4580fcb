"""Runs on a host, with Python 3.10's standard library alone. It starts and measures the commands of one workload.

Its main thread never writes, so that a link which takes no more cannot keep it from ending what it started.
"""

import json
import os
import pwd
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from harness.meter.live.reader import NoFigure, count_blocks
from harness.meter.live.tree import TreeReader, as_json
from harness.meter.machine import machine_facts
from harness.meter.proc_tree import ProcTree
from harness.meter.tree_meter import Metering, TreeMeter
from harness.targets.endings import OomCounter
from harness.targets.hosts import wire
from harness.targets.hosts.relay import Relay
from harness.targets.hosts.wire import Message
from harness.targets.probes import QUESTIONS, Attempt
from harness.targets.scratch import on_a_disk
from harness.targets.supervised import Launch, Supervised

_LAST_WAIT_S = 3.0
_writing = threading.Lock()
_meterings: dict[str, Metering] = {}  # by server or client
_readers: dict[str, TreeReader] = {}  # likewise


def _send(message: Message) -> None:
    with _writing, suppress(OSError):
        sys.stdout.buffer.write(wire.encode(message))
        sys.stdout.buffer.flush()


def _in_thread(work: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


class _Job(Supervised):
    def __init__(self, order: Message, folder: Path) -> None:
        self._order = order
        self._relay: Relay | None = None
        self._oom = OomCounter()
        launch = Launch(order["argv"], folder / order["cwd"], {**os.environ, **order["env"]}, order["output"])
        super().__init__(launch, self._tell_state, self._tell_output, self._measure if order["measure"] else None)

    def _tell(self, message: Message) -> None:
        _send({"id": self._order["id"], **message})

    def _measure(self, pid: int, supervisor: int) -> None:
        how = self._order["measure"]
        with suppress(ProcessLookupError):
            if how["name"] not in _meterings:
                _meterings[how["name"]] = Metering(how["open_files"])
            meter = TreeMeter(ProcTree(pid, supervisor, how["descend"]), _meterings[how["name"]])
            self._relay = Relay(meter, how["gap_s"], self._tell)
            _in_thread(self._relay.run)

    def _tell_output(self, data: bytes) -> None:
        if self._relay and self._launch.output == "terminal":  # it may hold the marker that ends a round
            self._relay.report(unless_recent=True)
        self._tell({"output": wire.to_text(data)})

    def _tell_state(self) -> None:
        if self.has_ended:
            peak = self._relay.end(self.usage) if self._relay else None
            state = {"exit_code": self.exit_code, "asked": self.was_asked_to_stop, "is_empty": self.is_empty}
            self._tell({"ending": self.ending + self._oom.explain(self.exit_code), "peak": peak, **state})

    def _remember_root(self, pid: int) -> None:
        """Without psutil, nothing could tell it from a later process with its id."""


class _Agent:
    def __init__(self) -> None:
        self.jobs: dict[int, _Job] = {}
        self._scratch: Path | None = None
        self._folder = Path(pwd.getpwuid(os.getuid()).pw_dir)

    def obey(self, order: Message) -> None:
        if "scratch" in order:
            self._scratch = Path(order["scratch"])
            if (disk := on_a_disk(str(self._scratch.parent))) == str(self._scratch.parent):
                self._scratch.mkdir(0o700)
            else:
                self._scratch.symlink_to(tempfile.mkdtemp(prefix="harness-", dir=disk))
            for name in ("work", "artifacts"):
                (self._scratch / name).mkdir()
            self._folder = Path(order["folder"]) if os.access(order["folder"], os.X_OK) else self._folder
        elif "file" in order and self._scratch:
            wire.unpack(order["file"], self._scratch / "work")
        elif "describe" in order:
            _in_thread(_send, {"machine": machine_facts()})
        elif "argv" in order:
            self.jobs[order["id"]] = _Job(order, self._folder)
        elif "signal" in order and order["id"] in self.jobs:
            self.jobs[order["id"]].signal(order["signal"], order["to"])
        elif "release" in order and order["id"] in self.jobs:
            _in_thread(self.jobs.pop(order["id"]).close)
        elif "probe" in order:
            _in_thread(_probe, order)
        elif "heaps" in order:
            _in_thread(_read_heaps, order)
        elif "blocks" in order:
            _in_thread(_count_blocks, order)
        elif "collect" in order and self._scratch:
            _in_thread(_send_artifacts, self._scratch / "artifacts")

    def clean_up(self) -> None:
        for job in self.jobs.values():
            job.abandon()
        deadline = time.monotonic() + _LAST_WAIT_S
        while any(job.has_supervisor for job in self.jobs.values()) and time.monotonic() < deadline:
            time.sleep(0.02)
        if self._scratch:
            shutil.rmtree(self._scratch.resolve(), ignore_errors=True)
            with suppress(OSError):
                self._scratch.unlink()


def _probe(order: Message) -> None:
    ended = threading.Event()
    attempt = Attempt(QUESTIONS[order["probe"]], order["target"], order["timeout_s"], ended.set)
    ended.wait()
    _send({"id": order["id"], "objection": attempt.objection})


def _read_heaps(order: Message) -> None:
    figures, cpu_s = _readers.setdefault(order["name"], TreeReader()).read(order["heaps"])
    _send({"id": order["id"], "figures": as_json(figures), "cpu_s": cpu_s})


def _count_blocks(order: Message) -> None:
    count = count_blocks(order["blocks"])
    _send({"id": order["id"], **({"why": count.why} if isinstance(count, NoFigure) else {"count": [*count.items()]})})


def _send_artifacts(folder: Path) -> None:
    problem = None
    try:
        if wire.folder_bytes(folder) > wire.MOST_FOLDER_BYTES:
            problem = f"they are over the limit of {wire.MOST_FOLDER_BYTES // 10**6} MB"
        for piece in () if problem else wire.pack(folder):
            _send({"file": piece})
    except OSError as error:
        problem = str(error)
    _send({"collected": True, "problem": problem})


def _beat() -> None:
    while True:
        _send({})
        time.sleep(wire.HEARTBEAT_S)


def _give_up(failure: threading.ExceptHookArgs) -> None:
    """A meter that died quietly would leave a run that measured nothing."""
    traceback.print_exception(failure.exc_value)
    os.kill(os.getpid(), signal.SIGTERM)


def serve(supervisor_source: str) -> None:
    _Job.supervisor_arguments = ("-c", supervisor_source)
    threading.excepthook = _give_up
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    agent = _Agent()
    _in_thread(_beat)
    try:
        for line in wire.lines(sys.stdin.fileno(), [wire.SILENCE_S]):
            agent.obey(json.loads(line))
    except OSError as error:
        print(error, file=sys.stderr)
    except (wire.Silence, SystemExit):
        pass
    except Exception:
        traceback.print_exc()
    finally:
        agent.clean_up()
        os._exit(0)  # a thread may be stuck in a write
