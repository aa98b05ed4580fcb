"""Apart from the other signals, because a host's agent needs it and has no pydantic."""

from enum import IntFlag


class Exhausted(IntFlag):
    """The resources of which a process has all that the kernel allows it."""

    fds = 1
    memory = 2  # its address space
    mappings = 4
