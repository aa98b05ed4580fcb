"""What a program runs on, which decides how its heap can be seen."""

from enum import StrEnum


class Runtime(StrEnum):
    PYTHON = "python"
    NODE = "node"
    JVM = "jvm"
    GO = "go"
    NATIVE = "native"
    OTHER = "other"  # an interpreter or a virtual machine that we cannot look into
