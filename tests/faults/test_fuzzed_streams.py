"""Whatever a model's server sends, the run ends with an answer or one clear line, and the tables stay readable."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_nb import Hive
from hive_nb.providers.local import mending, transcript, wishes
from hive_nb.providers.local.numbers import unsupported_numbers
from hive_nb.providers.sse import EventParser
from tests.faults.mangling import examples, mangled_json, soup, spliced
from tests.providers.conftest import loopback  # noqa: F401 (a fixture)
from tests.providers.driver import MODELS
from tests.providers.streams import EVENTS, sse, stream
from tests.support.scripted import Raw

CALLS = [("cells", {"search": "x"})]
COMPLAINT = {"error": {"message": "No", "code": "x", "type": "x", "details": [{"retryDelay": "0s"}], "metadata": {}}}


@examples(150)
@given(st.lists(st.sampled_from([b"data", b":", b" ", b"\n", b"\r", b"id", b"\xc3", b"\xab", b"x"])), st.data())
def test_events_are_those_of_the_standard_however_the_bytes_are_split(pieces, data):
    body, expected, lines = b"".join(pieces), [], []
    for line in [*re.split(rb"\r\n|\r|\n", body), b""]:
        if found := re.fullmatch(rb"data(?:: ?(.*))?", line):
            lines.append(found[1] or b"")
        elif not line and lines:
            expected.append(b"\n".join(lines).decode(errors="replace"))
            lines = []
    cuts, parser = sorted(data.draw(st.lists(st.integers(0, len(body))))), EventParser()
    chunks = [body[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert [event for chunk in chunks for event in parser.feed(chunk)] + parser.finish() == expected


@st.composite
def damaged_replies(draw, protocol):
    events = EVENTS[protocol]("text", CALLS, "hm")
    at = draw(st.sampled_from([at for at, event in enumerate(events) if event != "[DONE]"]))
    mangled = mangled_json(events[at]).map(lambda event: sse(*events[:at], event.decode(), *events[at + 1 :]))
    shuffled = st.lists(st.sampled_from(events), max_size=20).map(lambda chosen: sse(*chosen, events[-1]))
    refusal = st.builds(
        Raw,
        mangled_json(COMPLAINT),
        st.sampled_from([200, 400, 401, 404, 429, 500]),
        st.fixed_dictionaries({"retry-after": st.sampled_from(["nan", "-1", "1e999", "Fri, 99 Dec 99999", "²"])}),
    )
    return draw(st.one_of(mangled, mangled, shuffled, spliced(sse(*events))).map(Raw) | refusal)


@pytest.mark.parametrize("protocol", EVENTS)
def test_a_damaged_reply(loopback, protocol):  # noqa: F811
    runs = []

    @examples(25)
    @given(damaged_replies(protocol))
    def run(reply):
        replies = [reply]
        loopback.otherwise = lambda _: replies.pop() if replies else Raw(stream(protocol, "ok"))
        runs.append(result := hive.dispatch("Go"))
        assert result.success or not re.search(r"\n|^\w+(Error|Exception|Iteration): ", result.error), result.error
        assert result.cost.total >= 0
        json.dumps(loopback.last.body, allow_nan=False)

    with Hive(model=MODELS[protocol], max_retries=0) as hive:
        run()
        assert len(hive.sql("FROM runs WHERE status != 'running'")) == len(runs)


@examples(100)
@given(
    soup(
        *("sales", "df", "=", "df = pd.read_csv('sales.csv')\n", "x = sales.a\n", "print(x)\n", "(", ")", "[0]", "*"),
        *("del sales[0]\n", "a, b = 1, 2\n", "for x in y: pass\n", "+1" * 3000, "1,234", "1e999", "%"),
        *("save it as", "named", "[Kept x: int.]", "Variables:\n", "Not described: ", "df: DataFrame, 3 rows\n"),
    )
)
def test_what_the_embedded_model_reads_and_writes(text):
    assert all(name in text for name in [*wishes.requested_names(text), *transcript.variables(text)])
    assert unsupported_numbers(text, "") == [] or re.search(r"\d", text)
    try:
        code = mending.mended(text, text, {"sales": ["sales: DataFrame, 3 rows", "columns: a int64"]}, [text])
    except (SyntaxError, ValueError, RecursionError):  # The model is told, and tries again.
        return
    assert mending.names_used(code) <= mending.names_used(mending.with_echo(code))
