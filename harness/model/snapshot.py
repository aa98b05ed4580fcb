"""One line of NAME.snapshots.jsonl: what the members of a tree hold, in more detail than a sample."""

from typing import NotRequired, TypedDict


class MemberSnapshot(TypedDict):
    """A part that is left out has not changed since it was last written."""

    name: str
    own: int  # bytes that it allocated or copied
    held: int  # anonymous bytes and swap, also those that it shares with forks
    runtime: NotRequired[str]
    kinds: NotRequired[dict[str, int]]  # bytes by kind of memory
    fds: NotRequired[dict[str, int]]  # descriptors by path, or by kind
    threads: NotRequired[dict[str, int]]  # by name
    mappings: NotRequired[int]
    zombies: NotRequired[int]  # among its children


class Snapshot(TypedDict):
    time_s: float
    members: dict[str, MemberSnapshot]  # by process id
    files: NotRequired[dict[str, int]]  # the bytes of the files in memory that no member maps, by name
