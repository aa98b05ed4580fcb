"""Splits a command into words before its slots are filled."""

import re
import shlex

from harness.model.template import Command, Template
from harness.scenario.nodes import Items, Text, text_at
from harness.scenario.scope import SLOT, Scope

_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"(?<!\S)(\|\|?|&&?|<|\d?>[>&]?\S*)(?!\S)|^\s*([A-Za-z_]\w*=)|(;)(?!\S)")


def parse_command(source: Text | Items, shell: bool, scope: Scope) -> Command:
    if not source or (isinstance(source, Text) and not source.strip()):
        scope.report(source, "the command is empty; write the program to run")
        return Command((Template(("x",)),))
    if isinstance(source, Items):
        return Command(tuple(scope.template(word) for word in source if isinstance(word, Text)))
    if shell:
        return Command((scope.template(source),), shell=True)
    # Slots hold spaces, so each is replaced by a numbered mark while the text is split.
    slots = [match[0] for match in SLOT.finditer(source)]
    numbers = iter(range(len(slots)))
    marked = SLOT.sub(lambda _: f"\uf8f2{next(numbers)}\uf8f2", source.replace("\\\n", ""))
    try:
        words = shlex.split(marked)
    except ValueError:
        scope.report(source, "the command has a quote that is not closed; close it, or write a list of words")
        words = [marked]
    if syntax := _SHELL_SYNTAX.search(_QUOTED.sub("x", marked)):
        remedy = "set it under `env:`, or add `shell: true`" if syntax[2] else "add `shell: true`, or quote it"
        scope.report(source, f'"{syntax[0].strip()}" needs a shell, and commands run without one; {remedy}')
    restored = (re.sub("\uf8f2(\\d+)\uf8f2", lambda mark: slots[int(mark[1])], word) for word in words)
    return Command(tuple(scope.template(text_at(word, source)) for word in restored))
