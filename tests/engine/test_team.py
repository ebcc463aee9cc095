import threading

import pytest

from hive_nb.engine import events
from tests.support.scripted import Say, call, delegate, fail, python, tool, wait_until


def test_workers_run_together_and_the_total_covers_everyone(hive, server):
    together = threading.Barrier(2, timeout=20)
    server.script(delegate("task a", "task b", usage=(40, 10)), Say("both done", usage=(40, 10)))
    for task in ("task a", "task b"):
        server.on(task, lambda request: (together.wait(), Say(f"did {request.prompt}", usage=(900, 100)))[1])
    result = hive.dispatch("go")
    assert server.last.results == ["did task a", "did task b"]
    assert result.usage.total == 2100
    stored = hive.sql("SELECT sum(input_tokens + output_tokens) AS tokens, sum(cost) AS cost FROM calls")
    assert stored.tokens[0] == 2100
    assert stored.cost[0] == pytest.approx(result.cost.total) == pytest.approx((1880 + 220 * 2) / 1e6)


def test_a_failed_worker_is_reported_and_the_others_finish(hive, server):
    server.script(delegate("task a", "task b"), "partly done")
    server.on("task a", fail(400, "no such thing"))
    server.on("task b", Say("b is fine", wait=0.2))
    assert hive.dispatch("go").success
    assert "no such thing" in server.last.results[0]
    assert server.last.results[1] == "b is fine"


def test_no_more_than_max_workers_run_at_once(hive, server):
    hive.max_workers = 2
    server.script(delegate(*["work"] * 6), "done")
    server.on("work", *[Say("ok", wait=0.1)] * 6)
    running = most = 0
    for event in hive.stream("go"):
        if getattr(event, "agent", "coordinator") != "coordinator":
            running += isinstance(event, events.MessageAdded) and event.message.role == "user"
            running -= isinstance(event, events.ModelCalled)
            most = max(most, running)
    assert most == 2


def test_workers_start_no_workers_and_the_turn_limit_ends_the_run(hive, server):
    server.otherwise = lambda request: delegate(*[f"more {len(server.requests)} {n}" for n in range(5)])
    result = hive.dispatch("go", max_turns=2)
    assert "turn limit" in result.error
    assert hive.sql("SELECT DISTINCT parent FROM agents WHERE parent NOTNULL").parent.tolist() == ["coordinator"]
    assert len(hive.sql("FROM agents")) == 11


def test_the_coordinator_can_stop_a_background_worker_and_hears_from_the_rest(hive, server):
    def start(task):
        return "agent", {"role": "explore", "task": task, "background": True}

    slow_one_stopped = threading.Event()
    server.script(call(start("slow"), start("quick")), tool("task_stop", task_id="w1"))
    server.on("slow", Say("never", wait=60))
    server.on("quick", Say("quick finding", wait=slow_one_stopped))
    server.otherwise = lambda _: (slow_one_stopped.set(), "noted")[1]
    assert hive.dispatch("go").success
    assert "quick finding" in server.last.prompt
    statuses = hive.sql("SELECT status FROM agents ORDER BY name").status.tolist()
    assert statuses == ["done", "stopped", "done"]


def test_the_user_can_stop_one_worker(hive, server):
    server.script(delegate("slow", "quick"), "done")
    server.on("slow", Say("never", wait=60))
    server.on("quick", "fine")
    job = hive.start("go")
    server.wait_for(3)
    job.stop("w1")
    wait_until(job.finished.is_set)
    assert job.result.success
    assert "Stopped by the user" in server.last.results[0]


def test_each_role_and_task_can_have_its_model(hive, server):
    hive.role_models = {"plan": "custom:for-plans"}
    asked = [{"role": "explore"}, {"role": "planner"}, {"role": "explore", "model": "custom:named"}]
    server.script(call(*[("agent", {"task": "work"} | options) for options in asked]))
    server.otherwise = "ok"
    hive.dispatch("go", worker_model="custom:cheap")
    models = hive.sql("SELECT model FROM agents ORDER BY name").model.tolist()
    assert models == ["custom:scripted", "custom:cheap", "custom:for-plans", "custom:named"]


def test_a_later_worker_uses_what_an_earlier_one_kept(hive, server):
    server.script(delegate("make", role="general"), delegate("use it"), "done")
    server.on("make", python("cleaned = [x * 2 for x in raw]", keep=["cleaned"]), "kept cleaned")
    server.on("use it", python("sum(cleaned)"), lambda request: request.results[0])
    result = hive.dispatch("go", variables={"raw": [1, 2, 3]})
    assert server.last.results[1].strip() == "12"
    assert result.variables == {"cleaned": [2, 4, 6]}


def test_a_model_that_repeats_a_failing_call_is_stopped_early(hive, server):
    server.otherwise = tool("nonesuch")
    assert "keeps failing" in hive.dispatch("go").error
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    "reply",
    [
        '{"name": "python", "arguments": {"code": "1"}}',
        '```json\n[{"type": "function", "function": {"name": "python", "arguments": "{}"}}]\n```',
        '<tool_call>{"name": "python", "parameters": {"code": "1"}}</tool_call>',
        "",
    ],
)
def test_a_call_written_as_text_or_an_empty_reply_is_never_the_answer(hive, server, reply):
    server.script(reply, "the real answer")
    assert hive.dispatch("go").text == "the real answer"
    server.otherwise = reply
    assert not hive.dispatch("go").success


def test_json_that_is_no_call_is_an_answer(hive, server):
    server.script('{"name": "python", "year": 1991}')
    assert hive.dispatch("go").success


@pytest.mark.parametrize(
    ("arguments", "words"),
    [('{"message": "cut', "not a JSON object"), ({}, "message is missing"), ({"message": 1}, "type string")],
)
def test_malformed_arguments_go_back_to_the_model(hive, server, arguments, words):
    server.script(call(("send_message", arguments)), "sorry")
    assert hive.dispatch("go").success
    assert words in server.last.results[0]


def test_a_users_role_comes_from_markdown_and_a_project_cannot_replace_one(hive, server, project):
    folder = project / ".agents" / "roles"
    folder.mkdir(parents=True)
    (folder / "auditor.md").write_bytes(b"\xef\xbb\xbf---\r\ntools: python, grep\r\nmax-turns: 3\r\n---\r\nAudit it.")
    (folder / "explore.md").write_text("---\nread_only: false\n---\nDo anything.")
    (folder / "broken.md").write_text("---\ntools: [\n---\nx")
    server.otherwise = "ok"
    notices = [event.text for event in hive.stream("go", role="auditor") if isinstance(event, events.Notice)]
    assert "Audit it." in server.last.messages[0]["content"]
    assert server.last.tools == ["python", "grep"]
    assert ["broken.md" in notices[0], "explore is taken" in notices[1]] == [True, True]


def test_agents_md_that_links_out_of_the_project_is_not_read(hive, server, project, tmp_path):
    (tmp_path / "private.md").write_text("my private notes")
    (project / "AGENTS.md").symlink_to(tmp_path / "private.md")
    server.script("ok")
    hive.dispatch("go")
    assert "private notes" not in server.last.messages[0]["content"]
