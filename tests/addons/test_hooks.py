"""Every hook fires with the fields that docs/addons.md lists, and guards really guard."""

import re
import sys
import threading
from pathlib import Path

import anyio
import numpy as np
import pytest

from hive_nb import HiveError
from hive_nb.engine.hooks import NAMES
from tests.addons.driving import addon, run
from tests.support.scripted import Raw, Say, call, delegate, fail, tool

DOCS = Path(__file__).parents[2] / "docs" / "addons.md"
ECHO = ("echo", {"text": "a"})
CACHED = Raw(
    b'data: {"choices":[{"index":0,"delta":{"content":"done"},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,'
    b'"completion_tokens":1,"prompt_tokens_details":{"cached_tokens":5}}}\n\ndata: [DONE]\n\n'
)


@pytest.fixture
def echoed(hive):
    texts = []

    @hive.tool(read_only=True)
    def echo(text: str):
        texts.append(text)
        return text

    return texts


def documented_fields():
    rows = [
        line.split("|")[1:3]
        for line in DOCS.read_text().partition("\n## Hooks")[2].splitlines()
        if re.match(r"\| `\w+:[\w-]+`", line)
    ]
    return {name: set(re.findall("`(.+?)`", fields)) for names, fields in rows for name in re.findall("`(.+?)`", names)}


def test_every_hook_fires_with_its_documented_fields(hive, server, echoed):
    heard = {name: [] for name in NAMES}
    for name in NAMES:
        hive.hooks.on(name, heard[name].append)
    server.on("look", call(ECHO, reasoning="worker thinks"), "report")
    busy = fail(503, headers={"retry-after": "0"})
    server.script(busy, call(ECHO, ("send_message", {"message": "hi"}), reasoning="hm"), delegate("look"), CACHED)
    first = hive.dispatch("go")
    assert first.success, first.error

    hive.tool(anyio.sleep_forever, name="hang")
    hive.stall_timeout = 1
    server.script(Say("late", wait=30), tool("hang"))
    assert "Stalled" in hive.dispatch("slow model").error
    assert "Stalled" in hive.dispatch("slow tool").error
    hive.addons.unmount(hive.addons.mount(addon("passing")))
    hive.match_skill("profile-frame")
    hive.use_provider("custom", "other", base_url=server.url, api_key="dummy-key-123")

    documented = documented_fields()
    assert documented.keys() == set(NAMES)
    for name, events in heard.items():
        assert events, name
        assert all(documented[name] | {"name", "timestamp"} <= vars(event).keys() for event in events), name

    def who(name):
        return {(event.agent, event.role) for event in heard[name] if event.run_id == first.run_id}

    for name in ("tool:before", "tool:after", "agent:spawn", "agent:complete", "agent:thinking", "task:progress"):
        assert who(name) == {("coordinator", "coordinator"), ("w1", "explore")}, name
    assert all(who(name) == {("w1", "explore")} for name in NAMES if name.startswith("worker:"))
    assert [event.success for event in heard["session:end"]] == [True, False, False]
    assert [event.phase for event in heard["workflow:phase"]][:4] == ["execute", "complete", "execute", "error"]
    assert (heard["worker:tool-result"][0].output, heard["worker:complete"][0].output) == ("a", "report")
    assert "dummy-key-123" not in str(heard["config:afterUpdate"])


def test_priorities_once_and_off_with_plain_and_async_hooks(hive, server, echoed):
    order = []

    async def early(event):
        await anyio.sleep(0.01)
        order.append("early")

    hive.hooks.on("tool:before", lambda event: order.append("late"), priority="lowest")
    hive.hooks.on("tool:before", lambda event: order.append("once"), once=True)
    hive.hooks.on("tool:before", early, priority=80)
    removed = hive.hooks.on("tool:before", lambda event: order.append("removed"))
    assert (hive.hooks.off(removed), hive.hooks.off(removed)) == (True, False)
    run(hive, server, ECHO, ECHO)
    assert order == ["early", "once", "late", "early", "late"]


async def _exits(event):
    sys.exit(1)


@pytest.mark.parametrize(
    ("guard", "said"),
    [
        (lambda event: False, "Blocked"),
        (lambda event: np.False_, "Blocked"),
        (lambda event: {"proceed": False, "error": "Not today."}, "Not today."),
        (lambda event: 1 / 0, "ZeroDivisionError"),
        (_exits, "SystemExit"),
        (lambda event: anyio.sleep_forever(), "over 0.5 s"),
        (lambda event: {"modified_data": "x"}, "must be a dict"),
        (lambda event: event.arguments.update(text=5), "must be of type string"),
    ],
)
def test_a_guard_that_refuses_fails_or_hangs_blocks_a_workers_call(hive, server, echoed, guard, said):
    hive.hooks.on("tool:before", lambda event: guard(event) if event.role == "explore" else None, timeout=0.5)
    server.on("look", call(ECHO), lambda request: request.results[0])
    assert said in run(hive, server, ("agent", {"role": "explore", "task": "look"})).results[0]
    assert not echoed


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda event: event.arguments.update(text="b"),
        lambda event: {"modified_data": {"arguments": {"text": "b"}}},
        lambda event: {"proceed": True, "modifiedData": {"input": {"text": "b"}}},
    ],
)
def test_a_guard_rewrites_a_call_and_the_user_is_told(hive, server, echoed, rewrite):
    hive.hooks.on("tool:before", rewrite)
    assert "changed the arguments" in run(hive, server, ECHO).notices[0]
    assert echoed == ["b"]


@pytest.mark.parametrize("name", ["session:start", "tool:after", "session:end", "notification:push"])
@pytest.mark.parametrize("faulty", [lambda event: 1 / 0, lambda event: {"modified_data": 5}])
def test_another_hook_that_fails_costs_a_warning(hive, server, name, faulty):
    later = []
    hive.hooks.on(name, faulty)
    hive.hooks.on(name, later.append, priority="low")
    done = run(hive, server, ("send_message", {"message": "hi"}))
    assert done.result.success
    assert sum("hook" in notice for notice in done.notices) == len(later) == 1


def test_guards_on_settings_and_providers(hive, server):
    hive.hooks.on("config:beforeUpdate", lambda event: event.setting != "budget")
    hive.hooks.on("provider:beforeChange", lambda event: False)
    with pytest.raises(HiveError, match="Blocked"):
        hive.budget = 50
    with pytest.raises(HiveError, match="Blocked"):
        hive.use_provider("custom", "other", base_url=server.url)
    assert (hive.budget, hive.model) == (2, "custom:scripted")


@pytest.mark.parametrize("name", ["tool:before", "session:start"])
def test_a_stuck_hook_does_not_hold_up_stop(hive, server, name):
    entered, release = threading.Event(), threading.Event()
    hive.hooks.on(name, lambda event: (entered.set(), release.wait(60)))
    server.script(tool("send_message", message="hi"), Say("late", wait=60))
    job = hive.start("go")
    assert entered.wait(30)
    job.stop()
    assert job.finished.wait(5)
    release.set()


@pytest.mark.parametrize(
    ("name", "function", "options", "said"),
    [
        ("tool:befor", print, {}, "Did you mean tool:before"),
        ("tool:before", "print", {}, "must be a function"),
        ("tool:before", print, {"priority": None}, "priority"),
        ("tool:before", print, {"timeout": 0}, "timeout"),
    ],
)
def test_a_bad_hook_is_refused_at_once(hive, name, function, options, said):
    with pytest.raises(HiveError, match=said):
        hive.hooks.on(name, function, **options)
