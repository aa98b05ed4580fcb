"""A request as a line for a shell."""

import re
import shlex

from harness.load.order import OrderedRequest, OrderedStep, Parts, fill
from harness.text.secrets import masked

_ONES = {"n": "1", "key": "1"}


def curl_line(request: OrderedRequest, hang_up_after_s: float | None = None) -> str | None:
    """Without secrets: a value that an answer gave stands as {its name}. None for another protocol than HTTP."""
    if not all(str(step.url[0]).lower().startswith("http") for step in request.steps):
        return None
    limit = f" --max-time {max(hang_up_after_s, 0.001):.3f}" if hang_up_after_s else ""
    return " && ".join(map(_line, request.steps)) + limit


def _line(step: OrderedStep) -> str:
    words, start = ["curl", *{"GET": [], "HEAD": ["--head"]}.get(step.method, ["-X", step.method])], ""
    words += ["--globoff"] * bool(re.search(r"[][]", url := _text(step.url))) + [url.replace(" ", "%20")]
    for name, value in step.headers.items():
        words += ["-H", masked(f"{name}: {_text(value)}")]
    body = _text(step.messages[0]) if step.messages else ""
    if not body.isprintable() or "  " in body:  # a report would not show it as it is
        octal = re.sub(rb"[^!-~]|[%\\]", lambda byte: b"\\%03o" % byte[0][0], body.encode(errors="surrogateescape"))
        start, words = f"printf -- {shlex.quote(octal.decode())} | ", [*words, "--data-binary", "@-"]
    elif body or step.file:
        words += ["--data-raw", body] if body else ["--data-binary", f"@{step.file}"]
    return start + shlex.join(words)


def _text(parts: Parts) -> str:
    """It is masked before it is quoted, which could split a secret."""
    names = {part["slot"]: part["slot"].rpartition(".")[2] for part in parts if isinstance(part, dict)}
    plain = [part if isinstance(part, str) or part["slot"] in _ONES else f"{{{names[part['slot']]}}}" for part in parts]
    return masked(fill(plain, _ONES))
