"""Every notebook in notebooks/ runs: the tour and the demo on the smallest real model, the rest on a script."""

import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.embedded import use_smallest_model
from tests.support.scripted import delegate, python, tool

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
AUDIT = """
orders = pd.read_csv("{}")
faults = {{
    "duplicates": orders.duplicated().sum(),
    "missing values": orders.revenue.isna().sum(),
    "negative amounts": (orders.revenue < 0).sum(),
}}
problem = max(faults, key=faults.get) if any(faults.values()) else "none"
print('{{"problem": "%s", "rows_affected": %d}}' % (problem, faults.get(problem, 0)))
"""


@pytest.fixture
def run(project):
    shutil.copy(NOTEBOOKS / "sample_data.py", project)

    def outputs_of(name):
        notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4)
        NotebookClient(notebook, timeout=600).execute()
        shown = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        return [output.get("data", {"text/plain": output.get("text")}) for output in shown]

    return outputs_of


def text_of(outputs):
    return "\n".join(output["text/plain"] for output in outputs)


def says_what_it_computed(code, **arguments):
    return python(code, **arguments), lambda request: request.results[-1]


def test_no_notebook_is_committed_with_outputs():
    cells = [cell for path in NOTEBOOKS.glob("*.ipynb") for cell in nbformat.read(path, 4).cells]
    assert len(cells) > 40
    assert [cell for cell in cells if cell.get("outputs")] == []


@pytest.mark.timeout(900)
def test_the_tour_runs_with_no_key(run, monkeypatch):
    use_smallest_model(monkeypatch)
    text = text_of(run("0-tour"))
    assert "local:SmolLM2-360M" in text
    assert "Undone: answer" in text


def test_the_demo(run, server):
    server.script(*says_what_it_computed("sales.groupby('region').revenue.sum().nlargest(1).to_dict()"))
    text = text_of(run("demo"))
    assert text.count(text.partition("to compare: ")[2].partition("\n")[0]) == 3


def test_auditing_files(run, server):
    server.otherwise = lambda r: r.results[0] if r.results else python(AUDIT.format(r.prompt.split("`")[1]))
    text = text_of(run("1-audit-files"))
    assert "40 of 40 items" in text
    assert text.count("exports/orders-") == 12


def test_explaining_a_change(run, server):
    server.script(delegate("price", "mix", "churn"), python("sales.groupby('product').units.sum().plot.bar()"), "Mix.")
    for task, column in (("price", "price"), ("mix", "product"), ("churn", "customer")):
        server.on(task, *says_what_it_computed(f"sales.groupby(sales.day.dt.month)['{column}'].nunique()"))
    outputs = run("2-explain-a-change")
    assert "3 workers" in text_of(outputs)
    assert any("image/png" in output for output in outputs)


def test_cleaning_a_frame(run, server, monkeypatch):
    monkeypatch.setenv("HIVE_APPROVE", "auto")
    server.script(*says_what_it_computed("customers = customers.drop_duplicates()", keep=["customers"]))
    outputs = run("3-clean-a-frame")
    assert "customers: replaced, DataFrame, 200 rows" in text_of(outputs)
    assert outputs[-1]["text/plain"] == "212"


def test_rerunning_a_report(run, server, project):
    server.script(*says_what_it_computed("sales.groupby('region').revenue.sum()"))
    assert "(False, 0.0002" in text_of(run("4-rerun-a-report"))
    assert "(True, 0.0)" in text_of(run("4-rerun-a-report"))
    assert "groupby" in (project / "report.hive.json").read_text()


def test_teaching_a_definition(run, server):
    server.script(tool("remember", text="An active customer has an order in the last 90 days."), "Noted.", "Some.")
    run("5-teach-a-definition")
    assert len(server.last.messages) == 2
    assert "90 days" in server.last.prompt


def test_analysing_cost(run, server):
    server.script(*says_what_it_computed("sales.groupby('product').revenue.sum().idxmax()"))
    outputs = run("6-analyse-cost")
    assert any("image/png" in output for output in outputs)
    assert "Which product earns most" in outputs[-1]["text/plain"]
