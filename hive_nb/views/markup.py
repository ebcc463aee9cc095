"""Text from models and data as safe HTML: none of it runs, and none of it loads anything."""

from __future__ import annotations

import re
from functools import cache
from html import escape

import nh3
from markdown_it import MarkdownIt

from hive_nb.text import printable

# Styles are inline and use no theme variable, since that is all that a saved, untrusted notebook keeps.
# Greys are translucent, so they suit light and dark themes alike.
MUTED = "color:#808080"
COLOURS = {"success": "#2e9e4f", "warning": "#c77700", "error": "#e5484d", "info": "#808080"}
_BLOCK = (
    "margin:4px 0;padding:6px 8px;white-space:pre-wrap;overflow:auto;max-height:24em;font-size:12px;"
    "line-height:1.35;background-color:rgba(128,128,128,0.1)"
)
_CODE_IN_MARKDOWN = re.compile(r"(^```.*?^```|`[^`\n]+`)", re.DOTALL | re.MULTILINE)


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"]).disable("image")


def markdown(text: str) -> str:
    clean = nh3.clean(_parser().render(printable(text)), url_schemes={"http", "https", "mailto"})
    return clean.replace("<pre>", f'<pre style="{_BLOCK}">').replace("<table>", '<table style="margin-left:0">')


def inert_markdown(text: str) -> str:
    """For viewers that take Markdown: no HTML, no image, and no price read as maths."""
    pieces = _CODE_IN_MARKDOWN.split(printable(text))
    pieces[::2] = [re.sub(r"\\?(\$|<|!(?=\[))", r"\\\1", piece).replace("![", "!\\[") for piece in pieces[::2]]
    return "".join(pieces)


def plain(text: str) -> str:
    return escape(printable(text))


def coloured(text: str, level: str) -> str:
    return f'<span style="color:{COLOURS[level]}">{plain(text)}</span>'


def block(text: str, language: str = "text") -> str:
    lines = [plain(line) for line in text.rstrip().split("\n")]
    if language == "diff":
        tints = {"+": COLOURS["success"], "-": COLOURS["error"]}
        lines = [f'<span style="color:{tints[line[0]]}">{line}</span>' if line[:1] in tints else line for line in lines]
    content = "\n".join(lines)
    return f'<pre style="{_BLOCK}">{content}</pre>'
