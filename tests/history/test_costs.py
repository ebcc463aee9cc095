import base64
import io
import re
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_nb.engine.usage import Usage
from hive_nb.errors import HiveError
from hive_nb.history.cost_text import summary
from hive_nb.history.costs import GROUPINGS
from hive_nb.history.repricing import PRICED_CALLS, cost_sql, savings_sql
from hive_nb.providers.prices import Period, Price, Rates
from tests.support.scripted import Say, delegate


def test_every_grouping_adds_up_to_what_the_runs_cost(hive, server, ask, project):
    assert all(hive.costs.table(by).empty for by in GROUPINGS)
    server.on("look", Say("Seen.", usage=(1000, 0)))
    spent = [ask("first", delegate("look"), "Done.", cell_id="a"), ask("edited", cell_id="a"), ask("no cell")]
    server.script("Alone.")
    spent.append(hive.dispatch("alone", session="report"))
    tables = {by: hive.costs.table(by) for by in GROUPINGS}
    for by, table in tables.items():
        assert table.columns[0] == by
        assert table.cost.sum() == pytest.approx(sum(result.cost.total for result in spent))
        assert (table.calls.sum(), table.input_tokens.sum(), table.output_tokens.sum()) == (6, 1500, 50)
    assert tables["role"].role.tolist() == ["explore", "coordinator"]
    assert dict(tables["cell"][["prompt", "calls"]].values) == {"edited": 4, "no cell": 1, "alone": 1}
    assert tables["session"].name.fillna("").tolist() == ["", "report"]
    assert tables["project"].project.tolist() == [str(project)]


def test_unknown_and_estimated_costs_say_so(hive, spend):
    spend({"model": "custom:unpriced", "cost": None})
    assert summary(hive.costs.table())[0] == "An unknown amount on 1 call."
    assert hive.costs.table("day").cost.isna().all()
    spend({"estimated": True})
    table = hive.costs.table().set_index("model")
    assert pd.isna(table.cost["custom:unpriced"])
    assert table.estimated_calls["custom:scripted"] == 1
    said = " ".join(summary(hive.costs.table("project")))
    assert all(
        part in said
        for part in ("About $0.50 plus an unknown amount", "No price is known for 1 call", "upper estimate")
    )


@pytest.fixture
def kathmandu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "NPT-5:45")
        time.tzset()
        yield
    time.tzset()


def test_days_and_dates_are_local(hive, spend, kathmandu):
    spend({"cost": 1}, at=datetime(2026, 3, 1, 18, 14, 59, tzinfo=UTC))
    spend({"cost": 2}, at=datetime(2026, 3, 1, 18, 15, tzinfo=UTC))
    days = hive.costs.table("day")
    assert dict(zip(days.day.dt.day, days.cost, strict=True)) == {1: 1, 2: 2}
    assert hive.costs.table(since="2026-03-02").cost.sum() == hive.costs.table(day=date(2026, 3, 2)).cost.sum() == 2
    assert hive.costs.table(until="2026-03-02").cost.sum() == 1


def test_calls_are_chosen_by_age_model_project_and_prompt(hive, spend):
    spend({"cost": 1}, at=datetime.now(UTC) - timedelta(days=8), prompt="100% of Zoë's")
    spend({"cost": 2, "model": "x:it's"}, project="/elsewhere")
    for options, expected in [
        ({"since": "7d"}, 2),
        ({"since": "2w"}, 3),
        ({"since": "today"}, 2),
        ({"model": "x:it's"}, 2),
        ({"project": "/elsewhere"}, 2),
        ({"search": "% of zoë'"}, 1),
    ]:
        assert hive.costs.table(**options).cost.sum() == expected
    for options in ({"since": "last week"}, {"since": "9" * 30 + "d"}, {"by": "modle"}, {"on": "openai:no-such"}):
        with pytest.raises(HiveError):
            hive.costs.table(**options)


def test_cache_savings_are_net_of_the_surcharge_on_writes(hive, spend):
    hive.prices = {"custom:scripted": [10, 20, 1, 12.5]}
    spend({"input_tokens": 10**6, "cached_tokens": 600_000, "cache_write_tokens": 400_000})
    spend({"model": "custom:unpriced", "cost": None, "cached_tokens": 10})
    savings = hive.costs.table().cache_savings
    assert savings[0] == pytest.approx(0.6 * 9 - 0.4 * 2.5)
    assert pd.isna(savings[1])


def test_another_model_is_priced_without_its_key_and_replays_stay_free(hive, spend):
    spend({}, {"cost": None}, {"replayed": True, "cost": 0})
    listed = hive.list_models("anthropic").iloc[0]
    table = hive.costs.table(on="anthropic")
    assert table.cost_on.sum() == pytest.approx(2 * (1000 * listed.input + 100 * listed.output) / 1e6)
    assert listed.model in summary(table)[-1]
    assert hive.costs.table(on="local").cost_on.sum() == 0


RATE, TOKENS = st.floats(0, 100), st.integers(0, 400_000)
TIERS = st.tuples(*(st.builds(Rates, RATE, RATE, RATE, RATE, st.just(above)) for above in (-1, 200_000)))
WHEN = st.sampled_from([("",), ("2026-06-01",), ("", "00:30:00", "16:30:00"), ("", "16:30:00", "00:30:00")])
PERIODS = st.builds(lambda tiers, fee, when: Period(tiers, fee, *when), TIERS, st.floats(0, 1), WHEN)


@given(
    st.lists(PERIODS, min_size=1, max_size=3).map(Price),
    st.builds(Usage, TOKENS | st.just(200_000), TOKENS, TOKENS, TOKENS),
    st.datetimes(datetime(2026, 1, 1), datetime(2027, 1, 1), timezones=st.just(UTC)),
)
def test_repricing_agrees_with_billing_on_tiers_dates_and_hours(price, usage, when):
    columns = "input_tokens, output_tokens, cached_tokens, cache_write_tokens, started_at"
    cost, saved = duckdb.execute(
        f"WITH calls({columns}) AS (VALUES (?, ?, ?, ?, ?::TIMESTAMPTZ)) "
        f"SELECT {cost_sql(price)}, {savings_sql(price)} FROM {PRICED_CALLS}",
        [usage.input, usage.output, usage.cached, usage.cache_write, when.isoformat()],
    ).fetchone()
    assert cost == pytest.approx(price.cost(usage, when).total, abs=1e-9)
    assert cost + saved == pytest.approx(price.cost(Usage(usage.input, usage.output), when).total, abs=1e-9)


def test_a_plot_keeps_every_dollar_and_reads_no_label_as_maths(hive, spend):
    hive.costs.plot().savefig(io.BytesIO())
    for number in range(20):
        spend({"cost": number or None}, prompt=f"from $\\frac to ${number}")
    figure = hive.costs.plot("cell")
    assert sum(bar.get_width() for bar in figure.axes[0].patches) == sum(range(20))
    assert figure.axes[0].get_yticklabels()[-1].get_text() == "6 others"
    assert figure.axes[0].texts[-1].get_text().endswith("+ unknown")
    for by in ("cell", "day"):
        hive.costs.plot(by, on="local").savefig(io.BytesIO())


def test_the_magic_returns_the_frame_and_shows_one_chart(kernel, spend):
    spend({}, {"cost": None})
    spend({}, project="/elsewhere")
    cell = kernel.must("df = %hive_cost --by=day --since 7d --here --plot")
    assert "$0.50 plus an unknown amount on 2 calls." in cell.text
    assert base64.b64decode(cell.shown("image/png")).startswith(b"\x89PNG")
    assert kernel.value("df.calls.tolist()") == [2]
    assert "--by needs a value" in kernel.run("%hive_cost --by --plot").error
    assert "--by day" in kernel.run("%hive_cost day").error


def test_the_manual_explains_every_table_and_column(hive):
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "tables.md").read_text("utf-8")
    sections = dict(re.findall(r"(?ms)^### `(\w+)`$(.*?)(?=^#|\Z)", page))
    tables = hive.sql("SELECT name, column_names FROM (SHOW ALL TABLES)")
    assert sections.keys() == set(tables.name)
    for name, columns in tables.values:
        if (other := re.search(r"\w+\.md", sections[name])) and "|" not in sections[name]:
            assert {*columns} <= set(re.findall(r"`(\w+)`", (docs / other[0]).read_text("utf-8"))), name
        else:
            assert re.findall(r"(?m)^\| `(\w+)` \| \S.* \|$", sections[name]) == [*columns], name
