"""Flame graphs as plain SVG. Light on imports, since it also runs in a process that is out of memory."""

import math
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape

from harness.text.units import format_size

_WIDTH = 1000
_ROW = 19
_HEADER = 30
_CHARACTER_WIDTH = 6.7  # of 11 px monospace
_NARROWEST = 0.5
_MOST_FRAMES = 2000  # about 400 KB
_TRUNK_SHOWN = 8
_COLOURS = ("#f6c177", "#f4a988", "#f2b9a0", "#f7d08a", "#eeb06b", "#f5c6a5")
_NOT_XML = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


@dataclass
class _Bar:
    name: str
    size: float = 0
    children: dict[str, "_Bar"] = field(default_factory=dict)


def render(folded: str, title: str, *, whole: bool = False) -> str:
    """Draws lines of the form `outer;inner BYTES`, callers above what they call. Other lines are left out."""
    root = _tree(folded) if whole else _without_the_trunk(_tree(folded))
    # A frame is no wider than its caller, so keeping the widest never leaves one hanging.
    placed = sorted(_place(root), key=lambda entry: (-entry[0].size, entry[2]))[:_MOST_FRAMES]
    height = _HEADER + _ROW * (max((depth for _, _, depth in placed), default=0) + 1) + 4
    boxes = "".join(_box(frame, x, depth, root.size) for frame, x, depth in placed)
    nothing = f'<text x="4" y="{_HEADER + 13}">No allocations were recorded.</text>'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" role="img" '
        f'font-family="monospace" font-size="11" fill="#1f2328"><title>{_text(title)}</title>'
        f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>'
        f'<text x="4" y="19" font-size="14" font-weight="bold">{_text(title)}</text>{boxes or nothing}</svg>\n'
    )


def _tree(folded: str) -> _Bar:
    root = _Bar("all")
    for line in folded.split("\n"):
        stack, _, number = line.strip().rpartition(" ")
        try:
            size = float(number)
        except ValueError:
            continue
        if not stack or not 0 < size < math.inf:
            continue
        frame = root
        frame.size += size
        for name in stack.split(";"):
            if name not in frame.children:
                frame.children[name] = _Bar(name)
            frame = frame.children[name]
            frame.size += size
    return root


def _without_the_trunk(root: _Bar) -> _Bar:
    """It opens where the growth is: the outer callers that all stacks share are one box."""
    trunk = [root]
    while len(trunk[-1].children) == 1 and (only := next(iter(trunk[-1].children.values()))).size == root.size:
        trunk.append(only)
    if len(trunk) <= _TRUNK_SHOWN + 2:
        return root
    first = trunk[-_TRUNK_SHOWN]
    return _Bar(f"all, under {len(trunk) - _TRUNK_SHOWN - 1:,} outer frames", root.size, {first.name: first})


def _place(root: _Bar) -> Iterator[tuple[_Bar, float, int]]:
    """Without recursion: a runaway recursion is one of the things that exhaust memory."""
    pending = [(root, 0.0, 0)] if root.size else []
    while pending:
        frame, x, depth = pending.pop()
        yield frame, x, depth
        for child in sorted(frame.children.values(), key=lambda child: (-child.size, child.name)):
            width = _WIDTH * child.size / root.size
            if width >= _NARROWEST:
                pending.append((child, x, depth + 1))
            x += width


def _box(frame: _Bar, x: float, depth: int, total: float) -> str:
    width, y = _WIDTH * frame.size / total, _HEADER + depth * _ROW
    colour = _COLOURS[zlib.crc32(frame.name.encode("utf-8", "replace")) % len(_COLOURS)]
    room = int((width - 6) / _CHARACTER_WIDTH)
    label = f"{frame.name} ({format_size(frame.size)})"
    if len(label) > room:
        label = frame.name if len(frame.name) <= room else frame.name[: room - 1] + "…"
    text = f'<text x="{x + 3:.1f}" y="{y + 13}">{_text(label)}</text>' if room >= 4 else ""
    return (
        f"<g><title>{_text(frame.name[:300])}: {format_size(frame.size)}, {frame.size / total:.1%}</title>"
        f'<rect x="{x:.1f}" y="{y}" width="{max(width - 1, _NARROWEST):.1f}" height="{_ROW - 1}" rx="2" '
        f'fill="{colour}"/>{text}</g>'
    )


def _text(text: str) -> str:
    return escape(_NOT_XML.sub(" ", text))
