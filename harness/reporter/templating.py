"""Jinja, set up so that no template can forget to escape."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from harness.model import units
from harness.reporter import palette, particulars, svg, text, wording


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("harness.reporter"),
        autoescape=True,
        optimized=False,  # to fold constants takes longer than it saves in one rendering
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_displayable,
    )
    environment.globals.update(
        palette=palette,
        particulars=particulars,
        svg=svg,
        units=units,
        wording=wording,
    )
    environment.filters.update(
        clip=text.clip,
        sentence=_with_code,
        paragraphs=text.paragraphs,
        last_lines=text.last_lines,
        web_link=text.web_link,
        file_link=text.file_link,
    )
    return environment


def _with_code(sentence: str) -> Markup:
    """A message puts a key or a command between backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text.displayable(sentence)))))


def _displayable(value: object) -> object:
    return text.displayable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
