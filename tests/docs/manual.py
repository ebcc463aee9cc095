"""The manual's pages, as a Markdown renderer reads them."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def tokens(path):
    return MarkdownIt().enable("table").parse(path.read_text("utf-8"))
