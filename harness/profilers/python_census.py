"""Who keeps a Python's memory: censuses of its objects, each taken in a forked copy."""

import ast
import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from harness.model.runtime import Runtime
from harness.profilers.holders import FEWEST_CENSUSES, NATIVE, PathRow, find_holders, largest_holders
from harness.profilers.profile import Capture, Extension, Frame, Holder, Interpreter, NoProfile
from harness.profilers.profiler import NO_PYTHON, Case, Profiler, Window, ask_and_wait, await_condition, interpreter_of
from harness.runtimes.detect import runtime_of
from harness.runtimes.hook import Hook
from harness.runtimes.mailbox import Mailbox

_INJECTED = Path(__file__).with_name("injected")
_CENSUSES = 5
_MOST_PROCESSES = 6
_MOST_OBJECTS = 20_000_000
_LONGEST_S, _LOADING_S = 60, 8
_SLOWEST_IMPORT_S = 4.0  # a program may also do all of its work inside an import
_ENOUGH_CENSUSES, _STEADY_PACE = 4, 0.75  # for an answer that is clear


class PythonCensus(Profiler):
    name = "a census of its objects"
    slowdown = 2
    _longest_trace_s = 8

    def __init__(self, case: Case, folder: Path) -> None:
        self._mailbox = Mailbox(folder)
        self._mailbox.hook_python(_INJECTED / "census.py", _INJECTED / "object_graph.py", _INJECTED / "tensors.py")
        self._times: list[float] = []
        self._modules, self._imported_at = 0, 0.0
        self._question = {"most_objects": _MOST_OBJECTS, "longest_s": _LONGEST_S}

    @staticmethod
    def fits(case: Case) -> bool:
        return case.leaks_memory_in(Runtime.PYTHON)

    @property
    def hook(self) -> Hook:
        return self._mailbox.hook

    def is_still_starting(self, pids: Sequence[int]) -> bool:
        """Under a profiler, the rest of a large import would take all of the time."""
        largest = [pid for pid in pids if runtime_of(pid) is Runtime.PYTHON][:1]
        ask_and_wait(self._mailbox, largest, _SLOWEST_IMPORT_S, imports=True)
        answers = (each for each in self._mailbox.answers() if each["pid"] in largest)
        if (modules := sum(each.get("modules", self._modules) for each in answers)) != self._modules:
            self._modules, self._imported_at = modules, time.monotonic()
        return bool(modules) and time.monotonic() < self._imported_at + _SLOWEST_IMPORT_S

    def observe(self, window: Window) -> None:
        pids: list[int] = []
        for number in window.moments(_CENSUSES):
            if number >= FEWEST_CENSUSES and time.time() > window.began + window.expected_s:
                return
            pids = self._followed(window, pids)
            self._times.append(time.time())
            with window.disturbing():
                window.pauses += ask_and_wait(self._mailbox, pids, _LONGEST_S + 5, **self._question)
            if len(self._times) == 1:
                window.closed.wait(window.gap_s(_CENSUSES) - self._longest_trace_s)
                await_condition(lambda: not window.is_loading, _LOADING_S)  # tracing would slow that down
                if not window.is_abandoned():
                    ask_and_wait(self._mailbox, pids, _LONGEST_S, trace=True, **self._question)
            if len(self._times) == _ENOUGH_CENSUSES and self._is_clear(window):
                window.is_clear = True
                window.close()
                return

    def _followed(self, window: Window, so_far: list[int]) -> list[int]:
        return window.followed(Runtime.PYTHON, so_far, _MOST_PROCESSES)

    def _is_clear(self, window: Window) -> bool:
        with suppress(NoProfile):
            first = next(iter(self.collect().holders or ()), None)
            is_steady = first is not None and first.kept_pace >= _STEADY_PACE and first.classic != "cycles"
            return bool(
                first and is_steady and first.allocated and window.is_most_of_the_growth(first.size, self._times[-1])
            )
        return False

    def collect(self) -> Capture:
        files = defaultdict(list)
        for path in sorted(self._mailbox.answers_folder.glob("*.census"), key=lambda path: int(path.suffixes[0][1:])):
            files[path.name.partition(".")[0]].append(path)
        series = [paths for paths in files.values() if len(paths) >= FEWEST_CENSUSES]
        if not series:
            raise NoProfile(self._why_none(max(map(len, files.values()), default=0)))
        holders: list[Holder] = []
        span = self._times[0], self._times[-1]
        extensions: list[Extension] = []
        for paths in series:
            censuses = [json.loads(path.read_bytes()) for path in paths]
            python, at_exit = interpreter_of(censuses[-1]["python"]), censuses[-1]["at_exit"] - censuses[0]["at_exit"]
            for found in find_holders([[census_row(*cells) for cells in census["rows"]] for census in censuses]):
                if holder := _in_a_registry(_in_its_module(found, censuses[-1]["shared"]), at_exit):
                    allocated = (*(_with_functions(stack, python) for stack in holder.allocated[:1]), *holder.allocated)
                    holders.append(replace(holder, interpreter=python, allocated=allocated, span=span))
            extensions += [Extension(*each) for each in censuses[-1]["extensions"]]
        return Capture(holders=largest_holders(holders), extensions=extensions)

    def _why_none(self, taken: int) -> str:
        answers = self._mailbox.answers()
        if declined := next((answer["declined"] for answer in answers if "declined" in answer), None):
            return f"No census of its objects was taken, because {declined}."
        if failed := next(self._mailbox.answers_folder.glob("*.failed"), None):
            return f"A census of its objects failed with {os.readlink(failed)}, which is a fault in the harness."
        if not answers and not taken:
            return NO_PYTHON
        return (
            f"It takes {FEWEST_CENSUSES} censuses of its objects to find a holder, and {taken} could be taken "
            f"before it ended, in the {_LONGEST_S} s that each may last. Give the workload more rounds or more time."
        )


def census_row(
    parent: int, label: str, kind: str, objects: int, size: int, entries: int, file: str, address: int, facts: Any
) -> PathRow:
    traced = facts.pop("origins", ())
    origins = [(tuple(Frame("", path, line, None) for path, line in stack), size) for stack, size in traced]
    declared = Frame("", file, 0, None) if file else None
    return PathRow(parent, label, kind, objects, size, entries, declared, address, origins=origins, **facts)


def _in_a_registry(holder: Holder, at_exit: int) -> Holder | None:
    """Of what only C code refers to. Where that is no container, it is only what no holder was found for."""
    if holder.path == NATIVE:
        is_at_exit = at_exit >= max(holder.entries / 2, FEWEST_CENSUSES)
        holder = replace(holder, path="<atexit.register>", entries=at_exit) if is_at_exit else holder
    if registry := re.fullmatch(r"<(\w+\.\w+)>", holder.path):
        return replace(holder, path=registry[1], classic="registry")
    if holder.path == f"{NATIVE}[*]" and holder.type in ("list", "dict", "set"):
        return replace(holder, path="native code", classic="registry")
    return None if holder.path.startswith(NATIVE) else holder


def _in_its_module(holder: Holder, shared: Sequence[Sequence[Sequence[str]]]) -> Holder:
    """Of the modules that have one object among their globals, it is that whose source defines it."""
    for names in shared:
        if taken := next((name for name, _ in names if re.match(rf"{re.escape(name)}(?!\w)", holder.path)), None):
            for name, file in names:
                word = re.escape(name.rpartition(".")[2])
                definition = (
                    rf"^\s*((def|class) {word}\b|({word}|{word} *,.*|[\w, ]+, *{word}) *(:.*)?=(?! *[\w.]+ *(#|$)))"
                )
                with suppress(OSError):
                    if re.search(definition.encode(), Path(file).read_bytes(), re.MULTILINE):
                        declared = (*holder.declared[:-2], Frame("", file, 0, None))
                        return replace(holder, path=name + holder.path.removeprefix(taken), declared=declared)
    return holder


def _with_functions(stack: Sequence[Frame], python: Interpreter) -> tuple[Frame, ...]:
    """tracemalloc tells only files and lines."""

    @cache
    def functions(file: str) -> list[ast.FunctionDef | ast.AsyncFunctionDef] | None:
        with suppress(OSError, SyntaxError, ValueError, RecursionError):
            nodes = ast.walk(ast.parse((python.cwd / file).read_bytes()))
            return [node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
        return None

    def name(frame: Frame) -> str:
        around = [each for each in functions(frame.file) or () if each.lineno <= frame.line <= (each.end_lineno or 0)]
        return around[-1].name if around else "" if functions(frame.file) is None else "<module>"

    return tuple(frame._replace(function=name(frame)) for frame in stack)
