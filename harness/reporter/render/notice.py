"""A run in a few lines of plain text, for a chat: the verdict, the worst finding and a link."""

import re

from harness.reporter.content.outline import Outline
from harness.text.addresses import web_link
from harness.text.printing import clip, one_line

_MOST_CHARACTERS = 950  # Apprise cuts a message to Teams at 1,000
_MOST_TITLE_CHARACTERS = 250
# After these, Slack, Teams, Discord or Mattermost would read a mention or a disguised link.
_OPENS_MARKUP = re.compile(r"@|<(?=\S)|\](?=\()")


def notice(outline: Outline, elsewhere: str) -> tuple[str, str]:
    """Its title and its body. `elsewhere` says where the report is, if there is no CI run to link to."""
    run = outline.run
    lines = [f"{outline.headline}. {run.reason or ''}"]
    for problem in (outline.problems or outline.doubts or outline.known)[:1]:
        lines += [problem.title if problem.is_a_failed_check else f"{problem.title}: {problem.message}"]
        lines += [f"{row.label}: {row.text}" for row in problem.rows if row.text]
    lines += [change.message for change in outline.fixed[:1]] if len(lines) == 1 else []
    lines += outline.removable[:1]
    urls = [each.diff_url for each in (*(p.change for p in outline.problems[:1]), *outline.fixed[:1]) if each]
    links = [f"The commits: {url}" for url in map(web_link, urls[:1]) if url]
    links.append(f"The report: {web_link(run.ci_url) or _inert(elsewhere)}")
    room = max(_MOST_CHARACTERS - sum(len(link) + 1 for link in links), 200)
    shown = [clip(_inert(line), room // 2) for line in lines]
    return clip(_inert(outline.subject), _MOST_TITLE_CHARACTERS), "\n".join([clip("\n".join(shown), room), *links])


def _inert(text: str) -> str:
    """A space of no width keeps it from pinging anybody."""
    return _OPENS_MARKUP.sub("\\g<0>\u200b", one_line(text))
