"""Turns a downloaded page into text that is worth a model's tokens."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urljoin

_NOT_CONTENT = "script, style, template, svg, iframe, nav, select, button, [hidden], [aria-hidden=true]"


class Page(NamedTuple):
    url: str
    media_type: str
    encoding: str | None
    body: bytes
    cut: bool


def readable_text(page: Page, redact: Callable[[str], str]) -> str:
    if "html" not in page.media_type:
        return redact(page.body.decode(page.encoding or "utf-8-sig", "replace"))
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    soup = BeautifulSoup(page.body, "html.parser", from_encoding=page.encoding)
    title = soup.title.extract().get_text(strip=True) if soup.title else ""
    for element in soup.select(_NOT_CONTENT):
        element.extract()
    for picture in soup.select("img"):
        picture.replace_with(str(picture.get("alt", "")))
    for link in soup.select("a[href]"):
        try:
            link["href"] = urljoin(page.url, str(link["href"]))
        except ValueError:
            link.unwrap()
    converter = MarkdownConverter(heading_style="atx", escape_underscores=False, escape_asterisks=False)
    return redact(re.sub(r"\n{3,}", "\n\n", f"{title}\n\n{converter.convert_soup(soup)}").strip())
