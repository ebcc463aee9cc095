import json
import random
import subprocess
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb import Hive
from tests.support.scripted import Say, ScriptedServer, delegate, fail, python, tool

NO_WAIT = {"retry-after-ms": "1"}


def output_limit(request):
    return request.body.get("max_tokens") or request.body["max_completion_tokens"]


def greedy(request):
    """A reply that is billed all that it may be, and asks for another turn."""
    return Say(calls=[("send_message", {"message": "more"})], usage=(500, output_limit(request)))


class Biller:
    """A provider that behaves at random within the protocol, and keeps its own books."""

    def __init__(self, seed, workers, rates):
        self.random, self.workers, self.rates = random.Random(seed), workers, rates
        self.billed = 0.0
        self.lock = threading.Lock()

    def __call__(self, request):
        with self.lock:
            luck = self.random.random()
            if luck < 0.1:
                return fail(self.random.choice([429, 500, 503]), headers=NO_WAIT)
            limit = output_limit(request)
            prompt_tokens = len(json.dumps([request.messages, request.body["tools"]])) // 4
            usage = prompt_tokens, self.random.choice([min(limit, 5), limit // 2, limit])
            self.billed += (usage[0] * self.rates[0] + usage[1] * self.rates[1]) / 1e6
        if luck < 0.14:
            return Say("half an", usage=usage, cut=True)
        if luck < 0.2:
            return Say("too long", usage=usage, finish="length")
        if "agent" in request.tools and not request.results:
            return delegate(*["work"] * self.workers, usage=usage) if self.workers else Say("done", usage=usage)
        return Say("done", usage=usage) if luck < 0.7 else Say(calls=[("glob", {"pattern": "*"})], usage=usage)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    workers=st.integers(0, 12),
    rates=st.tuples(st.sampled_from([0, 0.1, 3, 15]), st.sampled_from([0, 0.4, 15, 75])),
    cap=st.sampled_from([0, 0.002, 0.05, 0.3, 2, 20]),
)
def test_spend_never_passes_the_cap_and_the_table_has_what_was_billed(seed, workers, rates, cap):
    with ScriptedServer() as server:
        server.otherwise = biller = Biller(seed, workers, rates)
        hive = Hive(model="custom:m", base_url=server.url, prices={"custom:m": rates}, budget=cap, max_workers=8)
        result = hive.dispatch("go")
    calls = hive.sql("FROM calls WHERE run_id = ?", [result.run_id])
    assert len(calls) == len(server.requests)
    assert calls.cost.sum() == pytest.approx(result.cost.total)
    assert biller.billed - 1e-9 <= result.cost.total <= cap + 1e-9
    if not calls.estimated.any():
        assert result.cost.total == pytest.approx(biller.billed)


def test_at_the_cap_the_run_keeps_what_it_has_and_says_how_to_go_on(hive, server):
    server.script(delegate("cheap", "dear"))
    server.on("cheap", "a finding")
    server.otherwise = lambda request: Say(calls=[("glob", {"pattern": "*"})], usage=(500, output_limit(request)))
    result = hive.dispatch("go", budget=0.05)
    assert result.status == "capped"
    assert "higher --budget" in result.error
    assert result.cost.total <= 0.05
    assert hive.sql("SELECT report FROM agents WHERE name = 'w1'").report[0] == "a finding"


def test_a_capped_run_changes_no_variable(server):
    namespace = {}
    server.script(python("x = 1", keep=["x"]))
    server.otherwise = greedy
    with Hive(namespace=namespace, budget=0.05) as hive:
        assert hive.dispatch("go", out="answer").status == "capped"
    assert namespace == {}


def test_a_small_cap_lowers_the_output_limit_so_that_workers_need_not_queue(hive, server):
    together = threading.Barrier(8, timeout=20)
    server.script(delegate(*["work"] * 8), "done")
    server.on("work", *[lambda _: (together.wait(), "ok")[1]] * 8)
    assert hive.dispatch("go", budget=0.1).success
    assert server.last.results == ["ok"] * 8


def test_a_reply_cut_by_the_lowered_limit_is_asked_again_with_more_room_or_fails(hive, server):
    server.script(delegate(*["short"] * 7, "long"), "done")
    server.on("short", *["ok"] * 7)
    server.on("long", lambda request: Say("half", finish="length", usage=(100, output_limit(request))), "whole")
    assert hive.dispatch("go", budget=0.1).success
    assert server.last.results[-1] == "whole"

    server.otherwise = lambda request: Say("half", finish="length", usage=(100, output_limit(request)))
    assert hive.dispatch("go", budget=0.02).status == "capped"
    assert "max_output_tokens" in hive.dispatch("go").error


def test_a_call_that_reports_no_usage_is_charged_a_marked_estimate(hive, server):
    server.script(Say("an answer", usage=None))
    result = hive.dispatch("go")
    assert result.estimated
    assert result.cost.total > 0
    assert hive.sql("SELECT estimated FROM calls").estimated.tolist() == [True]


def test_an_unknown_price_is_null_and_a_token_cap_applies(hive, server):
    server.script("ok")
    assert hive.dispatch("go", model="custom:unpriced").cost.total is None
    assert hive.sql("SELECT cost FROM calls").cost.isna().all()

    hive.token_budget, server.otherwise = 30_000, greedy
    result = hive.dispatch("go", model="custom:unpriced")
    assert "token_budget" in result.error
    assert result.usage.total <= 30_000


def test_an_explicit_budget_with_an_unknown_price_says_how_to_set_it(hive, server):
    assert "Hive.prices" in hive.dispatch("go", model="custom:unpriced", budget=1).error
    assert server.requests == []


def test_the_daily_cap_holds_across_processes_and_counts_earlier_runs(hive, server):
    server.script(Say("ok", usage=(1000, 15_000)))
    hive.dispatch("before any daily cap was set")
    server.otherwise = greedy
    program = "from hive_nb import Hive; print(Hive(daily_budget=0.2).dispatch('go').error)"
    kernels = [subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert all("daily_budget" in kernel.communicate()[0] for kernel in kernels)
    assert 0.15 < hive.sql("SELECT sum(cost) AS cost FROM calls").cost[0] <= 0.2


@pytest.mark.parametrize(
    ("retry", "heard"),
    [("one two three", "one two three"), ("uno", "one two\n\n[The reply started again]\nuno")],
)
def test_a_cut_stream_is_tried_again_without_doubled_text(hive, server, retry, heard):
    server.script(Say("one two", cut=True), retry)
    pieces = []
    assert hive.dispatch("go", on_text=pieces.append).text == retry
    assert "".join(pieces) == heard


def test_a_cut_stream_runs_no_tool(hive, server):
    ran = []

    @hive.tool
    def charge_card() -> None:
        ran.append(1)

    server.script(Say(calls=[("charge_card", {})], cut=True), tool("charge_card"), "done")
    assert hive.dispatch("go").success
    assert ran == [1]


def test_the_cap_holds_after_an_earlier_cell_has_grown(hive, server):
    server.otherwise = lambda request: Say("ok", usage=(len(json.dumps(request.messages)) // 2, 1))
    for prompt, cell in (("a", "a"), ("b", "b"), ("a " * 100_000, "a")):
        hive.dispatch(prompt, follow_up=True, cell_id=cell)
    assert hive.dispatch("c", follow_up=True, cell_id="c", budget=0.02).cost.total <= 0.02
