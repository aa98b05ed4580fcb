"""Findings for who keeps the memory."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness.diagnosis.owners import Blame, Owners, owner_in_words, source_line
from harness.diagnosis.ranking import Suspect
from harness.diagnosis.stack_findings import place_in_words
from harness.model.finding import Classic, Finding
from harness.profilers.profile import USER, Extension, Frame, Holder, Keeping
from harness.text.printing import listing
from harness.text.units import format_size, plural

_CALLERS = 3  # of the user's own, in which a library that keeps what they made may be named
_STARTS_A_THREAD = ("pthread_create", "allocate_stack", "allocate_tls", "allocate_dtv")
# For each: the words before the holder, and the usual remedy.
_CLASSICS: dict[Classic | None, tuple[str, str]] = {
    "cycles": (
        "",
        "Break the cycle, by a weak reference or by clearing it when done, or call gc.collect() now and then.",
    ),
    "autograd graph": (
        "A tensor keeps its autograd graph: ",
        "Keep its .detach() or .item() instead, or compute it under torch.no_grad().",
    ),
    "class loaders": (
        "Class loaders pile up, with all of their classes. What pins them: ",
        "Remove what each one's code has registered there before the loader is dropped.",
    ),
    "tasks": (
        "Tasks pile up that never end: ",
        "Cancel each when its request ends, or put a timeout on what it awaits.",
    ),
    "timers": ("Timers pile up: ", "Keep each one's handle, and cancel it when its work is done."),
    "registry": ("", "Register once and not for each piece of work, or unregister when done."),
}


def holder_finding(
    holder: Holder, owners: Owners, allocation: Blame | None, lasting: Callable[[float], str]
) -> Finding:
    """`allocation` made what it holds. `lasting` words so many times the work in which it gained that."""
    owner = owners.first_owner(holder.declared)
    name, remedy = _CLASSICS.get(holder.classic, ("", ""))
    is_counted = holder.keeping is Keeping.BLOCKS
    sentences = [_counted(holder) if is_counted else name + _opening(holder, owner)]
    if holder.opaque:
        sentences.append("That is without the native memory of these objects, which is most likely the rest.")
    if allocation:
        sentences.append(f"Allocated by {place_in_words(allocation)}.")
    if bound := holder.bound:
        times = bound.most / bound.gained
        sentences.append(
            f"It declares a bound of {bound.most:,.0f}, and was {bound.held / bound.most:.1%} full. When full it takes "
            f"about {format_size(times * holder.size)}, and filling it takes about {lasting(times)}. "
            "If that is meant, make it smaller for the test, or run until it is full."
        )
    return Finding(
        resource="memory",
        kind="class" if holder.keeping is Keeping.INSTANCES else "blocks" if is_counted else "holder",
        classic=holder.classic,
        where="reference cycles" if holder.keeping is Keeping.CYCLE else holder.path,
        owner=owner or (allocation.site.owner if allocation else None),
        amount=round(holder.size),
        message=" ".join(filter(None, [*sentences, remedy])),
        type=holder.path if is_counted else None if holder.keeping is Keeping.CYCLE else holder.type or None,
        entries=holder.entries or None,
        bound=bound.most if bound else None,
        allocated_at=allocation.site.where if allocation else None,
        called_from=allocation.site.called_from if allocation else None,
        source_line=source_line(*allocation.source) if allocation and allocation.source else None,
    )


def _opening(holder: Holder, owner: str | None) -> str:
    size = format_size(holder.size)
    whose = f" of {owner_in_words(owner)}" if owner else ""
    contents = f", in objects of type {listing(holder.contents)}" if holder.contents else ""
    if holder.keeping is Keeping.INSTANCES:
        title = f"{holder.path}, a class{whose}" if whose else holder.path
        return f"{plural(holder.entries, 'more instance')} of {title}, which take {size} without what they refer to."
    if holder.keeping is Keeping.CYCLE:
        return f"Reference cycles that wait for the garbage collector gained {size}{contents}."
    entries = f"{plural(holder.entries, 'entry', 'entries')} and " if holder.entries else ""
    if holder.classic == "registry":
        return f"A registry that {holder.path} keeps in C, out of Python's sight, gained {entries}{size}{contents}."
    article = "an" if holder.type.lstrip("_")[:1].lower() in "aeio" else "a"
    return f"{holder.path}, {article} {holder.type}{whose}, gained {entries}{size}{contents}."


def _counted(holder: Holder) -> str:
    size, what = format_size(holder.size), f"objects of the {holder.type} {holder.path}" if holder.type else holder.path
    text = (
        f"{holder.entries:,} more {what} are live, with {size}." if holder.entries > 1 else f"Its {what} gained {size}."
    )
    return text + f" Along with them came {listing(holder.contents)}." * bool(holder.contents)


def with_starter(unjoined: Finding, suspects: Sequence[Suspect]) -> Finding:
    """Beside each thread's stack, a small table from malloc stays, and that has the stack which started it."""
    starters = [
        each
        for each in suspects
        if each.rising and any(word in frame.function for frame in each.stacks[0].frames for word in _STARTS_A_THREAD)
    ]
    if not starters:
        return unjoined
    blame = max(starters, key=lambda each: each.rising).blame
    return unjoined.replace(
        message=f"{unjoined.message} They were started by {place_in_words(blame)}.",
        owner=blame.site.owner,
        allocated_at=blame.site.where,
        source_line=source_line(*blame.source) if blame.source else None,
    )


def extension_finding(suspect: Suspect, owners: Owners, extensions: Sequence[Extension]) -> Finding | None:
    """For objects that the user's code made and that nothing in Python refers to, so that native code must."""
    packages = {
        each.module.partition(".")[0]: owners.first_owner([Frame("", each.file, 0, None)]) for each in extensions
    }
    stack = max(zip(suspect.amounts, suspect.stacks, strict=True), key=lambda entry: entry[0])[1]
    used = (
        module for path, line in owners.users_lines(stack.frames)[:_CALLERS] for module in _modules_used(path, line)
    )
    candidates = [owner for module in used if (owner := packages.get(module)) and owner != USER]
    if (caller := suspect.blame.called_back_by) is not None:
        candidates.insert(0, caller.site.owner)
    if not candidates:
        return None
    owner = min(candidates, key=owners.is_go_between)
    blame = suspect.blame
    return Finding(
        resource="memory",
        kind="holder",
        where=f"native code of {owner}",
        owner=owner,
        amount=round(suspect.rising),
        message=(
            f"Native code keeps {format_size(suspect.rising)} that no Python object refers to, most likely {owner}, "
            f"which these objects pass through. Allocated by {place_in_words(blame)}."
        ),
        allocated_at=blame.site.where,
        source_line=source_line(*blame.source) if blame.source else None,
    )


def _modules_used(path: Path, line: int) -> Iterator[str]:
    """The imported packages that the function around this line names, the nearest use first."""
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        tree = ast.parse(path.read_bytes())
        modules: dict[str, str] = {}
        scope: ast.AST = tree
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                modules |= {(each.asname or each.name).partition(".")[0]: each.name for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules |= {each.asname or each.name: node.module or "" for each in node.names}
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.lineno <= line <= (
                node.end_lineno or 0
            ):
                scope = node
        # A name such as `encoder = orjson.Encoder()` stands for its package.
        for node in tree.body:
            if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
                sources = [
                    each.id for each in ast.walk(node.value) if isinstance(each, ast.Name) and each.id in modules
                ]
                modules |= {target.id: modules[sources[0]]} if sources else {}
        uses = [node for node in ast.walk(scope) if isinstance(node, ast.Name) and node.id in modules]
        for use in sorted(uses, key=lambda node: abs(node.lineno - line)):
            yield modules[use.id].partition(".")[0]
