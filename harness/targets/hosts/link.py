"""The harness's end of the one ssh connection that a workload has to a host."""

import itertools
import json
import os
import queue
import shlex
import subprocess
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from harness.meter.live.blocks import Block
from harness.meter.live.figures import Lack, NoFigure
from harness.meter.live.tree import Figures, from_json
from harness.model.record import Machine
from harness.sampler.relayed_meter import RelayedMeter
from harness.targets.endings import Broken
from harness.targets.hosts import bundle, wire
from harness.targets.hosts.command import RemoteCommand
from harness.targets.hosts.loader import GREETING
from harness.targets.hosts.wire import Message
from harness.targets.supervised import Launch
from harness.targets.waiting import TORN_DOWN_AFTER_SIGNAL_S, Wait, Waiter, in_seconds
from harness.text.printing import printable
from harness.text.units import format_duration, format_size

# A RemoteCommand in the user's config would take the place of ours. All else in it holds, host keys too.
# It uses a shared connection that is there, but offers none: other sessions would end when we hang up.
_SSH = "ssh -T -o BatchMode=yes -o RemoteCommand=none -o ControlMaster=no -o ServerAliveInterval=10"
_LOGIN_S = 60.0
_COLLECTING_S, _HANGING_UP_S = 300.0, 5.0


class Link:
    def __init__(self, host: str, scratch: str, artifacts: Path, waiter: Waiter) -> None:
        """`scratch` is to be made on the host, and `artifacts` gets those that are left there."""
        self.host = host
        self.values = {"workdir": f"{scratch}/work", "artifacts": f"{scratch}/artifacts"}
        self.machine: Machine | None = None
        self.loss: str | None = None  # why the link is gone
        self._scratch, self._artifacts, self._waiter = scratch, artifacts, waiter
        self._ssh: subprocess.Popen[bytes] | None = None
        self._outgoing: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._listeners: dict[int, Callable[[Message], None]] = {}
        self._numbers = itertools.count()
        self._is_greeted = threading.Event()
        self._is_listening = threading.Event()
        self._collected: Message | None = None
        self._problem: str | None = None
        self._said_at_login = 0  # bytes of banners and warnings, which do not say why a link ended

    def open(self, folder: Path, workdir: Path, wait: Wait) -> None:
        """The host gets a copy of `workdir`. Raises Broken."""
        if self._ssh:
            return
        if (size := wire.folder_bytes(workdir)) > wire.MOST_FOLDER_BYTES:
            raise Broken(
                f"The scratch folder holds {format_size(size)}, and at most {format_size(wire.MOST_FOLDER_BYTES)} "
                f"is copied to {self.host}. Keep large files elsewhere."
            )
        self.send({"scratch": self._scratch, "folder": str(folder)})
        for piece in wire.pack(workdir):
            self.send({"file": piece})
        self.send({"describe": True})
        self._connect()
        wait(lambda: self.machine or self.loss, float("inf"))
        if self.loss:
            raise Broken(
                f"Could not start on {self.host}: {self.loss}. "
                f"Check that `ssh {self.host} python3 -V` prints 3.10 or later without asking anything."
            )

    def _connect(self) -> None:
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._ssh = subprocess.Popen(
                [*shlex.split(os.environ.get("HARNESS_SSH", "").strip() or _SSH), self.host, bundle.REMOTE_COMMAND],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._complaints,
                env={**os.environ, "SSH_ASKPASS_REQUIRE": "never"},
                start_new_session=True,  # with no terminal, nothing can wait at a prompt
            )
        except (OSError, ValueError) as error:
            raise Broken(f"Could not run ssh for {self.host} ({error}). Install it, or check HARNESS_SSH.") from None
        for work in (self._write, self._read):
            threading.Thread(target=work, args=[self._ssh], name="link", daemon=True).start()

    def send(self, message: Message) -> None:
        self._outgoing.put(message)

    def listen(self, listener: Callable[[Message], None]) -> int:
        """Returns the id for the orders whose answers it is to get."""
        self._listeners[number := next(self._numbers)] = listener
        if self.loss:
            listener({"loss": self.loss})
        return number

    def release(self, number: int) -> None:
        self._listeners.pop(number, None)
        self.send({"id": number, "release": True})

    def start(
        self,
        launch: Launch,
        wake: Callable[[], None],
        on_output: Callable[[bytes], None],
        measure: Message | None = None,
        on_meter: Callable[[RelayedMeter], None] | None = None,
    ) -> RemoteCommand:
        command = RemoteCommand(self, wake, on_output, on_meter)
        order = {"argv": launch.argv, "cwd": str(launch.cwd), "env": dict(launch.env), "output": launch.output}
        self.send({"id": command.number, "measure": measure, **order})
        return command

    def probe(self, kind: str, target: str, timeout_s: float) -> str | None:
        """As the host sees it. It blocks, and returns None when the server is ready."""
        answer = self._ask({"probe": kind, "target": target, "timeout_s": timeout_s})
        return answer.get("objection", answer.get("loss"))

    def read_heaps(self, name: str, pids: Collection[int]) -> tuple[Figures, float]:
        """Of the members of the process with this name, as `TreeReader.read` gives them. It blocks."""
        answer = self._ask({"heaps": list(pids), "name": name})
        return from_json(answer.get("figures", [])), answer.get("cpu_s", 0)

    def count_blocks(self, pid: int) -> Counter[Block] | NoFigure:
        """It blocks."""
        answer = self._ask({"blocks": pid})
        if "count" not in answer:
            return NoFigure(answer.get("why") or answer["loss"], Lack.UNKNOWN)
        return Counter({tuple(block): number for block, number in answer["count"]})

    def _ask(self, question: Message) -> Message:
        answers: queue.SimpleQueue[Message] = queue.SimpleQueue()
        number = self.listen(answers.put)
        self.send({"id": number, **question})
        answer = answers.get()
        self.release(number)
        return answer

    def close(self) -> list[str]:
        """Fetches the artifacts, and hangs up. Returns notes for the report."""
        if self._ssh is None:
            return []
        was_up = self.machine and not self.loss
        if was_up:
            self.send({"collect": True})
            self._await(lambda: self._collected or self.loss, _COLLECTING_S)
        self._outgoing.put(None)
        self._await(lambda: self.loss or not was_up, _HANGING_UP_S)
        self._ssh.kill()
        self._ssh.wait()
        problem = self._problem or (self._collected["problem"] if self._collected else "they did not arrive in time")
        return [f"The artifacts on {self.host} were not all fetched: {problem}."] if was_up and problem else []

    def _await(self, condition: Callable[[], object], seconds: float) -> None:
        self._waiter.wait(condition, in_seconds(seconds), after_signal_s=TORN_DOWN_AFTER_SIGNAL_S)

    def _write(self, ssh: subprocess.Popen[bytes]) -> None:
        assert ssh.stdin is not None
        with suppress(OSError), ssh.stdin as pipe:
            # Each part is read through a buffer, so the next must not come before it has been taken.
            for part, taken in ((bundle.loader(), self._is_greeted), (bundle.modules(), self._is_listening)):
                pipe.write(part)
                pipe.flush()
                taken.wait()
            while not self.loss:
                try:
                    message = self._outgoing.get(timeout=wire.HEARTBEAT_S)
                except queue.Empty:
                    message = {}
                if message is None:
                    return
                pipe.write(wire.encode(message))
                pipe.flush()

    def _read(self, ssh: subprocess.Popen[bytes]) -> None:
        assert ssh.stdout is not None
        patience_s, loss = [_LOGIN_S], "the harness could not read what it sent"
        try:
            for line in wire.lines(ssh.stdout.fileno(), patience_s):
                if self._is_greeted.is_set():
                    patience_s[0] = wire.SILENCE_S
                    self._is_listening.set()
                    self._take(json.loads(line))
                elif line == GREETING.encode():
                    self._said_at_login = os.fstat(self._complaints.fileno()).st_size
                    self._is_greeted.set()
            loss = self._last_words(ssh)
        except wire.Silence:
            loss = f"nothing came from it for {format_duration(patience_s[0])}"
        except ValueError:
            loss = "something else on it writes into the connection"
        finally:
            ssh.kill()
            ssh.stdout.close()
            self._complaints.close()
            self.loss = loss
            self._is_greeted.set()
            self._is_listening.set()
            for listener in list(self._listeners.values()):
                listener({"loss": loss})
            self._waiter.wake()

    def _last_words(self, ssh: subprocess.Popen[bytes]) -> str:
        with suppress(subprocess.TimeoutExpired):
            ssh.wait(1)
        self._complaints.seek(self._said_at_login)
        said = printable(self._complaints.read()[-2000:].decode("utf-8", "replace").replace("\r", ""))
        lines = [line for line in said.strip().splitlines() if not line.startswith("** ")]  # OpenSSH's advice
        return " ".join(lines[-2:]).rstrip(".") or "the connection was closed"

    def _take(self, message: Message) -> None:
        if listener := self._listeners.get(message.get("id", -1)):
            listener(message)
        elif "file" in message:
            try:
                wire.unpack(message["file"], self._artifacts)
            except OSError as error:
                self._problem = str(error)
        elif "machine" in message:
            self.machine = Machine(**message["machine"])
            self._waiter.wake()
        elif "collected" in message:
            self._collected = message
            self._waiter.wake()
