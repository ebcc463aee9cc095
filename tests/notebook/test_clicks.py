"""What gets through to a kernel that a Hive cell blocks."""

import threading

import pytest

from tests.support.scripted import Say, wait_until

SERVE = """
import threading, ipywidgets
from hive_nb.notebook import cell_run, clicks

jobs, slider = [], ipywidgets.IntSlider(7)
cell_run.observers.append(lambda job, state: jobs.append(job))

def handle(data, reply):
    if data == {"do": "stop"}:
        broadcast({"stopping": len(jobs)})
        jobs[-1].stop()
    else:
        threading.Thread(target=reply, args=[{"echo": data}]).start()

broadcast = clicks.serve_target(get_ipython().kernel, "panel", handle)
"""


def send(kernel, kind, metadata=None, **content):
    request = kernel.client.session.msg(kind, content, metadata=metadata)
    kernel.client.shell_channel.send(request)
    return request["header"]["msg_id"]


def heard(kernel, comm_id):
    while True:
        message = kernel.client.get_iopub_msg(timeout=30)
        if message["msg_type"] == "comm_msg" and message["content"]["comm_id"] == comm_id:
            return message["content"]["data"]


def block(kernel, server, line="%hive Wait.", wait=100):
    server.script(Say("Done.", wait=wait))
    cell = kernel.start(line)
    wait_until(lambda: server.requests, 30)
    return cell


@pytest.mark.parametrize("line", ["%hive Wait.", "%hive --quiet Wait."])
def test_a_served_target_works_while_idle_and_while_blocked(kernel, server, line):
    kernel.must(SERVE)
    send(kernel, "comm_open", comm_id="early", target_name="panel", data={"n": 1})
    assert heard(kernel, "early") == {"echo": {"n": 1}}

    cell = block(kernel, server, line)
    send(kernel, "comm_open", comm_id="late", target_name="panel", data={})
    send(kernel, "comm_msg", comm_id="late", data={"n": 2})
    assert heard(kernel, "late") == {"echo": {"n": 2}}
    send(kernel, "comm_close", comm_id="early", data={})
    send(kernel, "comm_info_request", target_name="panel")
    assert list(kernel.client.get_shell_msg(timeout=30)["content"]["comms"]) == ["late"]
    send(kernel, "comm_msg", comm_id="late", data={"do": "stop"})
    assert heard(kernel, "late") == {"stopping": 1}
    assert "Stopped" in kernel.finish(cell).error

    send(kernel, "comm_msg", comm_id="late", data={"n": 3})
    assert heard(kernel, "late") == {"echo": {"n": 3}}


def test_a_new_page_can_load_while_other_widgets_wait_their_turn(kernel, server):
    kernel.must(SERVE)
    slider, release = kernel.value("slider.model_id"), threading.Event()
    cell = block(kernel, server, wait=release)
    send(kernel, "comm_msg", comm_id=slider, data={"method": "update", "state": {"value": 9}})

    send(kernel, "kernel_info_request")
    assert kernel.client.get_shell_msg(timeout=30)["content"]["language_info"]["name"] == "python"
    send(kernel, "comm_open", {"version": "1.0.0"}, comm_id="control", target_name="jupyter.widget.control", data={})
    send(kernel, "comm_msg", comm_id="control", data={"method": "request_states"})
    assert heard(kernel, "control")["states"][slider]["state"]["value"] == 7
    send(kernel, "comm_msg", comm_id=slider, data={"method": "request_state"})
    assert heard(kernel, slider)["state"]["value"] == 7

    release.set()
    assert kernel.finish(cell).ok
    assert kernel.value("slider.value") == 9
