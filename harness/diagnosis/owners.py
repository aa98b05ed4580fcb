"""Whose code a stack is: the user's, a distribution's, or only the platform's."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import Distribution, distributions
from itertools import groupby
from pathlib import Path

from harness.profilers.profile import USER, Authorship, Frame, Interpreter
from harness.text.decoding import decode

_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/libexec/", "/usr/include/", "/rustc/")
_PROGRAM_FOLDERS = ("/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/")
_RUNTIME = re.compile(
    r"(lib)?python[\d.]*\w?(\.so.*|\.dylib)?|_memray\..*|vgpreload.*|ld-.*"
    r"|lib(c|m|dl|pthread|ffi|gcc_s|stdc\+\+|c\+\+)[-.].*"
)
_CRATE = re.compile(r"/\.cargo/registry/src/[^/]+/([\w-]+?)-(\d+\.\d+\.[^/]+)/")
# These allocate for their callers. They are named only when no other library called them.
_GO_BETWEENS = {"numpy", "cffi", "greenlet", "typing_extensions", "six", "wrapt"}
_EVENT_LOOPS = {"uvloop", "gevent"}
_ALLOCATES = re.compile(r"(?i)alloc|(str|mem)n?dup|^operator new|^std::|^core::")
_HELPS = re.compile(
    r"(?i)^0x|^_*(sds|dict|list|hash|vec|buf|str)|new|create|dup|grow|resize|reserve|expand|append|trim|encod|copy"
)
_NATIVE_CALLERS = 3
_FEWEST_FOLDED, _INNERMOST_SHOWN = 2, 4
_BRACKETED = re.compile(r"<[^<>]*>|\([^()]*\)")
_LARGEST_SOURCE_BYTES = 20_000_000


@dataclass(frozen=True)
class AllocationSite:
    """Where a stack allocates. Stacks with the same site are one finding."""

    where: str
    owner: str
    called_from: str | None = None
    names_its_owner: bool = False  # as the place in a stripped program does


@dataclass(frozen=True)
class Blame:
    site: AllocationSite
    source: tuple[Path, int] | None = None
    native_frame: str | None = None
    called_back_by: "Blame | None" = None  # the extension that called the user's line, and may keep what it made


class Owners:
    def __init__(self, home: Path, interpreter: Interpreter | None) -> None:
        """The user's files are named relative to `home`, or else to where the interpreter started."""
        self._homes = [home.resolve(), *([interpreter.cwd] if interpreter and interpreter.cwd.name else [])]
        self._python = interpreter
        self._origin_of = cache(self._find_origin)
        self._installed_in = cache(_installed_in)

    def blame(self, frames: Sequence[Frame]) -> Blame:
        owned = [frame for frame in frames if self._origin(frame).owner]
        if not owned:
            return self._blame_platform(frames)
        if not self._python and owned[0].library is not None:
            return self._blame_native(frames, owned)
        culprit = owned[0]
        if self._is_go_between(culprit):
            caller = next((frame for frame in owned if not self._is_go_between(frame)), culprit)
            culprit = culprit if self._owner(caller) == USER else caller
        outward = owned[owned.index(culprit) :]
        users = [frame for frame in outward if self._owner(frame) == USER and self._is_line(frame)]
        line = next(filter(self._is_line, outward), culprit)
        if users and self._is_go_between(culprit):
            line = users[0]
        where, native = self._place(line), self._native_frame(frames[: frames.index(line)], culprit)
        if self._python and culprit.library and line != culprit and not self._is_go_between(culprit):
            where += f", inside {self._origin(culprit).name}"
        called_from = self._place(users[0]) if users and (users[0] != line or self._owner(culprit) != USER) else None
        if line.library:
            where = f"{self._origin(line).name} in {_short(line.function)}"
        site = AllocationSite(where, self._owner(culprit), called_from)
        return Blame(site, self._source(line), native, self._calling_extension(outward))

    def _blame_native(self, frames: Sequence[Frame], owned: Sequence[Frame]) -> Blame:
        """A program's own wrappers of malloc allocate for all of its code, and so say nothing."""
        telling = [frame for frame in owned if not _is_wrapper(frame)]
        culprit = telling[0] if telling else owned[0]
        outward = owned[owned.index(culprit) :]
        line = next(filter(self._is_line, outward), culprit)
        users = [frame for frame in outward if self._owner(frame) == USER and self._is_line(frame)]
        if line.library:
            where = f"{self._origin(line).name} in {_short(line.function)}"
            callers = [_short(frame.function) for frame in outward[1:] if not frame.function.startswith("0x")]
            called_from = ", ".join(callers[:_NATIVE_CALLERS]) or None
        else:
            where = self._place(line)
            called_from = (
                self._place(users[0]) if users and (users[0] != line or self._owner(culprit) != USER) else None
            )
        native = self._place(culprit) if culprit != line else None
        owner = self._owner(culprit)
        names_its_owner = bool(line.library) and self._origin(line).name == owner
        return Blame(AllocationSite(where, owner, called_from, names_its_owner), self._source(line), native)

    def first_owner(self, frames: Sequence[Frame]) -> str | None:
        return next(filter(None, map(self._owner, frames)), None)

    def users_lines(self, frames: Sequence[Frame]) -> list[tuple[Path, int]]:
        """Innermost first."""
        return [source for frame in frames if self._owner(frame) == USER and (source := self._source(frame))]

    @staticmethod
    def is_go_between(owner: str) -> bool:
        return owner.partition(" ")[0] in _GO_BETWEENS

    def _calling_extension(self, owned: Sequence[Frame]) -> Blame | None:
        if len(owned) < 3 or self._owner(owned[0]) != USER or not owned[1].library:
            return None
        owner = self._owner(owned[1])
        if owner == USER or owner.split()[0] in _GO_BETWEENS | _EVENT_LOOPS:
            return None
        return self.blame(owned[1:])

    def labels(self, frames: Sequence[Frame]) -> list[str]:
        """For a flame graph: the outermost first. The framework's frames on the way to the user's are one box."""
        shown = [frame for frame in frames if frame.library is None or not self._python or self._origin(frame).owner]
        runs = [list(run) for _, run in groupby(reversed(shown or frames[:1]), lambda each: self._owner(each) == USER)]
        labels = []
        for run in runs:
            # The last run is what allocates, so its end is shown.
            kept = len(run) if self._owner(run[0]) == USER else _INNERMOST_SHOWN * (run is runs[-1])
            folded = run[: len(run) - kept] if len(run) - kept >= _FEWEST_FOLDED else []
            if folded:
                names = dict.fromkeys(self._owner(frame).partition(" ")[0] for frame in folded if self._owner(frame))
                labels.append(f"{', '.join(list(names)[:4]) or 'the runtime'} (folded)")
            labels += map(self._place, run[len(folded) :])
        return labels

    def _blame_platform(self, frames: Sequence[Frame]) -> Blame:
        line = next(filter(self._is_line, frames), frames[0] if frames else None)
        native = self._native_frame(frames, None)
        where = self._place(line) if line and line.library is None else native or (line and self._place(line))
        owner = (
            f"Python {self._python.version}"
            if self._python
            else "the runtime"
            if line and line.authorship
            else "the system's libraries"
        )
        return Blame(AllocationSite(where or "an unknown place", owner), self._source(line) if line else None, native)

    def _is_go_between(self, frame: Frame) -> bool:
        return self.is_go_between(self._owner(frame))

    def _is_line(self, frame: Frame) -> bool:
        return frame.library is None if self._python else bool(frame.file)

    def _native_frame(self, inner: Sequence[Frame], culprit: Frame | None) -> str | None:
        if culprit and culprit.library is not None:
            # Allocation helpers from Python's and C++'s headers are inlined into an extension.
            own = [frame for frame in inner if frame.library == culprit.library and "/include/" not in frame.file]
            return self._place([*own, culprit][0])
        others = (frame for frame in inner if frame.library and not _RUNTIME.fullmatch(Path(frame.library).name))
        return next(map(self._place, others), None)

    def _place(self, frame: Frame) -> str:
        name, function = self._origin(frame).name, frame.function if frame.library is None else _short(frame.function)
        if not frame.library:
            return f"{name}:{frame.line} in {function}".removesuffix(" in ") if frame.file else function
        source = f" at {Path(frame.file).name}:{frame.line}" if frame.file else ""
        return f"{function}{source} in {Path(name).name}"

    def _source(self, frame: Frame) -> tuple[Path, int] | None:
        path = self._origin(frame).path
        return (path, frame.line) if path and not frame.library else None

    def _owner(self, frame: Frame) -> str:
        return self._origin(frame).owner or ""

    def _origin(self, frame: Frame) -> Authorship:
        if frame.authorship:
            return frame.authorship
        # Generated methods, such as those of dataclasses, have that file name too.
        if self._python and self._python.runs_text and frame.file == "<string>" and frame.function[:2] != "__":
            return Authorship(frame.file, USER)
        return self._origin_of(frame.library or frame.file, frame.library is not None)

    def _find_origin(self, file: str, is_native: bool) -> Authorship:
        python = self._python
        # The C library's debug information has relative paths, and generated code has none.
        if not file or file.startswith("<") or not (python or file.startswith("/")):
            return Authorship(file)
        path = Path(python.cwd if python else "", file)
        if is_native and _RUNTIME.fullmatch(path.name):
            return Authorship(path.name)
        if crate := _CRATE.search(file):
            return Authorship(file[crate.start(1) :], " ".join(crate.groups()), path)
        for root in path.parents:
            name = path.relative_to(root).as_posix()
            owner = self._installed_in(root).get(name) or self._installed_in(root).get(_top_level(name))
            if owner or root.name in _PACKAGE_FOLDERS:
                return Authorship(name, owner or _top_level(name), path)
        if python and path.is_relative_to(python.stdlib):
            return Authorship(path.relative_to(python.stdlib).as_posix(), None, path)
        if python and path.parent == python.executable.parent and not path.suffix:
            return Authorship(path.name, None, path)  # a console script's stub
        if not python and re.fullmatch(r"lib.*\.so.*", path.name) and file.startswith(_SYSTEM_FOLDERS):
            return Authorship(path.name, path.name)
        if not python and is_native and file.startswith(_PROGRAM_FOLDERS):
            return Authorship(path.name, path.name)
        if file.startswith(_SYSTEM_FOLDERS) or (python and path.is_relative_to(python.stdlib.parent) and is_native):
            return Authorship(path.name)
        path = path.resolve()
        names = (path.relative_to(home) for home in self._homes if path.is_relative_to(home))
        return Authorship(str(next(names, path)), USER, path)


def owner_in_words(owner: str) -> str:
    return "your code" if owner == USER else owner


def _is_wrapper(frame: Frame) -> bool:
    """Without lines to show, the helpers for strings and tables are passed over too, and what has no name."""
    name = _short(frame.function)
    return bool(_ALLOCATES.search(name) or (not frame.file and _HELPS.search(name)))


def source_line(path: Path, number: int) -> str | None:
    with suppress(OSError, IndexError):
        if number > 0 and path.is_file() and path.stat().st_size < _LARGEST_SOURCE_BYTES:
            return decode(path.read_bytes()).split("\n")[number - 1].strip() or None
    return None


def _short(symbol: str) -> str:
    """Without the argument and template lists of C++ and Rust."""
    shorter, count = _BRACKETED.subn("", symbol)
    return _short(shorter) if count and shorter else symbol.strip(": ")


def _top_level(name: str) -> str:
    return re.split(r"[/.]", name)[0]


def _installed_in(root: Path) -> dict[str, str]:
    """Names and versions, by file. Debian keeps no lists of files, so there it goes by top-level name."""
    owners: dict[str, str] = {}
    for distribution in distributions(path=[str(root)]):
        if owner := _title(distribution):
            files = [line.rsplit(",", 2)[0] for line in (distribution.read_text("RECORD") or "").splitlines()]
            if not files and root.name in _PACKAGE_FOLDERS:
                files = (distribution.read_text("top_level.txt") or "").split()
            owners |= dict.fromkeys(files, owner)
    return owners


def _title(distribution: Distribution) -> str | None:
    metadata = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
    fields = [re.search(rf"^{name}: *(\S+)", metadata, re.MULTILINE) for name in ("Name", "Version")]
    return " ".join(field[1] for field in fields if field) or None
