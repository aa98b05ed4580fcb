"""Segments that a tree has left in /dev/shm. Each counts only on evidence that the tree made it.

That is so in a container's own mount, and for one that the tree was seen to make, to have open or to map. A maker can
be too quick to be seen. Such a segment is the tree's if no other process was seen to make any that is named like it,
and the tree has either left several of that kind, or written just as many bytes as they hold.
"""

import os
import re
import stat
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress

from harness.meter import procfs
from harness.meter.mappings import Identity, mapped_files
from harness.meter.proc_member import ProcMember
from harness.meter.segment_makers import MAKERS, SEGMENTS

BLOCK = 512  # the unit of st_blocks
_SEVERAL, _MOST_MEMBERS_REMEMBERED = 3, 1000
_JUST_AS_MANY, _FEWEST_TO_ADD_UP = 0.02, 5
_BYTES_WRITTEN = re.compile(rb"^wchar: (\d+)", re.MULTILINE)
# Several trees of one workload may have a segment, and it counts for the first.
_claimed: set[Identity] = set()


class LeftSegments:
    def __init__(self) -> None:
        self.paths: dict[Identity, str] = {}
        self._older = {identity for identity, _ in _segments(SEGMENTS)}
        self._unsettled: set[Identity] = set()
        self._looked_at: set[Identity] = set()
        self._folder = SEGMENTS
        self._pids: dict[int, None] = {}  # of its latest members, also of those that have ended
        self._accounts: dict[str, tuple[int, int, tuple[int, int]]] = {}  # by kind: as of some files ago
        self._changed_ns = 0
        MAKERS.add(self)

    def follow(self, members: Collection[ProcMember]) -> None:
        if (pids := [member.pid for member in members]) != MAKERS.suspects.get(self, pids):
            MAKERS.suspects[self] = pids
            self._pids = dict.fromkeys([*list(self._pids)[-_MOST_MEMBERS_REMEMBERED:], *pids])

    def update(self, members: Collection[ProcMember], held: Collection[Identity], folder: str = SEGMENTS) -> None:
        """`held` are the files that the members have open."""
        self._folder = folder
        with suppress(OSError):
            if (changed_ns := os.stat(folder).st_mtime_ns) != self._changed_ns or self._unsettled:
                self._changed_ns = changed_ns
                self._sort_out(members, held)

    def sizes(self) -> dict[str, int]:
        """By path, of those that are there once the tree has ended."""
        self.update((), (), self._folder)
        sizes = {}
        for path in self.paths.values():
            with suppress(OSError):
                sizes[path] = os.lstat(path).st_blocks * BLOCK
        return sizes

    def close(self) -> None:
        _claimed.difference_update(self.paths)
        MAKERS.suspects.pop(self, None)

    def _sort_out(self, members: Collection[ProcMember], held: Collection[Identity]) -> None:
        segments = dict(_segments(self._folder))
        _claimed.difference_update(self.paths.keys() - segments.keys())
        self.paths = {identity: path for identity, path in self.paths.items() if identity in segments}
        self._older &= segments.keys()
        new = segments.keys() - self._older - _claimed
        ours = set(new)
        if new and os.stat(self._folder).st_dev == os.stat(SEGMENTS).st_dev:
            ours &= (in_use := mapped_files([member.folder for member in members]) | set(held))
            makers = {key: MAKERS.lineages.get(os.path.basename(segments[key]), ()) for key in new}
            ours |= {key for key in new if not self._pids.keys().isdisjoint(makers[key])}
            left = Counter(_stem(segments[key]) for key in (ours | self.paths.keys()) - in_use)
            # A lineage of one is of a maker that was gone before it could be traced.
            strangers = {_stem(segments[key]) for key in new - ours if len(makers[key]) > 1}
            kinds = {stem for stem, count in left.items() if count >= _SEVERAL}
            kinds |= self._kinds_that_add_up([segments[key] for key in new - ours], members)
            ours |= {key for key in new if _stem(segments[key]) in kinds - strangers}
        self.paths |= {identity: segments[identity] for identity in ours}
        _claimed.update(ours)
        # Word of a maker may be on its way, so each gets a second look.
        self._unsettled, self._looked_at = new - ours - self._looked_at, new

    def _kinds_that_add_up(self, paths: list[str], members: Collection[ProcMember]) -> set[str]:
        sizes: dict[str, list[int]] = {}
        for path in paths:
            with suppress(OSError):
                sizes.setdefault(_stem(path), []).append(os.lstat(path).st_size)
        written, kinds = _bytes_written(members) if sizes else (0, 0), set()
        self._accounts = {stem: self._accounts.get(stem, (len(of), sum(of), written)) for stem, of in sizes.items()}
        for stem, (count, size, before) in self._accounts.items():
            gained = sum(sizes[stem]) - size
            pairs = zip(before, written, strict=True)
            is_close = any(abs(now - then - gained) < _JUST_AS_MANY * gained for then, now in pairs)
            kinds |= {stem} if is_close and len(sizes[stem]) - count >= _FEWEST_TO_ADD_UP else set()
            if (
                len(sizes[stem]) - count >= 2 * _FEWEST_TO_ADD_UP
            ):  # what else it wrote meanwhile must not count for ever
                self._accounts[stem] = len(sizes[stem]), sum(sizes[stem]), written
        return kinds


def _bytes_written(members: Collection[ProcMember]) -> tuple[int, int]:
    """Through calls, and through page faults. Both counts include the children that they have waited for."""
    calls = (_BYTES_WRITTEN.search(procfs.read_or_empty(f"{member.folder}/io")) for member in members)
    faults = sum(member.stat.faults + member.stat.children_faults for member in members)
    return sum(int(found[1]) for found in calls if found), faults * procfs.PAGE


def _stem(path: str) -> str:
    """Its name, up to the part that tells it from others of its kind."""
    name = os.path.basename(path)
    return re.sub(r"(?<=.)[-_.][^-_.]*$|[\da-f]*\d.*", "", name, count=1)


def _segments(folder: str) -> Iterator[tuple[Identity, str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if stat.S_ISREG((found := entry.stat(follow_symlinks=False)).st_mode):
                    yield (found.st_dev, found.st_ino), entry.path
