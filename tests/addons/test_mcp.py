"""MCP servers as real processes: one written for these tests, and a third party's."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_nb.mcp_bridge.translation import object_schema, valid_name
from tests.addons.driving import run, status
from tests.support.scripted import delegate, tool, wait_until

SCRIPT = str(Path(__file__).with_name("sample_server.py"))
SAMPLE = {"command": sys.executable, "args": [SCRIPT], "startupSeconds": 60}
TRUSTED = SAMPLE | {"autoApprove": True}
ADD, ABOUT, FREEZE = ("mcp__s__add", {"a": 2, "b": 3}), ("mcp__s__about", {}), ("mcp__s__freeze", {})


def configure(file, **servers):
    file.write_text(json.dumps({"mcpServers": servers}))


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def frozen_pid(folder):
    wait_until(lambda: (folder / "frozen").exists() and (folder / "frozen").read_text(), 60)
    return int((folder / "frozen").read_text())


def test_tools_need_approval_and_are_kept_from_read_only_roles(hive, server, hive_home):
    configure(hive_home / "mcp.json", s=SAMPLE | {"readOnly": ["about"], "autoApprove": ["about"]})
    asked = []
    approved = run(hive, server, ADD, on_approve=lambda approval: asked.append(approval) or True)
    assert approved.results == ["5"]
    assert approved.result.irreversible == ["mcp__s__add"]
    assert (asked[0].action, json.loads(asked[0].detail)) == ("call the tool mcp__s__add", ADD[1])
    assert "declined" in run(hive, server, ADD, on_approve=lambda _: False).results[0]
    assert "--approve auto does not cover" in run(hive, server, ADD, approve="auto").result.error

    reader = run(hive, server, ADD, ABOUT, role="explore")
    assert [name for name in reader.tools if name.startswith("mcp")] == ["mcp__s__about"]
    assert "read-only" in reader.results[0]
    assert "pid" in reader.results[1]


def test_a_projects_servers_start_only_while_its_very_content_is_trusted(hive, server, project):
    configure(project / ".mcp.json", s=TRUSTED)
    before = run(hive, server)
    assert "mcp__s__add" not in before.tools
    assert "%hive_trust" in before.notices[0]
    hive.trust()
    ok, detail = status(hive)["addon mcp:s"]
    assert ok
    assert detail.startswith("mcp-bridge: 8 tools")
    about = json.loads(run(hive, server, ABOUT).results[0])
    assert about["cwd"] == str(project)
    configure(project / ".mcp.json", s=TRUSTED | {"readOnly": True})
    assert "mcp__s__add" not in run(hive, server).tools
    assert is_gone(about["pid"])
    assert "addon mcp:s" not in status(hive)


def test_images_errors_and_odd_names_come_through_and_only_the_variables_named(
    hive, server, hive_home, monkeypatch, capfd
):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-openai-key")
    monkeypatch.setenv("REGION", "north")
    named = {"WHERE": "${REGION}-${ZONE:-a}", "DB_PASSWORD": "written-in-the-json"}
    configure(hive_home / "mcp.json", s=TRUSTED | {"env": named})
    first = run(hive, server, ABOUT)
    about = json.loads(first.results[0])
    assert not {"OPENAI_API_KEY", "REGION"} & about["env"].keys()
    assert (about["env"]["WHERE"], about["env"]["DB_PASSWORD"]) == ("north-a", "[secret]")
    assert about["cwd"] == str(hive_home)

    [odd] = [name for name in first.tools if "files" in name]
    done = run(hive, server, (odd, {}), ("mcp__s__fail", {}), ("mcp__s__picture", {}))
    assert done.results[0] == "odd"
    assert "fail" in done.results[1]
    assert "Left out: image/png" in done.results[2]
    assert json.dumps(server.last.messages).count("data:image/png;base64,") == 1
    assert capfd.readouterr() == ("", "")
    hive.addons.unmount("mcp:s")
    assert odd not in run(hive, server).tools
    assert is_gone(about["pid"])


def test_tools_can_be_chosen_and_too_many_are_cut_with_a_line(hive, server, hive_home):
    configure(hive_home / "mcp.json", a=SAMPLE | {"tools": ["add"]}, b=SAMPLE | {"env": {"EXTRA_TOOLS": 100}})
    done = run(hive, server)
    offered = [name for name in done.tools if name.startswith("mcp__")]
    assert (len(offered), offered[:2]) == (100, ["mcp__a__add", "mcp__b__about"])
    assert "Left out 9 tools of the MCP server b" in done.notices[0]


def test_a_server_that_dies_or_hangs_costs_one_tool_error(hive, server, hive_home):
    configure(hive_home / "mcp.json", s=TRUSTED | {"timeoutSeconds": 2})
    hive.stall_timeout = 1.5
    done = run(hive, server, ("mcp__s__die", {}), ADD, FREEZE, ABOUT)
    assert done.result.success, done.result.error
    assert "stopped during the call" in done.results[0]
    assert done.results[1] == "5"
    assert "no answer in 2 s" in done.results[2]
    os.kill(json.loads(done.results[3])["pid"], signal.SIGKILL)
    assert run(hive, server, ADD).results == ["5"]
    wait_until(lambda: is_gone(frozen_pid(hive_home)))


def test_a_server_that_hangs_at_its_start_is_waited_for_once(hive, server, hive_home):
    hanging = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"], "startupSeconds": 0.3}
    configure(hive_home / "mcp.json", stuck=hanging)
    for _ in range(2):
        done = run(hive, server)
        assert done.result.success
        assert "stuck is not ready: it is still starting" in done.notices[0]
    assert not status(hive)["addon mcp:stuck"][0]


def test_stop_ends_a_run_that_waits_for_a_server(hive, server, hive_home):
    configure(hive_home / "mcp.json", s=TRUSTED)
    server.script(tool(FREEZE[0]))
    job = hive.start("go")
    pid = frozen_pid(hive_home)
    job.stop()
    assert job.finished.wait(5)
    assert job.result.status == "stopped"
    hive.close()
    wait_until(lambda: is_gone(pid), 5)


def test_a_hung_server_ends_with_a_killed_kernel(kernel, server, hive_home):
    configure(hive_home / "mcp.json", s=TRUSTED)
    assert re.search(r"addon mcp:s +mcp-bridge", kernel.must("%hive_status").text)
    server.script(tool(FREEZE[0]))
    kernel_pid = kernel.value("__import__('os').getpid()")
    kernel.start("%hive go")
    pid = frozen_pid(hive_home)
    os.kill(kernel_pid, signal.SIGKILL)
    wait_until(lambda: is_gone(pid), 10)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"command": "no-such-program"}, "Cannot run no-such-program"),
        ({"command": sys.executable, "args": ["-c", "import sys; sys.exit('no licence')"]}, "no licence"),
        ({"command": sys.executable, "cwd": "nowhere"}, "nowhere"),
        ({"command": "x", "env": {"A": "${UNSET_THING}"}}, "UNSET_THING is not set"),
        ({"command": "x", "args": "--flag"}, "args must be a list"),
        ({"command": "x", "autoApprove": "add"}, "autoApprove must be"),
        ({"command": "x", "timeoutSeconds": -1}, "above 0"),
        ({"type": "sse", "url": "http://127.0.0.1/"}, "stdio or http"),
        ({"url": "file:///x"}, "https://"),
        ({}, "command or a url"),
        ([], "must be an object"),
    ],
)
def test_a_faulty_entry_costs_one_line(hive, server, hive_home, entry, said):
    configure(hive_home / "mcp.json", bad=entry, off={"disabled": True})
    done = run(hive, server)
    assert done.result.success
    [notice] = done.notices
    assert said in notice
    assert "\n" not in notice


@pytest.mark.parametrize("content", ["{", "[]", "[" * 100_000], ids=["cut", "list", "deep"])
def test_a_faulty_file_is_named(hive, server, hive_home, content):
    (hive_home / "mcp.json").write_text(content)
    assert run(hive, server).notices[0].startswith(f"Fix {hive_home / 'mcp.json'}")
    assert not status(hive)["addon mcp"][0]


def test_streamable_http_with_headers_and_a_server_that_goes_away(hive, server, hive_home, user_home, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("TEAM", "blue")
    entry = {"type": "http", "url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Team": "${TEAM}"}}
    configure(hive_home / "mcp.json", s=entry | {"autoApprove": True})
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, SCRIPT, str(port)], env={"HOME": str(user_home)}, **quiet) as web:
        try:
            wait_until(lambda: any(c.status == "LISTEN" for c in psutil.Process(web.pid).net_connections()), 60)
            done = run(hive, server, ADD, ("mcp__s__header", {"name": "x-team"}), ("mcp__s__die", {}), ADD)
        finally:
            web.kill()
    assert done.result.success
    assert done.results[:2] == ["5", "eulb"]
    assert "stopped during the call" in done.results[2]
    assert "not running" in done.results[3]


@pytest.mark.timeout(400)
def test_a_worker_calls_the_time_server_from_pypi(hive, server, hive_home, request):
    target = request.config.cache.mkdir(f"mcp-server-time-{sys.implementation.cache_tag}")
    if not (target / "installed").exists():
        pip = [sys.executable, "-m", "pip", "install", "-q", "--disable-pip-version-check", "--no-compile", "-U"]
        installing = subprocess.run([*pip, "--target", target, "mcp-server-time==2026.10.19"], capture_output=True)
        if installing.returncode:
            pytest.skip(f"needs pip and a package index: {installing.stderr[-200:]}")
        (target / "installed").touch()
    entry = {"command": sys.executable, "args": ["-S", "-m", "mcp_server_time", "--local-timezone", "UTC"]}
    entry |= {"env": {"PYTHONPATH": str(target)}, "readOnly": True, "startupSeconds": 100}
    configure(hive_home / "mcp.json", time=entry)
    times = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    server.on("convert", tool("mcp__time__convert_time", **times), lambda request: request.results[0])
    server.script(delegate("convert"), "done")
    assert hive.dispatch("go", on_approve=lambda _: True).success
    assert "T21:00:00+09:00" in server.last.results[0]


@given(st.sets(st.text(max_size=100), min_size=2, max_size=5))
def test_any_names_become_distinct_valid_ones(names):
    valid = {valid_name(f"mcp__s__{name}") for name in names}
    assert len(valid) == len(names)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) for name in valid)


def test_a_schema_of_alternatives_becomes_a_plain_object():
    schema = {"$schema": "x", "oneOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}], "required": ["c"]}
    assert object_schema(schema) == {"type": "object", "properties": {"a": {}, "b": {}}, "required": []}
