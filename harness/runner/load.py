"""The harness's side of one of its own clients: it hands over the order, and adds up the tallies."""

import json
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from harness.load.order import DRAINED, TALLY_PREFIX, Counts, Manner, Tally
from harness.model.plan import ProcessPlan
from harness.model.record import RequestKind
from harness.model.work import SAFE_METHODS, HttpLoad, HttpRequest
from harness.runner.latencies import Latencies
from harness.runner.orders import order_for
from harness.runner.work import too_many_failed
from harness.targets.supervised import Launch
from harness.targets.workspace import Workspace
from harness.text.secrets import learnt
from harness.text.units import format_number, plural

_RATE_REACHED = 0.9
_SHORTEST_RATE_S = 1.0
_UNSEEN_N = 5 * 10**8  # a server or its database may remember those of the run that failed


class LoadCounter:
    """Through all of its rounds."""

    def __init__(self, plan: ProcessPlan, http: HttpLoad, workspace: Workspace) -> None:
        self.done = self.failed = self.connections = 0
        self._plan, self._http, self._workspace = plan, http, workspace
        self._kinds = [(request, Counts(), Latencies()) for request in http.requests]
        self._lock = threading.RLock()  # its output is read by another thread
        self.drained = threading.Event()
        self._elapsed_s = 0.0
        self._gave_up: str | None = None
        self._open_line = b""
        self.is_warm = self.is_idle = False
        self.steered: dict[int, Counts] = defaultdict(Counts)  # in the latest burst, by the index of the request

    @property
    def has_given_up(self) -> bool:
        return self._gave_up is not None

    @property
    def _each_kind(self) -> list[tuple[HttpRequest, Counts, Latencies]]:
        """Several requests of an order may be of one."""
        return list({id(kind): kind for kind in self._kinds}.values())

    def launch(self, launch: Launch) -> Launch:
        """Of its next run. Raises OSError."""
        loads, sent = [each.name for each in self._workspace.plan.clients if each.http], self.done + self.failed
        # In a file, because a header may hold a secret, and everyone can read a command line.
        path = Path(self._workspace.values["workdir"], f".load-{loads.index(self._plan.name)}.json")
        self.order = replace(
            order_for(self._http, self._workspace.values, launch.cwd),
            first_n=1 + loads.index(self._plan.name) + sent * len(loads) + _UNSEEN_N * bool(self._http.steered_keys),
            n_step=len(loads),
            sent_before=sent,
            secrets=learnt(),
            steered_by=str(path.with_suffix(".burst")) if self._http.steered_keys else None,
        )
        path.unlink(missing_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump(asdict(self.order), file)
        # Not with the workload's PYTHONPATH or folder, which are its program's.
        env = {name: value for name, value in launch.env.items() if not name.startswith(("PYTHON", "LD_PRELOAD"))}
        env |= {"PYTHONPATH": str(Path(__file__).parents[2]), "PYTHONUTF8": "1", "GRPC_VERBOSITY": "NONE"}
        return replace(launch, argv=[sys.executable, "-P", "-m", "harness.load", str(path)], env=env)

    def steer(self, turns: Sequence[tuple[int, Manner]]) -> None:
        """It is idle again once it has sent these. Raises OSError."""
        self.is_idle, self.steered = not turns, defaultdict(Counts)
        if turns and self.order.steered_by:
            (draft := Path(self.order.steered_by + ".new")).write_text(json.dumps(turns))
            draft.replace(self.order.steered_by)

    def label_of(self, index: int) -> str:
        return self._kinds[index][0].label

    def latency_of(self, index: int) -> float:
        with self._lock:
            return latency.median if (latency := self._kinds[index][2].whole()) else 0

    def take_output(self, data: bytes) -> bytes:
        """What is left of it for the log."""
        *lines, self._open_line = (self._open_line + data).split(b"\n")
        prefix, was_warm = TALLY_PREFIX.encode(), self.is_warm
        with self._lock:
            for line in (line for line in lines if line.startswith(prefix)):
                if line == DRAINED.encode():
                    self.drained.set()
                else:
                    self._add(Tally.of(json.loads(line.removeprefix(prefix))))
        if self.has_given_up or self.is_warm != was_warm:
            self._workspace.waiter.wake()
        return b"".join(line + b"\n" for line in lines if not line.startswith(prefix))

    def _add(self, tally: Tally) -> None:
        self._elapsed_s += tally.elapsed_s
        self.connections += tally.connections
        for index, more in tally.kinds.items():
            _, counts, latencies = self._kinds[index]
            counts.add(more)
            if self._http.steered_keys:
                self.steered[index].add(more)
            latencies.add(self._elapsed_s, more.latencies)
            self.done, self.failed = self.done + more.done, self.failed + more.failed
        self._gave_up = self._gave_up or tally.gave_up
        if tally.is_idle:
            self.is_warm = self.is_idle = True

    def finish(self) -> None:
        """Its last tally comes with its output."""

    def problem(self) -> str | None:
        with self._lock:
            whole = self._whole()
            if self._gave_up:
                return self._gave_up + commonest(whole)
            for request, counts, _ in self._kinds:
                if counts.failed and not counts.checked and whole.checked:
                    return f'did not test "{request.name}", which failed every time{commonest(counts)}'
            if excess := too_many_failed(whole.done, whole.failed, self._http.max_failed):
                return excess + commonest(whole)
            if not whole.checked:
                return f"did no work: no request succeeded{commonest(whole) or '. Run for longer'}"
            for request, counts, _ in self._kinds:
                if not counts.checked:
                    return f'did not test "{request.name}", which was never answered. Run for longer, or raise `count`'
                # Where a 2xx would do as well, the redirect is not what the request is for.
                if _is_always_redirected(request, counts) and any(str(each)[0] == "2" for each in request.statuses):
                    return f'did not test "{request.name}": {_redirected(request, counts)}'
        return None

    def requests(self) -> list[RequestKind]:
        with self._lock:
            return [
                RequestKind(
                    name=request.name,
                    client=self._plan.name,
                    done=counts.done,
                    failed=counts.failed,
                    hung_up=counts.hung_up,
                    statuses=dict(sorted(counts.statuses.items())),
                    latency_s=latencies.whole(),
                    latency_over_time=latencies.over_time(),
                )
                for request, counts, latencies in self._each_kind
            ]

    def notes(self) -> list[str]:
        notes, wanted, sent = [], self._http.rate, self.done + self.failed
        if wanted and self._elapsed_s >= _SHORTEST_RATE_S:
            reached = (sent + 1) / self._elapsed_s
            if reached < _RATE_REACHED * wanted:
                notes.append(
                    f"It reached only {format_number(reached)} of the {format_number(wanted)} requests a second that "
                    "were asked for. Raise `concurrency` if the server has room, or lower `rate`."
                )
        if self.problem():
            return notes
        with self._lock:
            for failure, _ in self._whole().failures.most_common(1):
                notes.append(f"{self.failed:,} of {sent:,} requests failed; most often, {failure}.")
            for request, counts, latencies in self._each_kind:
                if _is_always_redirected(request, counts):
                    notes.append(f"Only a redirect was tested: {_redirected(request, counts)}.")
                if drift := latencies.drift():
                    notes.append(f"The median latency of {request.label} drifted upward, {drift}.")
        return notes

    def _whole(self) -> Counts:
        whole = Counts()
        for _, counts, _ in self._each_kind:
            whole.add(counts)
        return whole


def commonest(counts: Counts) -> str:
    for failure, count in counts.failures.most_common(1):
        return f". The commonest failure ({plural(count, 'time')}): {failure}. {counts.remedies[failure]}"
    return ""


def _is_always_redirected(request: HttpRequest, counts: Counts) -> bool:
    """The answer to a form is a redirect as a rule."""
    last = (request.steps or [request])[-1]
    return bool(counts.led_to) and last.method in SAFE_METHODS and all(each[0] != "2" for each in counts.statuses)


def _redirected(request: HttpRequest, counts: Counts) -> str:
    return (
        f"every {request.label} was sent on, as to {counts.led_to}. If it needs a user, add `login:`; "
        "if the redirect is the very answer to test, write `expect: {location: PATH}`"
    )
