"""The JVM: heap dumps for the holder, histograms for the classes that grow, and the flight recorder for the line."""

import json
import os
import re
import struct
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from pathlib import Path

import numpy as np

from harness.model.runtime import Runtime
from harness.profilers.holders import FEWEST_CENSUSES, LEAST_BYTES, find_holders, keeps_rising, largest_holders
from harness.profilers.hprof import is_platform, simple_name, take_census
from harness.profilers.jvm_classes import ClassOwners
from harness.profilers.profile import Allocator, Capture, Frame, Holder, Keeping, NoProfile, Profile, Readings
from harness.profilers.profiler import Case, Profiler, Window, as_it_sees
from harness.runtimes.detect import program_of
from harness.runtimes.hook import Hook
from harness.runtimes.jvm import Instances, Jvm, NotYet, Refused, source_name
from harness.runtimes.mailbox import Mailbox
from harness.text.units import MB, format_size

_MOMENTS, _DUMP_EVERY = 9, 4
_MOST_PROCESSES = 2
_MOST_OBJECTS = 4_000_000
_MOST_CLASSES = 3
_ALONE_SHARE = 0.8
_INSIDE_A_CACHE = re.compile(r"\.(cache|localCache\.segments\[\*\])$")
_LATEST_SAMPLE = 0.5  # of the time: what is younger may be in a cache, or in use
# The recorder samples an allocation only when a thread takes a new buffer, so those are made small.
# The Serial collector would leave some garbage in place as arrays of int.
_OPTIONS = "-XX:+StartAttachListener -XX:TLABSize=4k -XX:-ResizeTLAB -XX:MarkSweepAlwaysCompactCount=1"
_SETTINGS = """<?xml version="1.0" encoding="UTF-8"?>
<configuration version="2.0"><event name="jdk.OldObjectSample">
<setting name="enabled">true</setting><setting name="stackTrace">true</setting><setting name="cutoff">0 ns</setting>
</event></configuration>
"""
# The `jfr` tool itself, which a JRE has without a launcher.
_PRINT = "-m jdk.jfr/jdk.jfr.internal.tool.Main print --json --stack-depth 48 --events jdk.OldObjectSample"


@dataclass
class _Followed:
    jvm: Jvm
    program: str
    stem: Path
    times: list[float] = field(default_factory=list)
    histograms: list[dict[str, Instances]] = field(default_factory=list)
    dumps: list[Path] = field(default_factory=list)

    @property
    def live(self) -> list[int]:
        return [sum(instances.size for instances in histogram.values()) for histogram in self.histograms]


class JvmHeap(Profiler):
    name = "the JVM's own tools"
    slowdown = 5
    _largest_bytes: float = 200 * MB
    _recording, _recording_name = "", f"harness-{os.getpid()}"

    def __init__(self, case: Case, folder: Path) -> None:
        self._folder = Mailbox(folder).answers_folder
        self._settings = folder / "old-objects.jfc"
        self._settings.write_text(_SETTINGS)
        self._followed: dict[int, _Followed] = {}
        self._owners = ClassOwners()
        self._is_in_container = case.plan.is_in_container  # its `jfr` is then no program of this machine
        self._remarks: dict[str, str] = {}

    @staticmethod
    def fits(case: Case) -> bool:
        return case.leaks_memory_in(Runtime.JVM)

    @property
    def hook(self) -> Hook:
        return Hook(self._folder, {"JAVA_TOOL_OPTIONS": _OPTIONS})

    def observe(self, window: Window) -> None:
        for number in window.moments(_MOMENTS):
            for pid in window.followed(Runtime.JVM, list(self._followed), _MOST_PROCESSES):
                try:
                    self._look(pid, number, window)
                except Refused as why:
                    self._remarks["refused"] = f"The JVM could not be looked into: {why}."
                except NotYet:
                    continue

    def _look(self, pid: int, number: int, window: Window) -> None:
        if pid not in self._followed:
            self._followed[pid] = _Followed(Jvm(pid), program_of(pid) or "java", self._folder / str(pid))
            settings = f'settings="{as_it_sees(self._settings)}" {self._recording}'
            self._followed[pid].jvm.command(
                f"JFR.start name={self._recording_name} disk=false {settings}", may_fail=True
            )
        followed, began = self._followed[pid], time.monotonic()
        followed.histograms.append(histogram := followed.jvm.histogram())
        window.pauses.append(time.monotonic() - began)
        followed.times.append(time.time())
        if number % _DUMP_EVERY:
            return
        self._owners.look_at(pid)
        if number:
            followed.stem.with_suffix(".jfr").unlink(missing_ok=True)
            file = f'filename="{as_it_sees(followed.stem)}.jfr"'
            followed.jvm.command(f"JFR.dump name={self._recording_name} {file}", may_fail=True)
        objects = sum(instances.objects for instances in histogram.values())
        if followed.live[-1] > self._largest_bytes or objects > _MOST_OBJECTS:
            self._remarks["large"] = (
                f"No holder was looked for among {objects:,} objects of {format_size(followed.live[-1])}: "
                f"heap dumps end at {_MOST_OBJECTS:,} objects or {format_size(self._largest_bytes)}."
            )
            return
        with window.holding_the_load():
            dump, began = followed.stem.with_suffix(f".{number}.hprof"), time.monotonic()
            followed.jvm.command(f'GC.heap_dump "{as_it_sees(dump)}"')
            window.pauses.append(time.monotonic() - began)
        followed.dumps += [dump] if dump.exists() else []

    def readers(self) -> Sequence[Sequence[str]]:
        return [
            ["/bin/sh", "-c", f'exec "$0" {_PRINT} "$1.jfr" > "$1.json"', each.program, str(each.stem)]
            for each in self._followed.values()
            if each.stem.with_suffix(".jfr").exists() and not self._is_in_container
        ]

    def collect(self) -> Capture:
        seen = [each for each in self._followed.values() if len(each.histograms) >= FEWEST_CENSUSES]
        if not seen:
            raise NoProfile(self._remarks.get("refused", "No JVM answered for long enough on its attach socket."))
        profiles, holders, classes = [], [], []
        for each in seen:
            times, live = np.array(each.times), np.array(each.live, dtype=float)
            samples, growing = self._old_samples(each), self._growing_classes(each)
            found = self._holders(each, {kind.path for kind in growing})
            for holder in found:
                # An array may be anyone's, unless hardly any other holder has gained.
                is_alone = holder.size >= _ALONE_SHARE * sum(other.size for other in found)
                own = [name for name in holder.contents if is_alone or self._is_its_own(name, holder, found, growing)]
                holders.append(replace(_as_a_cache(holder), allocated=_commonest(samples, own)))
            # The platform's own classes say less than any holder does.
            growing = [each for each in growing if each.size >= LEAST_BYTES and not (found and is_platform(each.path))]
            classes += [replace(holder, allocated=_commonest(samples, [holder.type])) for holder in growing]
            profiles.append(Profile(times, [], False, live=Readings(times, live), allocator=Allocator.COLLECTOR))
        return Capture(
            profiles, [*largest_holders(holders), *classes[:_MOST_CLASSES]], remarks=list(self._remarks.values())
        )

    @staticmethod
    def _is_its_own(name: str, holder: Holder, holders: Sequence[Holder], classes: Sequence[Holder]) -> bool:
        is_shared = any(name in other.contents for other in holders if other is not holder)
        return not is_shared and any(each.type == name and not is_platform(each.path) for each in classes)

    def _holders(self, followed: _Followed, growing: set[str]) -> list[Holder]:
        if len(followed.dumps) >= FEWEST_CENSUSES:
            try:
                return find_holders([take_census(path, cache(self._owners.frame), growing) for path in followed.dumps])
            except (KeyError, IndexError, ValueError, struct.error):
                self._remarks["unread"] = "Its heap dumps could not be read, so there are only the classes."
        elif "large" not in self._remarks:
            self._remarks["few"] = f"It ended before the {FEWEST_CENSUSES} heap dumps that it takes to find a holder."
        return []

    def _growing_classes(self, followed: _Followed) -> list[Holder]:
        """The user's own first, then those of libraries."""
        histograms = followed.histograms
        chosen = [histograms[index] for index in (0, len(histograms) // 2, -1)]
        found = []
        for name in histograms[-1]:
            objects, sizes = np.array([each.get(name, (0, 0)) for each in chosen], dtype=float).T
            size, entries, frame = sizes[-1] - sizes[0], int(objects[-1] - objects[0]), self._owners.frame(name)
            if keeps_rising(objects):
                found.append(
                    Holder(name, simple_name(name), size, entries, declared=(frame,), keeping=Keeping.INSTANCES)
                )

        def order(holder: Holder) -> tuple[bool, bool, float]:
            authorship = holder.declared[0].authorship
            assert authorship is not None
            return not authorship.is_users, not authorship.owner, -holder.size

        return sorted(found, key=order)

    def _old_samples(self, followed: _Followed) -> list[tuple[str, tuple[Frame, ...]]]:
        """The type and the stack of each sampled object that outlived the later collections."""
        samples = []
        latest = followed.times[0] + _LATEST_SAMPLE * (followed.times[-1] - followed.times[0])
        with suppress(OSError, ValueError, KeyError, TypeError):
            for event in json.loads(followed.stem.with_suffix(".json").read_bytes())["recording"]["events"]:
                values = event["values"]
                if values["stackTrace"] and datetime.fromisoformat(values["allocationTime"]).timestamp() <= latest:
                    calls = [(each["method"], each["lineNumber"]) for each in values["stackTrace"]["frames"]]
                    frames = (
                        self._owners.frame(_dotted(method["type"]), method["name"], line) for method, line in calls
                    )
                    samples.append((simple_name(_dotted(values["object"]["type"])), tuple(frames)))
        return samples


def _as_a_cache(holder: Holder) -> Holder:
    """Without the insides of Caffeine or Guava."""
    if not (holder.bound and (inside := _INSIDE_A_CACHE.search(holder.path))):
        return holder
    declared = holder.declared[inside[0].count(".") :]
    return replace(holder, path=holder.path[: inside.start()], type="Cache", declared=declared)


def _dotted(kind: dict[str, str]) -> str:
    return source_name(kind["name"].replace("/", "."))


def _commonest(samples: Sequence[tuple[str, tuple[Frame, ...]]], types: Sequence[str]) -> tuple[tuple[Frame, ...], ...]:
    """By the innermost line that is not the platform's."""
    by_line, counts = {}, Counter[Frame]()
    for kind, frames in samples:
        line = next((frame for frame in frames if frame.authorship and frame.authorship.owner), None)
        if line and kind in types:
            by_line[line] = frames
            # An array may be anyone's. What is of the holder's own class, or made by its constructor, is not.
            counts[line] += (
                len(samples)
                if not is_platform(types[0]) and types[0] in (kind, line.function.removesuffix(".<init>"))
                else 1
            )
    return tuple(by_line[line] for line, _ in counts.most_common(1))
