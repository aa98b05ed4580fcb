"""Whose a Java class is, going by the jars that the JVM has open."""

import os
import re
import zipfile
from contextlib import suppress
from pathlib import Path

from harness.profilers.hprof import is_platform
from harness.profilers.profile import USER, Authorship, Frame

_PACKAGED = ("BOOT-INF/classes/", "WEB-INF/classes/")


class ClassOwners:
    def __init__(self) -> None:
        self._owners: dict[str, str] = {}  # by class
        self._jars: set[str] = set()
        self._has_nested_jars = False

    def look_at(self, pid: int) -> None:
        with suppress(OSError):
            words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
            main = os.path.basename(words[words.index("-jar") + 1]) if "-jar" in words[:-1] else None
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError, zipfile.BadZipFile):
                    if (jar := os.readlink(link)).endswith((".jar", ".war")) and jar not in self._jars:
                        self._jars.add(jar)
                        self._read(jar, is_main=os.path.basename(jar) == main)

    def frame(self, name: str, method: str = "", line: int = 0) -> Frame:
        outer = name.rstrip("[]").partition("$")[0]
        owner = self._owners.get(outer) or (_package(outer) if self._has_nested_jars else USER)
        file = outer.rpartition(".")[2] + ".java"
        function = f"{name.rpartition('.')[2]}.{method}"
        return Frame(function, file, line, None, Authorship(file, None if is_platform(name) else owner))

    def _read(self, jar: str, is_main: bool) -> None:
        with zipfile.ZipFile(jar) as archive:
            entries = archive.namelist()
            manifest = archive.read("META-INF/MANIFEST.MF") if is_main and "META-INF/MANIFEST.MF" in entries else b""
        start = re.search(rb"Main-Class: *(\S+)", manifest)
        theirs = _package(start[1].decode("latin-1"), 2) if start else ""
        self._has_nested_jars |= any(entry.startswith("BOOT-INF/lib/") for entry in entries)
        library = re.sub(r"-(?=\d)", " ", Path(jar).stem, count=1)
        for entry in entries:
            if entry.endswith(".class") and "$" not in entry:
                prefix = next(filter(entry.startswith, _PACKAGED), "")
                name = entry.removeprefix(prefix).removesuffix(".class").replace("/", ".")
                # The jar that was started may have its libraries' classes shaded into it.
                is_users = bool(prefix) or (is_main and _package(name, 2) == theirs)
                self._owners.setdefault(name, USER if is_users else _package(name) if is_main else library)


def _package(name: str, depth: int = 3) -> str:
    return ".".join(name.split(".")[:-1][:depth])
