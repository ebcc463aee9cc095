"""Text from models and data as safe HTML: none of it runs, and none of it loads anything."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from html import escape
from itertools import groupby
from typing import Any

import nh3
from markdown_it import MarkdownIt
from pygments.lexers import get_lexer_by_name
from pygments.token import Token

from hive_nb.engine.tools import TablePreview
from hive_nb.text import counted, one_line, printable

# Styles are inline and use no theme variable, since that is all that a saved, untrusted notebook keeps.
# Greys are translucent, so they suit light and dark themes alike.
MUTED = "opacity:0.65"
SMALL = "font-size:12px"
COLOURS = {"success": "#2e9e4f", "warning": "#c77700", "error": "#e5484d", "active": "#2196f3"}
_FIXED = f"padding:4px 8px;white-space:pre-wrap;overflow:auto;max-height:24em;font-family:monospace;{SMALL}"
_CODE = f"{_FIXED};margin:4px 0;border:1px solid rgba(128,128,128,0.25);background-color:rgba(128,128,128,0.08)"
_TABLE = "margin:4px 0 8px;display:block;overflow:auto"
_CODE_IN_MARKDOWN = re.compile(r"(^```.*?^```|`[^`\n]+`)", re.DOTALL | re.MULTILINE)
# With HTML off in the parser, these can come only from the parser itself.
_ATTRIBUTES = {"a": {"href", "title"}, "ol": {"start"}, "span": {"class"}, "td": {"style"}, "th": {"style"}}
_LANGUAGES = {"python": "python", "py": "python", "bash": "bash", "sh": "bash", "sql": "sql"}
_LONGEST_HIGHLIGHTED = 10_000
# Jupyter and nbconvert colour these classes of Pygments as they colour the editor, in any theme.
_CLASSES = {Token.Keyword: "k", Token.Operator.Word: "k", Token.String: "s", Token.Number: "m", Token.Comment: "c"}


@cache
def _parser() -> MarkdownIt:
    options = {"html": False, "breaks": True, "highlight": lambda code, language, _: _highlighted(code, language)}
    return MarkdownIt("commonmark", options).enable(["table", "strikethrough"]).disable("image")


@lru_cache(maxsize=4)  # A long answer is drawn live, and at once again for saving.
def markdown(text: str) -> str:
    page = _parser().render(printable(text))
    clean = nh3.clean(page, attributes=_ATTRIBUTES, url_schemes={"http", "https", "mailto"})
    clean = clean.replace("<pre><code>", f'<pre class="highlight" style="{_CODE}">').replace("</code></pre>", "</pre>")
    clean = clean.replace("<table>", f'<table style="{_TABLE}">')
    return clean.replace("<p>", '<p style="margin:4px 0">')


def inert_markdown(text: str) -> str:
    """For viewers that take Markdown: no HTML, no image, and no price read as maths."""
    pieces = _CODE_IN_MARKDOWN.split(printable(text))
    pieces[::2] = [re.sub(r"\\?(\$|<|!(?=\[))", r"\\\1", piece).replace("![", "!\\[") for piece in pieces[::2]]
    return "".join(pieces)


def plain(text: str) -> str:
    return escape(printable(text))


def coloured(text: str, level: str) -> str:
    style = f"color:{COLOURS[level]}" if level in COLOURS else MUTED
    return f'<span style="{style}">{plain(text)}</span>'


def block(text: str, language: str = "text") -> str:
    """Code, a command or a difference, character for character."""
    return f'<pre class="highlight" style="{_CODE}">\n{_highlighted(printable(text).rstrip(), language)}</pre>'


def output(text: str) -> str:
    return f'<pre style="{_FIXED};margin:0;background:none">{plain(text.rstrip())}</pre>'


def table(preview: TablePreview) -> str:
    def row(cells: list[str], headings: int) -> str:
        tags = ["th"] * headings + ["td"] * len(cells)
        return "".join(f"<{tag}>{plain(one_line(cell, 60))}</{tag}>" for tag, cell in zip(tags, cells, strict=False))

    (header, *rows), (height, width) = preview.rows, preview.shape
    body = "".join(f"<tr>{row(cells, preview.index_columns)}</tr>" for cells in rows)
    is_whole = (len(rows), len(header) - preview.index_columns) == preview.shape
    size = f'<div style="{SMALL};{MUTED}">The start of {counted(height, "row")} × {counted(width, "column")}</div>'
    return (
        f'<table class="dataframe" style="{_TABLE};white-space:nowrap"><thead><tr>{row(header, len(header))}</tr>'
        f"</thead><tbody>{body}</tbody></table>{'' if is_whole else size}"
    )


def bar(share: float, level: str, *, width: int, start: float = 0, more: str = "") -> str:
    """A track with a filled part, which `more` may style further."""
    place = f"margin-left:{min(start, 0.98):.0%};width:{share:.0%}{more}"
    return (
        f'<span class="hive-track" style="display:inline-block;width:{width}px;background:rgba(128,128,128,0.2)">'
        f'<span style="display:block;height:6px;min-width:2px;background:{COLOURS[level]};{place}"></span></span>'
    )


def _highlighted(code: str, language: str) -> str:
    if language == "diff":
        tints = {"+": "success", "-": "error"}
        return "\n".join(coloured(x, tints[x[0]]) if x[:1] in tints else escape(x) for x in code.split("\n"))
    if language not in _LANGUAGES or len(code) > _LONGEST_HIGHLIGHTED:
        return escape(code)
    tokens = _lexer(_LANGUAGES[language]).get_tokens_unprocessed(code)
    runs = [(name, "".join(token[2] for token in run)) for name, run in groupby(tokens, lambda token: _class(token[1]))]
    if "".join(text for _, text in runs) != code:  # What is approved must be exactly what runs.
        return escape(code)
    return "".join(f'<span class="{name}">{escape(text)}</span>' if name else escape(text) for name, text in runs)


_lexer = cache(get_lexer_by_name)


@cache
def _class(kind: Any) -> str:
    return next((name for family, name in _CLASSES.items() if kind in family), "")
