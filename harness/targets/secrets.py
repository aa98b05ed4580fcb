"""Keeps values that came from the environment out of the run's folder."""

import os
from collections.abc import Mapping

# Replacing "1" or "true" everywhere would ruin a log, and hide nothing.
_SHORTEST = 6


class Secrets:
    def __init__(self, by_slot: Mapping[str, str]) -> None:
        longest_first = sorted(by_slot.items(), key=lambda item: -len(item[1]))
        self._texts = [(value, f"${{{{ {slot} }}}}") for slot, value in longest_first if len(value) >= _SHORTEST]
        self._bytes = [(os.fsencode(value), slot.encode()) for value, slot in self._texts]

    def redact(self, text: str) -> str:
        for value, slot in self._texts:
            text = text.replace(value, slot)
        return text

    def redact_stream(self, data: bytes) -> tuple[bytes, bytes]:
        """What can be written now, and an end that may be the start of a secret."""
        held = 0
        for value, slot in self._bytes:
            data = data.replace(value, slot)
        for value, _ in self._bytes:
            held = next((size for size in range(len(value) - 1, held, -1) if data.endswith(value[:size])), held)
        return (data[:-held], data[-held:]) if held else (data, b"")
