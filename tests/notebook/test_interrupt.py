import time

import psutil

from tests.support.scripted import Say, call, delegate, python, wait_until

SPIN = "rows = []\nwhile True:\n    rows.append(1); rows.pop()"
INTERRUPTED_WHILE_DRAWING = """
import signal
from hive_nb.views.state import RunState
def apply(state, event, usual=RunState.apply):
    if type(event).__name__ == "AgentStarted":
        signal.raise_signal(signal.SIGINT)
    usual(state, event)
RunState.apply = apply
"""


def busy_children(kernel):
    children = psutil.Process(kernel.manager.provisioner.pid).children(recursive=True)
    return [child for child in children if child.status() == psutil.STATUS_RUNNING and child.cpu_times().user > 0.7]


def test_an_interrupt_leaves_a_valid_history_and_changes_nothing(kernel, server):
    server.script(
        python("x = 1", keep=["x"]), call(("python", {"code": "import time; time.sleep(600)"}), ("cells", {}))
    )
    running = kernel.start("%hive --out y go")
    server.wait_for(2)
    time.sleep(0.5)
    kernel.interrupt()
    assert kernel.finish(running).error == "HiveError: Stopped. No variable was changed."
    assert kernel.value("['x' in globals(), 'y' in globals()]") == [False, False]

    server.script("fine")
    kernel.must("%hive next")
    asked = [entry["id"] for message in server.last.messages for entry in message.get("tool_calls", [])]
    assert [message["tool_call_id"] for message in server.last.messages if message["role"] == "tool"] == asked
    assert len(asked) == 3


def test_an_interrupt_ends_workers_their_processes_and_their_requests(kernel, server):
    server.script(delegate("spin", "talk"))
    server.on("spin", python(SPIN))
    server.on("talk", Say("word " * 5000, pause=0.05))
    running = kernel.start("%hive go")
    wait_until(lambda: busy_children(kernel))
    kernel.interrupt()
    assert not kernel.finish(running).ok
    time.sleep(1)
    assert busy_children(kernel) == []
    assert len(server.requests) == 3
    kernel.must("calls = %hive_sql FROM calls WHERE cost > 0\nagents = %hive_sql FROM agents")
    assert kernel.value("[sorted(calls.estimated.tolist()), agents.status.tolist()]") == [
        [False, False, True],
        ["stopped"] * 3,
    ]


def test_an_interrupt_at_an_input_prompt_stops_the_run(kernel, server):
    kernel.must("import asyncio, hive_nb; x = 1")
    server.script(python("x = 2", keep=["x"]))
    running = kernel.start("%hive go")
    kernel.client.get_stdin_msg(timeout=30)
    kernel.interrupt()
    assert "Stopped" in kernel.finish(running).error
    assert kernel.value("x") == 1

    server.script(python("x = 2", keep=["x"]))
    running = kernel.start("await asyncio.create_task(hive_nb.current().adispatch('go'))")
    kernel.client.get_stdin_msg(timeout=30)
    kernel.interrupt()
    assert not kernel.finish(running).ok
    wait_until(lambda: kernel.value("hive_nb.current().last.status") == "stopped")
    assert (kernel.value("x"), len(server.requests)) == (1, 2)


def test_an_interrupt_is_heard_beside_an_await_in_the_middle_of_drawing_and_in_kernel_code(kernel, server, project):
    server.script(Say("never", wait=600))
    running = kernel.start("import asyncio; await asyncio.sleep(0)\n%hive go")
    server.wait_for(1)
    kernel.interrupt()
    assert "Stopped" in kernel.finish(running).error

    server.script(python("import time; open('begun', 'w'); time.sleep(600)", in_kernel=True))
    running = kernel.start("%hive go")
    kernel.client.get_stdin_msg(timeout=30)
    kernel.client.input("y")
    wait_until((project / "begun").exists)
    kernel.interrupt()
    assert "Stopped" in kernel.finish(running).error

    server.script(Say("word " * 5000, pause=0.05))
    kernel.must(INTERRUPTED_WHILE_DRAWING)
    assert kernel.run("%hive go").error == "HiveError: Stopped. No variable was changed."
