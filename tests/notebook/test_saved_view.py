"""What a cell leaves in the notebook."""

import json
from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st

from hive_nb.text import printable
from hive_nb.views import html, markup
from hive_nb.views.state import RunState
from tests.support.scripted import Say, delegate, python, tool

KEY = "sk-dummy0123456789abcdefghijklmnop"
PIECES = ["<img src=x>", "![a](http://127.0.0.1:9/a)", "[a](javascript:a)", "```python\n", "```", "<span class=k>"]
PIECES += ["|a|b|\n|:-|-:|\n|1|2|", "<script>", "</pre>", "'", '"', "#", "\n", "\r", "\t", " ", "$5", "def ", "&lt;"]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=20).map("".join)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(source)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def drawn(hive, prompt="go", **options):
    state = RunState()
    for event in hive.stream(prompt, **options):
        state.apply(event)
    return html.page(state)


@given(texts)
def test_model_text_runs_nothing_and_loads_nothing(text):
    page = Page(markup.markdown(text))
    assert not {"img", "script"} & set(page.tags)
    assert {name for name, _ in page.attributes} <= {"href", "rel", "title", "start", "class", "style"}
    assert not any(value.startswith("javascript") for name, value in page.attributes if name == "href")


@given(texts, st.sampled_from(["python", "bash", "diff", "text"]))
def test_highlighting_shows_exactly_the_code_that_is_approved(code, language):
    page = Page(markup.block(code, language))
    assert page.text == "\n" + printable(code).rstrip()
    assert set(page.tags) <= {"pre", "span"}


def test_a_one_line_answer_is_one_line_and_a_footer(kernel, server):
    server.script("It is 42.")
    (output,) = kernel.must("%hive go").outputs
    assert Page(output["data"]["text/html"]).tags == ["div", "p", "div", "span"]
    assert len(json.dumps(output["data"])) < 700


def test_a_frame_is_a_table_to_the_user_and_text_to_the_model(hive, server):
    code = f"print('before'); pd.DataFrame({{'<b>': range(100), 'key': '{KEY[:9]}' + '{KEY[9:]}'}})"
    server.script(python(code), "Done.")
    shown = drawn(hive)
    assert "<tr><th></th><th>&lt;b&gt;</th><th>key</th></tr>" in shown
    assert "before" in shown
    assert "The start of 100 rows × 2 columns" in shown
    assert KEY not in shown + repr(hive.last.steps)
    assert server.last.results[0].endswith("[100 rows x 2 columns]")


def test_a_plot_comes_between_the_answer_and_the_footer(kernel, server):
    server.script(python("import matplotlib.pyplot as plt\nplt.plot([1, 2])"), "Here.")
    answer, plot, footer = (output["data"] for output in kernel.must("%hive plot it").outputs)
    assert "Here." in answer["text/html"]
    assert "<img" not in answer["text/html"]
    assert plot["image/png"].startswith("iVBOR")
    assert "220 tokens" in footer["text/html"]


def test_only_the_embedded_models_code_is_unfolded(hive, server):
    server.script(python("6 * 7"), "42")
    events = list(hive.stream("go"))
    for model, is_open in (("custom:scripted", False), ("local:small", True)):
        state = RunState()
        for event in events:
            if hasattr(event, "model"):
                event.model = model
            state.apply(event)
        assert ("<details open>" in html.page(state)) is is_open


def test_memories_show_when_saved_and_when_used(hive, server):
    server.script(tool("remember", text="Active means an order in 90 days."), "Noted.", "Three.")
    assert 'Remembered: "Active means an order in 90 days."' in Page(drawn(hive, "Remember this.")).text
    assert "Recalled 1 note from memory</span></summary>" in drawn(hive, "How many active customers?")


def test_the_meter_is_saved_once_the_spend_matters(hive, server):
    server.script("Cheap.", Say("Dear.", usage=(500_000, 0)))
    assert "of $2.00" not in drawn(hive)
    assert "25% of $2.00" in drawn(hive)


def test_a_large_team_is_saved_folded_and_without_its_steps(hive, server):
    server.otherwise = Say("finding " * 2000, reasoning="musing")
    server.on("go", delegate(*(f"task {n}" for n in range(40))), "Done.")
    shown = drawn(hive, budget=50)
    assert "40 done" in shown
    assert "musing" not in shown
    assert len(shown) < 160_000


def test_a_runs_comm_closes_when_its_cell_runs_again(kernel, server):
    server.script("one", "two")
    kernel.must("%hive --out x go", cellId="a")
    held = kernel.value("len(get_ipython().kernel.comm_manager.comms)")
    kernel.must("%hive --fresh --out x go", cellId="a")
    assert kernel.value("len(get_ipython().kernel.comm_manager.comms)") == held > 0
    kernel.must("x = 0", cellId="a")
    assert kernel.value("get_ipython().kernel.comm_manager.comms") == {}
