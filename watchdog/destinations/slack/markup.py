"""Turns a message into Slack's markup, in which users' text stays text."""

import html
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from watchdog.wording.message import Message, Piece, Strong, printable

# Slack has no escape for its emphasis, and Mattermost takes a bare @name and a Markdown link as live.
# A space of no width breaks each of them. Inside a word, as in my_job, they do nothing and are left alone.
_LIVE = re.compile(r"(?<![^\W_])[@*_~]|\](?=\()")
_BREAK = "\u200b"


def fields(message: Message, members: Sequence[str] = ()) -> dict[str, Any]:
    """Returns what every post and edit has. `members` are the ids of the people to mention."""
    title, *lines = ("".join(map(_marked_up, line)) for line in message.all_lines())
    text = "\n".join([" ".join([title, *(f"<@{member}>" for member in members)]), *lines])
    # Without "parse", an address in a job's name would become a link.
    return {"text": text, "parse": "none", "unfurl_links": False, "unfurl_media": False}


def _marked_up(piece: Piece) -> str:
    if isinstance(piece, str):
        return html.escape(_LIVE.sub(rf"\g<0>{_BREAK}", printable(piece)), quote=False)
    if isinstance(piece, Strong):
        text = _marked_up(piece.text)
        return text if "*" in text else f"*{text}*"
    url = quote(piece.url, safe="%/:?#[]@!$&'()*+,;=", errors="replace")
    return f"<{html.escape(url, quote=False)}|{_marked_up(piece.text)}>"
