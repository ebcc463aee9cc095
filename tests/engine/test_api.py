import asyncio
import threading
import time

import pandas as pd
import pytest

from hive_nb import Hive, HiveError
from hive_nb.engine import events
from tests.support.scripted import Say, call, fail, python, tool


def test_a_simple_question_takes_one_call(hive, server):
    server.script(Say("Forty two.", usage=(1000, 500)))
    result = hive.dispatch("What is six times seven?")
    assert (result.success, result.text, result.value, result.error) == (True, "Forty two.", "Forty two.", None)
    assert (result.usage.input, result.usage.output, result.tools, result.replayed) == (1000, 500, [], False)
    assert (result.cost.input, result.cost.output, result.cost.total) == pytest.approx((0.001, 0.001, 0.002))
    assert len(server.requests) == 1
    assert hive.last is result


def test_kept_variables_come_back_in_the_result_and_leave_the_given_ones_alone(hive, server):
    variables = {"sales": pd.DataFrame({"amount": [1, 2, 3]})}
    server.script(python("total = int(sales.amount.sum())\ntotal", keep=["total"]), "It is 6.")
    result = hive.dispatch("Total of @sales?", variables=variables)
    assert result.variables == {"total": 6}
    assert list(variables) == ["sales"]
    assert [(step.text, len(step.results)) for step in result.steps] == [("", 1), ("It is 6.", 0)]


def test_callbacks_run_in_order_on_the_callers_thread(hive, server):
    server.script(call(("send_message", {"message": "hi"}), reasoning="hm"), "all done")
    heard, threads = [], set()

    def hear(name):
        return lambda *arguments: (heard.append((name, *arguments)), threads.add(threading.current_thread()))

    names = ("on_phase", "on_text", "on_reasoning", "on_tool", "on_tool_result")
    hive.dispatch("go", **{name: hear(name) for name in names})
    assert heard[:4] == [
        ("on_phase", "execute", "go"),
        ("on_reasoning", "hm"),
        ("on_tool", "send_message", {"message": "hi"}),
        ("on_tool_result", "send_message", "Shown to the user."),
    ]
    assert "".join(entry[1] for entry in heard if entry[0] == "on_text") == "all done"
    assert heard[-1] == ("on_phase", "complete", "all done")
    assert threads == {threading.current_thread()}


def test_a_callback_that_raises_stops_the_run(hive, server):
    server.script(Say("word " * 500, pause=0.05))
    with pytest.raises(ZeroDivisionError):
        hive.dispatch("go", on_text=lambda _: 1 / 0)
    assert hive.last.status == "stopped"


def test_stream_yields_typed_events_and_leaving_it_stops_the_run(hive, server):
    server.script("hello", Say("word " * 500, pause=0.05))
    kinds = [type(event).__name__ for event in hive.stream("go")]
    assert kinds == [
        *("RunStarted", "AgentStarted", "MessageAdded", "TextDelta"),
        *("ModelCalled", "MessageAdded", "AgentFinished", "RunFinished"),
    ]
    for event in hive.stream("go"):
        if isinstance(event, events.TextDelta):
            break
    assert hive.last.status == "stopped"


def test_adispatch_runs_together_awaits_callbacks_and_stops_when_cancelled(hive, server):
    both_arrived = threading.Barrier(2, timeout=20)
    server.otherwise = lambda request: (both_arrived.wait(), request.prompt.upper())[1]
    heard = []

    async def on_text(text):
        heard.append(text)

    async def main():
        results = await asyncio.gather(hive.adispatch("a", on_text=on_text), hive.adispatch("b"))
        server.script(Say("late", wait=30))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(hive.adispatch("slow"), 0.3)
        return [result.text for result in results]

    assert asyncio.run(main()) == ["A", "B"]
    assert heard == ["A"]
    assert hive.last.status == "stopped"


def test_dispatch_works_inside_a_running_event_loop(hive, server):
    server.script("fine")

    async def main():
        return hive.dispatch("go").text

    assert asyncio.run(main()) == "fine"


def test_an_abort_signal_stops_the_run(hive, server):
    signal = threading.Event()
    server.script(lambda _: (signal.set(), Say("late", wait=30))[1])
    assert hive.dispatch("go", abort_signal=signal).status == "stopped"


def test_the_sdk_option_names_work(hive, server, project):
    (project / "sub").mkdir()
    (project / "sub" / "AGENTS.md").write_text("Amounts are in euros.")
    server.script("ok")
    hive.dispatch("go", model_id="custom:other", system_prompt="Be a pirate.", cwd="sub", chat_id="c", max_turns=2)
    system = server.last.messages[0]["content"]
    assert server.last.body["model"] == "other"
    assert "Be a pirate." in system
    assert "Amounts are in euros." in system
    assert "Start workers" not in system


@pytest.mark.parametrize(
    ("prompt", "options", "words"),
    [
        ("  \n", {}, "prompt is empty"),
        ("x" * 2_000_001, {}, "2,000,000 characters"),
        ("go", {"model": "nonesuch:x"}, "nonesuch"),
        ("go", {"worker_model": "nonesuch:x"}, "nonesuch"),
        ("go", {"role": "explorer"}, "Did you mean explore?"),
        ("go", {"cwd": "missing"}, "not a folder"),
        ("go", {"approve": "yolo"}, "approve"),
        ("go", {"budget": -1}, "budget"),
        ("go", {"budget": float("nan")}, "budget"),
        ("go", {"max_turns": 0}, "--max-turns"),
        ("go", {"out": "two words"}, "--out"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_one_line_and_sends_nothing(hive, server, prompt, options, words):
    result = hive.dispatch(prompt, **options)
    assert not result.success
    assert words in result.error
    assert "\n" not in result.error
    assert server.requests == []


def test_a_misspelt_option_or_setting_is_named(hive):
    with pytest.raises(TypeError, match="Did you mean budget"):
        hive.dispatch("go", budjet=1)
    with pytest.raises(HiveError, match="Did you mean budget"):
        Hive(budjet=1)


def test_an_unwritable_home_is_refused_before_anything_is_spent(server, project):
    (project / "file").touch()
    result = Hive(home=project / "file" / "home").dispatch("go")
    assert "HIVE_HOME" in result.error
    assert server.requests == []


def test_a_named_session_is_shared_between_hives_and_other_runs_stand_alone(hive, server):
    server.script(tool("send_message", message="Zoë 12公斤 🐝"), "first answer", "alone", "second answer")
    hive.dispatch("first", session="report")
    hive.dispatch("unrelated")
    assert len(server.last.messages) == 2
    Hive().dispatch("second", chat_id="report")
    assert server.last.messages[1:4] == server.requests[1].messages[1:]
    assert [m["content"] for m in server.last.messages[4:]] == ["first answer", "second"]


def test_a_question_that_got_no_reply_is_left_out_of_the_conversation(hive, server):
    server.script(fail(400), "ok")
    hive.dispatch("lost", session="s")
    hive.dispatch("next", session="s")
    assert [m["content"] for m in server.last.messages[1:]] == ["next"]


def test_a_silent_model_is_aborted_but_a_slow_steady_one_is_not(hive, server):
    hive.stall_timeout = 0.6
    server.script(Say("late", wait=30), Say("word " * 12, pause=0.1))
    assert "stall_timeout" in hive.dispatch("go").error
    seen = list(hive.stream("go"))
    assert hive.last.success
    assert any(isinstance(event, events.Heartbeat) for event in seen)


def test_waiting_for_a_person_is_no_stall(hive, server):
    hive.stall_timeout = 0.5
    server.script(tool("ask_user", question="Which year?", options=["2025", "2026"]), "ok")
    result = hive.dispatch("go", on_ask=lambda question: (time.sleep(1.2), question.options[1])[1])
    assert result.success
    assert server.last.results == ["2026"]


@pytest.mark.parametrize(
    ("prompt", "warnings"),
    [
        ("Join @nobody, @sale and @custmers", ["There is no variable sale. Did you mean sales?"]),
        ("Join @sales and @customers for ann@sale.com and @nobody", []),
    ],
)
def test_a_misspelt_mention_gets_one_warning_that_the_model_never_sees(hive, server, prompt, warnings):
    server.script("Done.")
    heard = hive.stream(prompt, variables={"sales": [1], "customers": [2]})
    assert [(e.text, e.level) for e in heard if isinstance(e, events.Notice)] == [(w, "warning") for w in warnings]
    assert server.last.prompt.endswith(prompt)
    assert "Did you mean" not in str(server.last.messages)
