"""A coding CLI in an ordinary run."""

from dataclasses import make_dataclass

import pytest

from tests.support.scripted import delegate, tool

SPENDS_ITS_SHARE = """\
task()
share = float(sys.argv[-1].removeprefix("--max-budget-usd="))
open(f"share-{os.getpid()}", "w").write(str(share))
while len([name for name in os.listdir() if name.startswith("share-")]) < 3: time.sleep(0.01)
say(type="result", subtype="error_max_budget_usd", total_cost_usd=share)
"""


def test_workers_at_once_share_one_cap_and_leave_the_coordinator_its_answer(stand_in, server, hive, project):
    stand_in(SPENDS_ITS_SHARE)
    server.script(delegate("a", "b", "c", role="claude", usage=(1, 1)), "They ran out.")

    result = hive.dispatch("Use Claude Code.", approve="auto", budget=1)

    assert [float(file.read_text()) for file in project.glob("share-*")] == pytest.approx([0.25] * 3, abs=0.001)
    assert "stopped at its share of the budget" in server.last.results[0]
    assert result.text == "They ran out."
    assert result.cost.total == pytest.approx(0.75, abs=0.001)


def test_it_starts_only_with_a_yes_and_never_replays(stand_in, server, hive, project):
    stand_in("task(); open('starts', 'a').write('x'); finish(sys.argv[sys.argv.index('--model') + 1])")
    start = tool("agent", role="claude", task="Edit.", model="anthropic:opus")
    server.script(*[start, "Over."] * 3)

    assert "Nobody could be asked for approval to start Claude Code" in hive.dispatch("Use it.", replay=True).error
    assert not (project / "starts").exists()
    results = [hive.dispatch("Use it.", replay=True, on_approve=lambda _: True) for _ in range(2)]

    assert server.last.results == ["opus"]
    assert len(server.requests) == 6
    assert results[1].irreversible == ["Claude Code"]
    assert results[1].cost.total is None


def test_with_nobody_to_ask_its_request_is_denied_and_the_run_fails(stand_in, hive):
    stand_in("""\
task()
request = dict(subtype="can_use_tool", tool_name="Bash", input={"command": "ls"})
say(type="control_request", request_id="1", request=request)
finish(hear()["response"]["response"]["behavior"])""")

    result = hive.dispatch("Go.", role="claude", approve="auto")

    assert result.text == "deny"
    assert "let Claude Code run a command with no sandbox" in result.error


def test_a_price_that_it_only_guessed_is_stored_as_unknown(stand_in, hive):
    usage = {"x": {"inputTokens": 7, "outputTokens": 3, "costBasis": "unknown"}}
    stand_in(f"task(); finish('Done.', total_cost_usd=0.5, modelUsage={usage})")

    result = hive.dispatch("Go.", role="claude", approve="auto")

    assert (result.usage.total, result.cost.total) == (10, None)


def test_it_hears_the_earlier_turns_and_its_answer_is_bound(stand_in, server, hive):
    stand_in("finish(json.dumps({'heard': 'Blue.' in task()}))")
    server.script("Blue.")
    hive.dispatch("Pick a colour.", session="s")
    schema = make_dataclass("Answer", [("heard", bool)])

    assert hive.dispatch("Use it.", session="s", role="claude", approve="auto", schema=schema).value.heard
