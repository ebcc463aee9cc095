"""Strategies that damage good input. `FUZZ_TIMES=100` tries a hundred times as many examples."""

import copy
import json
import os
from contextlib import contextmanager

from hypothesis import Phase, settings
from hypothesis import strategies as st

from hive_nb.errors import HiveError

ODD_TEXT = ["", " ", "\n", "\r", "\0", "\ufeff", "\u2028", "\ud83d", "²", "٣", "İ", "公", "'", '"', "\\", "9" * 5000]
_ODD_JSON = ["1e999", "NaN", "9" * 400, "9" * 5000, "[" * 600 + "]" * 600, "[" * 100_000 + "]" * 100_000]
_ODD_VALUES = [None, True, 0, -5, 1.5, 2**63, "x", "../x", [], [1], [None], [[]], [{}], {}, {"a": 1}, *ODD_TEXT]
_RAW = "@raw@"


def examples(count):
    """Not shrunk: with a store behind each example, that would outlast the test's timeout."""
    times = int(os.environ.get("FUZZ_TIMES", "1"))
    return settings(max_examples=count * times, phases=[Phase.explicit, Phase.generate])


def soup(*words):
    """Text made of a grammar's own words, and of what parsers trip over."""
    piece = st.one_of(st.sampled_from(words), st.sampled_from(words), st.sampled_from(ODD_TEXT), st.characters())
    return st.lists(st.tuples(piece, st.sampled_from([" ", " ", ""])).map("".join), max_size=10).map("".join)


@st.composite
def mangled_json(draw, value):
    """Its JSON, with one part replaced or taken out."""
    holder, key = (root := [copy.deepcopy(value)]), 0
    for step in draw(st.sampled_from(list(_paths(value)))):
        holder, key = holder[key], step
    if holder is not root and draw(st.integers(0, 5)) == 5:
        del holder[key]
    else:
        holder[key] = draw(st.sampled_from([*_ODD_VALUES, *[_RAW] * len(_ODD_JSON)]))
    return json.dumps(root[0]).replace(f'"{_RAW}"', draw(st.sampled_from(_ODD_JSON))).encode()


def _paths(value):
    yield ()
    for key, part in value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else ()):
        yield from ((key, *path) for path in _paths(part))


@st.composite
def spliced(draw, content):
    """The bytes, with a few stretches replaced."""
    odd = st.sampled_from([text.encode(errors="surrogatepass") for text in ODD_TEXT])
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from(range(len(content) + 1)))
        end = start + draw(st.sampled_from([0, 1, 2, 20, len(content)]))
        content = content[:start] + draw(odd | st.binary(max_size=3)) + content[end:]
    return content


@contextmanager
def result_or_one_line():
    try:
        yield
    except HiveError as error:
        message = str(error)
    else:
        return
    assert message
    assert "\n" not in message
