"""The real Claude Code and Codex (`make clis`), a scripted model for them, and a network with only loopback.

from tests.support.clis import clis, offline, write  # noqa: F401

@offline
def test_it(clis, hive):
    clis.script(call(write("codex", "a.txt", "hi")), "Done.")
    hive.dispatch("Write it.", role="codex", approve="auto")
"""

import fcntl
import functools
import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from tests.support.scripted import Raw, Received, ScriptedServer

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / ".clis" / "node_modules" / ".bin"
KEY = "dummy-key-for-the-scripted-model"
_UNSHARE = ["unshare", "--map-root-user", "--net"]
_OUTSIDE = dict(os.environ)
_IS_INSIDE = "OFFLINE_TESTS" in _OUTSIDE
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_outcomes = {}


def offline(test):
    """Run the test in a network namespace that has only loopback. One pytest there runs all of a module's."""
    if _IS_INSIDE:
        return test

    @pytest.mark.timeout(600)
    @pytest.mark.xdist_group(test.__module__)
    @functools.wraps(test)
    def outside(**fixtures):
        node = fixtures["clis"]
        if node.path not in _outcomes:
            _outcomes[node.path] = _run_inside(node, node.config.cache.mkdir("offline") / f"{test.__module__}.xml")
        outcomes, output = _outcomes[node.path]
        assert node.name in outcomes, output
        for problem in outcomes[node.name]:
            (pytest.skip if problem.tag == "skipped" else pytest.fail)(problem.text or problem.get("message"))

    return outside


def _run_inside(node, report):
    tests = [f"{t.path}::{t.name}" for t in node.session.items if t.path == node.path and "clis" in t.fixturenames]
    report.unlink(missing_ok=True)
    environment = {name: value for name, value in _OUTSIDE.items() if not name.startswith("PYTEST_")}
    finished = subprocess.run(
        [*_UNSHARE, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--junitxml={report}", *tests],
        cwd=ROOT,
        env=environment | {"OFFLINE_TESTS": "1"},
        capture_output=True,
        text=True,
    )
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else ()
    return {case.get("name"): list(case) for case in cases}, finished.stdout + finished.stderr


@pytest.fixture
def clis(request, project, monkeypatch):
    """The scripted model, with `claude` and `codex` on the PATH and pointed at it. The test must be `@offline`."""
    if not all((PROGRAMS / name).exists() for name in ("claude", "codex")):
        pytest.skip("needs make clis")
    if not _IS_INSIDE:
        if sys.platform != "linux" or subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
            pytest.skip("needs network namespaces")
        yield request.node
        return
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    assert [name for name, interface in psutil.net_if_stats().items() if interface.isup] == ["lo"]
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "CLAUDE_", "CODEX_", "OPENAI_", "XDG_CONFIG_")):
            monkeypatch.delenv(name)
    settings = Path.home() / ".codex" / "config.toml"
    settings.parent.mkdir()
    settings.write_text("check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false\n")
    with CliModel() as model:
        for name, value in {
            "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
            "ANTHROPIC_BASE_URL": model.address,
            "ANTHROPIC_API_KEY": KEY,
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        }.items():
            monkeypatch.setenv(name, value)
        yield model


def write(cli, path, line):
    """The call with which that CLI's model makes a file. A relative path is in the CLI's folder."""
    if cli == "claude":
        return "Write", {"file_path": str(path), "content": f"{line}\n"}
    return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch"


def shell(cli, command):
    return ("Bash", {"command": command}) if cli == "claude" else ("exec_command", {"cmd": command})


def mcp(cli, server, tool, /, **arguments):
    return f"mcp__{server if cli == 'claude' else server.replace('-', '_')}__{tool}", arguments


def processes_in(folder):
    """Those that work in this folder, apart from the test's own."""
    everyone = psutil.process_iter(["cwd", "name"])
    return [each for each in everyone if each.info["cwd"] == str(folder) and each.pid != os.getpid()]


class CliModel(ScriptedServer):
    """Speaks Anthropic's Messages to Claude Code and OpenAI's Responses to Codex. Scripts are as usual."""

    def reply_to(self, request):
        stream = {"/v1/messages": self._messages, "/v1/responses": self._responses}.get(request.path.partition("?")[0])
        if stream is None or not request.body.get("stream"):
            return Raw(b"{}", 404)
        say = super().reply_to(CliRequest(request.path, request.headers, request.body))
        if isinstance(say, Raw):
            return say
        self.closing.wait(say.wait) if isinstance(say.wait, int | float) else say.wait.wait(60)
        events = stream(say, request.body["model"], next(self.call_ids))
        return Raw([f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events])

    def _messages(self, say, model, number):
        usage = {"input_tokens": say.usage[0], "output_tokens": 1}
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "content": []}
        yield {"type": "message_start", "message": message | {"usage": usage}}
        blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": say.text})] * bool(say.text)
        for index, (name, arguments) in enumerate(say.calls):
            block = {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": {}}
            blocks.append((block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}))
        for index, (block, delta) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        stop = {"stop_reason": "tool_use" if say.calls else "end_turn"}
        yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": say.usage[1]}}
        yield {"type": "message_stop"}

    def _responses(self, say, model, number):
        yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
        if say.text:
            item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
            yield {"type": "response.output_item.added", "item": item}
            yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": say.text}
            content = [{"type": "output_text", "text": say.text}]
            yield {"type": "response.output_item.done", "item": item | {"content": content}}
        for index, (name, arguments) in enumerate(say.calls):
            namespace, _, name = name.rpartition("__")
            item = {"call_id": f"call_{number}_{index}", "name": name} | ({"namespace": namespace} if namespace else {})
            if isinstance(arguments, str):
                item |= {"type": "custom_tool_call", "input": arguments}
            else:
                item |= {"type": "function_call", "arguments": json.dumps(arguments)}
            yield {"type": "response.output_item.done", "item": item}
        usage = {"input_tokens": say.usage[0], "output_tokens": say.usage[1], "total_tokens": sum(say.usage)}
        yield {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}


class CliRequest(Received):
    @property
    def messages(self):
        return self.body.get("messages") or self.body["input"]

    @property
    def prompt(self):
        return [text for m in self.messages if m.get("role") == "user" for text in _texts(m["content"])][-1]

    @property
    def results(self):
        blocks = [b for m in self.messages for b in (m["content"] if isinstance(m.get("content"), list) else [m])]
        outputs = [
            b.get("output", b.get("content")) for b in blocks if b.get("type", "").endswith(("_output", "_result"))
        ]
        return ["\n".join(_texts(output)) for output in outputs]


def _texts(content):
    return [content] if isinstance(content, str) else [block["text"] for block in content if "text" in block]
