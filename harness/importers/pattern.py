"""Any log, through the user's regular expression. It has a group `memory`, and may have `time` and `series`."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from harness.importers.importer import Contents, Importer, InputFile
from harness.importers.source import bad_line, line_at, lines_of, quoted
from harness.importers.tabular.grid import Row, grid_of
from harness.importers.tabular.listing import with_times
from harness.importers.tabular.quantities import size_of_unit
from harness.importers.tabular.recordings import Dialect, read_table
from harness.importers.tabular.stamps import Stamp, leading_stamp, stamp_in
from harness.model.errors import InputError

_EXAMPLE = r"--pattern 'RSS: (?P<memory>[\d.]+ ?\w*)'"
_UNIT_AFTER = re.compile(r" ?([kKMGT]i?B|[KMGT]i|bytes)\b")
_REST_OF_A_NUMBER = re.compile(r"\d|\.\d|,\d{3}(?:,\d{3})*(?: ?[A-Za-z]|$)", re.MULTILINE)
# From the likeliest to the least likely to be the memory of the whole process.
_LABELLED = [
    re.compile(rf"(?<![A-Za-z])((?:{names})[\w ()]{{0,16}}?[\"':= \t]{{1,20}})\d[\d.]*+(?! +\d+ +\d)", re.IGNORECASE)
    for names in (
        "(?:vm)?rss|resident",
        "ram|mem(?![a-z_ ]{0,5}(?:free|total|avail|limit))",
        "heap ?_?used",
        "heap|alloc",
    )
]
_FIGURE_OR_END = re.compile(r"\d ?[KMG]i?B|(?<![\d:/-])(?!20[1-3]\d\b)\d{3,}(?![\d:/-])|\Z")
_SEVERAL = "If these are several processes, add a group (?P<series>...) to --pattern."


def _read(file: InputFile) -> Contents:
    pattern = _compiled(file.hints.pattern)
    grid = grid_of(file.path, ["time", "series", "memory"], _rows(file, pattern))
    if not grid.lines:
        number, line = _likeliest_line(file)
        problem = f"--pattern matches nothing in this file, not even this line: {quoted(line, 160)}"
        raise bad_line(file.path, number, f"{problem}\n  {_suggestion(line)}")
    if "time" not in pattern.groupindex and not grid.preview(0):
        with_times(grid, list(_stamps(file.text)))
    dialect = Dialect(f"{len(grid.lines):,} matches of --pattern", memory=("memory",), several=_SEVERAL)
    return read_table(grid, file.hints, dialect)


def _compiled(text: str | None) -> re.Pattern[str]:
    try:
        # Most other languages write a group's name without the P.
        pattern = re.compile(re.sub(r"\(\?<(?=[a-z])", "(?P<", text or ""), re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"--pattern is no regular expression: {error}. Write it like this: {_EXAMPLE}") from None
    if "memory" not in pattern.groupindex:
        raise InputError(f"--pattern needs a group named memory, like this: {_EXAMPLE}")
    if unknown := sorted(set(pattern.groupindex) - {"memory", "time", "series"}):
        raise InputError(f'--pattern has a group named "{unknown[0]}". It can have memory, time and series.')
    return pattern


def _rows(file: InputFile, pattern: re.Pattern[str]) -> Iterator[Row]:
    text, line, counted, line_start, before = file.text, 1, 0, 0, ""
    for match in pattern.finditer(text):
        if not (match["memory"] or "").strip():
            continue
        start, end = match.span("memory")
        if start > counted:
            line_start = text.rfind("\n", counted, start) + 1 or line_start
            line, counted = line + text.count("\n", counted, start), start
        memory = _figure(file, line, start, end)
        if end == len(text) and len(memory) < len(before):
            return  # the last line was cut short
        cells = {name: " ".join((cell or "").split()) for name, cell in match.groupdict().items()}
        time = cells["time"].strip("[]") if "time" in cells else leading_stamp(text[line_start : line_start + 80])[0]
        yield line, [time, cells.get("series", ""), before := memory]


def _figure(file: InputFile, line: int, start: int, end: int) -> str:
    """With the unit that follows it, unless --unit is another word for that one."""
    text, figure = file.text, " ".join(file.text[start:end].split()).rstrip(",;.")
    is_cut = text[end - 1].isdigit() and _REST_OF_A_NUMBER.match(text, end)
    if is_cut or (
        figure[:1].isdigit() and re.search(r"\d\.?$", text[max(start - 2, 0) : start]) and text[start] != " "
    ):
        whole = quoted(text[max(start - 12, 0) : end + 12].strip().replace("\n", " "))
        problem = f"--pattern takes only {quoted(figure)} of the figure in {whole}."
        raise bad_line(file.path, line, rf"{problem} Let the group take all of it, as (?P<memory>[\d.,]+ ?\w*) does.")
    if figure[-1:].isdigit() and (unit := _UNIT_AFTER.match(text, end)):
        stated, own = file.hints.unit_bytes, size_of_unit(unit[1])
        if not (stated and own and 0.9 < stated / own < 1.1):
            return f"{figure} {unit[1]}"
    return figure


def _stamps(text: str) -> Iterator[tuple[int, Stamp]]:
    return ((number, stamp) for number, line in enumerate(lines_of(text), 1) if (stamp := stamp_in(line)))


def unreadable(file: InputFile, number: int | None = None, choices: Sequence[str] = ()) -> InputError:
    """The refusal of a file that no reader knows: one of its lines, and the options that would read it."""
    if number is None:
        number, line = _likeliest_line(file)
        problem = "this is in no format that the harness knows"
    else:
        line, problem = next(islice(lines_of(file.text), number - 1, None)), "it is not clear what is the memory here"
    remedy = _suggestion(line)
    if choices and not any(each.search(line) for each in _LABELLED):
        remedy = f"There is no header, so give --column a number: {', '.join(choices[:10])}. Or use --pattern."
    return bad_line(file.path, number, f"{problem}: {quoted(line.strip(), 160)}\n  {remedy}")


def _likeliest_line(file: InputFile) -> tuple[int, str]:
    found = next(filter(None, (each.search(file.head) for each in (*_LABELLED, _FIGURE_OR_END))))
    start = max(file.head.rfind("\n", 0, found.start()) + 1, found.start() - 100) if found[0] else 0
    return line_at(file.head, start), file.head[start : start + 1000].strip().partition("\n")[0]


def _suggestion(line: str) -> str:
    for each in _LABELLED:
        if found := each.search(line):
            label = re.sub(r"([()])", r"\\\1", re.sub(r"\s+", r"\\s+", re.sub(r"[\"']", ".", found[1])))
            return rf"Say where the figure stands, for example: --pattern '{label}(?P<memory>[\d.]+)'"
    return f"Say where the figure stands with a regular expression, such as {_EXAMPLE}, or save the file as CSV."


IMPORTER = Importer("pattern", lambda file: file.hints.pattern is not None, _read)
