"""Jinja, set up so that no template can forget to escape."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from harness.reporter.charts import latency, palette, svg
from harness.reporter.content import particulars, traffic, verdict_words, wording
from harness.reporter.render.escaping import file_link
from harness.text import printing, units
from harness.text.addresses import web_link


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("harness.reporter.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_displayable,
    )
    script = (files("harness.reporter.render") / "templates/explore.js").read_text("utf-8")
    environment.globals.update(
        script=Markup(script),
        script_digest=f"sha256-{b64encode(sha256(script.encode()).digest()).decode()}",  # so that no other can run
        latency=latency,
        map=map,
        palette=palette,
        particulars=particulars,
        svg=svg,
        traffic=traffic,
        units=units,
        verdict_words=verdict_words,
        wording=wording,
    )
    environment.filters.update(
        clip=printing.clip,
        sentence=_with_code,
        paragraphs=printing.paragraphs,
        last_lines=printing.last_lines,
        web_link=web_link,
        file_link=file_link,
    )
    return environment


def _with_code(sentence: str) -> Markup:
    """A message puts a key or a command between backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(printing.displayable(sentence)))))


def _displayable(value: object) -> object:
    return printing.displayable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
