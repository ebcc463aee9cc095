import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_nb import Hive, HiveError
from hive_nb.notebook.fixing import MaskedCell
from tests.support.kernel import Kernel
from tests.support.scripted import python


def new_cells(cell):
    return [payload["text"] for payload in cell.reply["payload"] if payload["source"] == "set_next_input"]


def test_a_fix_is_shown_as_a_difference_and_offered_in_a_new_cell_with_its_password(kernel, server):
    broken = 'total = sum(pricez)\nlogin(password="hunter2hunter2")\nlogin("hunter2hunter2")  # <b>'
    corrected = broken.replace("pricez", "prices")
    masked = corrected.replace("hunter2hunter2", "[secret 1]", 1).replace("hunter2hunter2", "[secret 2]")
    server.script(python("prices"), f"Not this:\n```python\npricez\n```\nA typo.\n```python\n{masked}\n```")
    kernel.must("prices = [5, 10]")
    assert not kernel.run(broken).ok
    kernel.must("'a later cell that works'")

    cell = kernel.must("%hive --fix keep the names")
    assert all(part in server.requests[0].prompt for part in ("sum(pricez)", "NameError", "keep the names"))
    assert "[5, 10]" in server.last.results[0]
    assert "-total = sum(pricez)\n+total = sum(prices)" in cell.text
    assert "# <b>" not in cell.shown("text/html")
    assert new_cells(cell) == [corrected]
    assert "hunter2" not in str([request.body for request in server.requests]) + str(cell.outputs)
    assert kernel.value("'total' in dir()") is False


def test_what_cannot_be_fixed_says_why(kernel, server):
    assert "No cell has failed" in kernel.run("%hive --fix").error
    kernel.run("import absent_package")
    assert "--fix cannot be used with --background" in kernel.run("%hive --fix --background").error
    assert server.requests == []
    server.script("Install it:\n```bash\npip install absent-package\n```")
    cell = kernel.must("%hive --fix")
    assert "No change to the cell was proposed" in cell.text
    assert new_cells(cell) == []


def test_a_syntax_error_from_before_hive_was_loaded_is_fixed(server, project):
    server.script("```python\nprint(1)\n```")
    with Kernel(project) as kernel:
        kernel.run("print(1")
        kernel.must("%load_ext hive_nb")
        assert new_cells(kernel.must("%hive --fix")) == ["print(1)"]
    assert "SyntaxError" in server.last.prompt


@pytest.mark.parametrize(("source", "reason"), [(" \n", "is empty"), ("x" * 50_001, "over 50,000 characters")], ids=len)
def test_an_empty_or_huge_cell_is_refused(source, reason):
    with pytest.raises(HiveError, match=reason):
        MaskedCell(Hive(), source)


SECRETS = st.text("abcdefXYZ0123456789", min_size=8, max_size=20).map("zq{}".format)
LINES = st.one_of(
    st.sampled_from(["x = 1", "", "s = '''", "```", "\tprint('[secret]')", "é = '$5'"]),
    SECRETS.map('connect(password="{}")'.format),
    SECRETS.map("%env MY_API_KEY={}".format),
    SECRETS.map("url = 'postgresql://me:{}@db/x'".format),
)


@given(st.lists(LINES, max_size=8))
def test_secrets_never_reach_the_prompt_and_always_return_to_their_places(lines):
    source = "\n".join(["first = 0", *lines, "last = 0"])
    cell = MaskedCell(Hive(), source)
    traceback = "\n".join(f"\x1b[32m      {number}\x1b[39m {line}" for number, line in enumerate(lines))
    fix = cell.fix_in(f"````python\n{cell.text}\nadded = 1\n````")
    assert "zq" not in cell.asking_to_fix(traceback) + cell.asking_to_explain() + fix.difference
    assert fix.source == f"{source}\nadded = 1"
