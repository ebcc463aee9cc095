"""Every link in the manual leads somewhere, and every name that users type is in it."""

import re

import pytest

from hive_nb.configuration import TRAITS
from hive_nb.views.flags import FLAGS
from tests.docs.manual import PAGES, ROOT, tokens


def links(path):
    inline = [child for token in tokens(path) for child in token.children or ()]
    found = [child.attrGet("href") or child.attrGet("src") for child in inline]
    return [link for link in found if link and "://" not in link]


def anchors(path):
    """As GitHub makes them."""
    parsed = tokens(path)
    headings = [parsed[at + 1] for at, token in enumerate(parsed) if token.type == "heading_open"]
    texts = ["".join(child.content for child in heading.children) for heading in headings]
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_exist(page):
    for link in links(PAGES[page]):
        name, _, anchor = link.partition("#")
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    linked = {link.partition("#")[0] for link in links(PAGES["README.md"])}
    assert {f"docs/{page}" for page in PAGES if page != "README.md"} - linked == set()


def test_pages_that_the_code_names_exist():
    source = "\n".join(path.read_text("utf-8") for path in ROOT.glob("hive_nb/**/*.py"))
    assert set(re.findall(r"docs/([\w-]+\.md)", source)) - PAGES.keys() == set()


def test_every_setting_and_option_is_explained():
    settings, magics = (PAGES[page].read_text("utf-8") for page in ("settings.md", "magics.md"))
    assert [name for name in TRAITS if f"`{name}`" not in settings] == []
    assert [flag.name for flag in FLAGS if not re.search(rf"`{flag.name}[ `]", magics)] == []
