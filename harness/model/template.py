"""Text with `${{ }}` slots, and commands made of it. A value is always one word and never code."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass

_PLAIN_WORD = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_QUOTING = re.compile(r"""\\.|['"]""", re.DOTALL)


@dataclass(frozen=True)
class Slot:
    name: str  # "ports.api"; or "own_ports.api/worker-1", which is written without its owner
    value: str | None = None  # None until the workload runs

    @property
    def is_secret(self) -> bool:
        return self.name.startswith("env.")

    @property
    def is_captured(self) -> bool:
        """From an answer, by the load's own process."""
        return self.name.startswith("captured.")

    def fill(self, values: Mapping[str, str]) -> str:
        return values[self.name] if self.value is None else self.value

    def show(self) -> str:
        hidden = self.value is None or self.is_secret or self.name == "python"
        return f"${{{{ {self.name.partition('/')[0]} }}}}" if hidden else str(self.value)


@dataclass(frozen=True)
class Template:
    parts: tuple[str | Slot, ...]

    @property
    def slots(self) -> list[Slot]:
        return [part for part in self.parts if isinstance(part, Slot)]

    def fill(self, values: Mapping[str, str]) -> str:
        return "".join(part if isinstance(part, str) else part.fill(values) for part in self.parts)

    def shown_with(self, values: Mapping[str, str]) -> str:
        """Filled in, but for values from the environment."""
        parts = (part if isinstance(part, str) or part.is_secret else part.fill(values) for part in self.parts)
        return repr(Template(tuple(parts)))

    def __repr__(self) -> str:
        """The same on every machine, and without values from the environment: fit for reports and digests."""
        return "".join(part if isinstance(part, str) else part.show() for part in self.parts)


@dataclass(frozen=True)
class Command:
    words: tuple[Template, ...]  # a single one, the script, for a shell
    shell: bool = False

    def argv(self, values: Mapping[str, str]) -> list[str]:
        if self.shell:
            return ["/bin/sh", "-c", _script(self.words[0], values)]
        return [word.fill(values) for word in self.words]

    def __repr__(self) -> str:
        if self.shell:
            return repr(self.words[0])
        words = [repr(word) for word in self.words]
        return " ".join(word if _is_plain(word) else shlex.quote(word) for word in words)

    def shown_with(self, values: Mapping[str, str]) -> str:
        """For a reader: with the values that are known, and in the quotes that are easiest to read."""

        def shown(part: str | Slot) -> str | Slot:
            if isinstance(part, Slot) and part.name == "python":
                return os.path.basename(part.value or "python")
            return values.get(part.name, part) if isinstance(part, Slot) and part.value is None else part

        words = [repr(Template(tuple(map(shown, word.parts)))) for word in self.words]
        return words[0] if self.shell else " ".join(word if _is_plain(word) else _quoted(word) for word in words)


def _quoted(word: str) -> str:
    return '"' + re.sub(r'(["\\`]|\$(?!\{\{))', r"\\\1", word) + '"' if "'" in word else shlex.quote(word)


def _is_plain(word: str) -> bool:
    return bool(_PLAIN_WORD.fullmatch(re.sub(r"\$\{\{ \S+ \}\}", "x", word)))


def _script(template: Template, values: Mapping[str, str]) -> str:
    """Values go through shell variables: pasted text, even quoted, would run as code inside the user's "quotes"."""
    assignments, script, quote = "", "", ""
    for index, part in enumerate(template.parts):
        if isinstance(part, str):
            script += part
            quote = _open_quote(part, quote)
            continue
        value = part.fill(values)
        assignments += f"_harness_{index}={shlex.quote(value)}; "
        reference = f"${{_harness_{index}}}"
        if quote != '"' and not _PLAIN_WORD.fullmatch(value):  # plain ones stay bare, for $((arithmetic))
            reference = f'"{reference}"'
        script += f"'{reference}'" if quote == "'" else reference
    return assignments + script


def _open_quote(text: str, quote: str) -> str:
    """The quote that is open after `text`, given the one that was open before it."""
    for token in _QUOTING.findall(text):
        if quote == "'":
            quote = "" if token.endswith("'") else quote
        elif token == quote:
            quote = ""
        elif not quote and len(token) == 1:
            quote = token
    return quote


def slots_in(value: object) -> Iterator[Slot]:
    """In any part of a plan, once for each use."""
    if isinstance(value, Slot):
        yield value
    elif is_dataclass(value):
        yield from slots_in([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from slots_in(item)
