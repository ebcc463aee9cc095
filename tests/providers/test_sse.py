import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_nb.providers.sse import MAX_EVENT_BYTES, EventParser, EventTooLarge

lines = st.text(st.sampled_from("a :{}\u2028\u2029\x85\x0b\x1c公😀"), max_size=8)


def read(*pieces):
    parser = EventParser()
    return [event for piece in pieces for event in parser.feed(piece)] + parser.finish()


@given(
    st.lists(st.lists(lines, min_size=1, max_size=3), max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\ufeff", ": comment\n", "event: x\nid: 1\n\n"]),
    st.lists(st.integers(0, 200)),
)
def test_events_survive_any_line_ending_and_any_split(events, ending, opening, cuts):
    body = (opening + "".join("".join(f"data: {x}{ending}" for x in event) + ending for event in events)).encode()
    cuts = sorted(cuts)
    pieces = [body[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert read(*pieces) == ["\n".join(event) for event in events]


@pytest.mark.parametrize("ending", [b"", b"\n", b"\r"])
def test_the_space_and_the_last_blank_line_are_optional(ending):
    assert read(b"data:a\n\ndata:  b" + ending) == ["a", " b"]


@pytest.mark.parametrize("piece", [b"x" * 2**20, b"data: " + b"x" * 2**20 + b"\n"], ids=["line", "lines"])
def test_an_endless_event_is_refused(piece):
    with pytest.raises(EventTooLarge):
        read(*[piece] * (MAX_EVENT_BYTES // 2**20 + 1))
