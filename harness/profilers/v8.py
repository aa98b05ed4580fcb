"""Node: heap snapshots for the holder, and V8's sampling profiler for the line."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np

from harness.model.runtime import Runtime
from harness.profilers.holders import FEWEST_CENSUSES, largest_holders
from harness.profilers.node_files import node_frame
from harness.profilers.profile import Allocator, Capture, Holder, NoProfile, Profile, Readings
from harness.profilers.profiler import (
    NO_NODE,
    Case,
    Profiler,
    Window,
    ask_and_wait,
    read_points,
    stacks_over_time,
)
from harness.profilers.v8_holders import Declared, holders_in
from harness.runtimes.hook import Hook
from harness.runtimes.mailbox import Mailbox
from harness.text.units import MB, format_size

_MOST_PROCESSES = 4
# A snapshot pauses Node for about 0.1 s a MB, and takes up to twenty times the heap's memory meanwhile.
_LARGEST_HEAP_BYTES = 200 * MB
_LONGEST_PAUSE_S = 90


class V8(Profiler):
    name = "V8's profilers"
    slowdown = 5
    _moments = 17
    _why_no_snapshot = ""

    def __init__(self, case: Case, folder: Path) -> None:
        self._home = case.home
        self._mailbox = Mailbox(folder)
        self._mailbox.hook_node(Path(__file__).with_name("injected") / "v8.cjs")
        self._holders: dict[str, list[Holder]] = {}  # by thread
        self._has_bounds = True

    @staticmethod
    def fits(case: Case) -> bool:
        return case.leaks_memory_in(Runtime.NODE)

    @property
    def hook(self) -> Hook:
        return self._mailbox.hook

    def observe(self, window: Window) -> None:
        pids: list[int] = []
        for number in window.moments(self._moments):
            pids = self._followed(window, pids)
            snapshot = number % (self._moments // 2) == 0
            with window.holding_the_load() if snapshot else nullcontext():
                window.pauses += ask_and_wait(
                    self._mailbox,
                    pids,
                    _LONGEST_PAUSE_S,
                    snapshot=snapshot,
                    is_last=number == self._moments - 1,
                    **self._limits(window),
                )
        # Now, since a cache's bound has to be asked of the program.
        for thread in (path.stem for path in self._mailbox.answers_folder.glob("*.points")):
            if len(snapshots := self._snapshots(thread)) >= FEWEST_CENSUSES:
                self._holders[thread] = holders_in(snapshots, self._home, partial(self._bounds, pids, thread))

    def _followed(self, window: Window, so_far: list[int]) -> list[int]:
        return window.followed(Runtime.NODE, so_far, _MOST_PROCESSES)

    def _limits(self, window: Window) -> dict[str, float]:
        return {"largest": _LARGEST_HEAP_BYTES}

    def _snapshots(self, thread: str) -> list[Path]:
        paths = self._mailbox.answers_folder.glob(f"{thread}.*.heapsnapshot")
        return sorted(paths, key=lambda path: int(path.suffixes[0][1:]))

    def _bounds(self, pids: Sequence[int], thread: str, ids: list[int]) -> dict[int, Declared]:
        ask_and_wait(self._mailbox, pids, _LONGEST_PAUSE_S, bounds=ids)
        told = next((each.get("bounds") for each in self._mailbox.answers() if each["link"] == thread), None)
        self._has_bounds &= told is not None
        return {identity: tuple(bound) for identity, bound in zip(ids, told or (), strict=False) if bound}

    def collect(self) -> Capture:
        folder = self._mailbox.answers_folder
        profiles = {path.stem: profile for path in folder.glob("*.points") if (profile := self._load(path))}
        if not profiles:
            declined = next((each["declined"] for each in self._mailbox.answers() if "declined" in each), None)
            raise NoProfile(f"Node could not be profiled: {declined}." if declined else NO_NODE)
        holders: list[Holder] | None = None
        fewest = FEWEST_CENSUSES
        for thread in profiles:
            if len(snapshots := self._snapshots(thread)) >= 2:
                found = self._holders.get(thread)
                found = holders_in(snapshots, self._home, partial(self._bounds, [], thread)) if found is None else found
                holders, fewest = [*(holders or ()), *found], min(fewest, len(snapshots))
        remarks = []
        if sizes := [int(path.read_text() or 0) for path in folder.glob("*.declined")]:
            why = self._why_no_snapshot or f"snapshots end at {format_size(_LARGEST_HEAP_BYTES)}"
            remarks.append(f"No holder was looked for in a heap of {format_size(max(sizes))}: {why}.")
        elif holders is None:
            remarks.append("It ended before the heap snapshots that it takes to find a holder.")
        elif holders and fewest < FEWEST_CENSUSES:
            remarks.append("It ended after two heap snapshots, which cannot tell a leak from a cache that is filling.")
        holders = holders and largest_holders(holders)
        return Capture(list(profiles.values()), holders, remarks=remarks, has_bounds=self._has_bounds)

    def _load(self, path: Path) -> Profile | None:
        points = read_points(path)
        if len(points) < 2:
            return None
        held = [Counter[tuple[tuple[str, str, int], ...]]() for _ in points]
        for amounts, point in zip(held, points, strict=True):
            for frames, size in point["stacks"]:
                amounts[tuple(map(tuple, frames))] += size
        times, live = np.array([(point["time"], point["live"]) for point in points], dtype=float).T
        stacks = stacks_over_time(
            held, lambda frames: [node_frame(self._home, url, name, line) for name, url, line in frames if url]
        )
        return Profile(times, stacks, False, live=Readings(times, live), allocator=Allocator.COLLECTOR)
