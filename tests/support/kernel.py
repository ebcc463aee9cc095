"""A real ipykernel, driven as a notebook front end drives it."""

import ast
import os
import sys
from dataclasses import dataclass, field
from queue import Empty

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec


@dataclass
class Cell:
    """What running one cell produced, with display updates applied as a saved notebook would have them."""

    reply: dict = field(default_factory=dict)
    outputs: list = field(default_factory=list)
    messages: list = field(default_factory=list)
    prompts: list = field(default_factory=list)

    @property
    def ok(self):
        return self.reply["status"] == "ok"

    @property
    def error(self):
        return "\n".join(line for output in self.outputs for line in output.get("traceback", []))

    @property
    def text(self):
        return self.shown("text/plain") + "".join(output.get("text", "") for output in self.outputs)

    def shown(self, media_type):
        return "\n".join(o["data"][media_type] for o in self.outputs if media_type in o.get("data", {}))


class Kernel:
    def __init__(self, cwd, env=None):
        self.manager = KernelManager()
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        self.manager._kernel_spec = KernelSpec(argv=argv, language="python")
        self.manager.start_kernel(cwd=str(cwd), env={**os.environ, **(env or {})})
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def start(self, code, *, stdin=True, **metadata):
        """Send a cell without waiting. Metadata is what JupyterLab sends: `cellId`, `deletedCells`."""
        content = {"code": code, "silent": False, "allow_stdin": stdin, "stop_on_error": False}
        request = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(request)
        return request["header"]["msg_id"]

    def finish(self, request_id, answers=()):
        """Wait for a cell, typing `answers` at its input prompts."""
        cell, answers = Cell(), list(answers)
        while True:
            if self.client.stdin_channel.msg_ready():
                cell.prompts.append(self.client.get_stdin_msg()["content"]["prompt"])
                assert answers, f"the cell waits for input: {cell.prompts[-1]}"
                self.client.input(answers.pop(0))
            try:
                message = self.client.get_iopub_msg(timeout=0.02)
            except Empty:
                continue
            if message["parent_header"].get("msg_id") != request_id:
                continue
            kind, content = message["msg_type"], message["content"]
            cell.messages.append(message)
            if kind in ("stream", "display_data", "execute_result", "error"):
                cell.outputs.append(dict(content))
            elif kind == "update_display_data":
                for output in cell.outputs:
                    if output.get("transient") == content["transient"]:
                        output.update(content)
            elif kind == "status" and content["execution_state"] == "idle":
                break
        while (reply := self.client.get_shell_msg(timeout=30))["parent_header"]["msg_id"] != request_id:
            pass
        cell.reply = reply["content"]
        return cell

    def run(self, code, *, answers=(), **options):
        return self.finish(self.start(code, **options), answers)

    def must(self, code, **options):
        cell = self.run(code, **options)
        assert cell.ok, cell.error or cell.text
        return cell

    def value(self, expression):
        """The value of an expression whose repr is a literal."""
        return ast.literal_eval(self.must(f"print(ascii({expression}))").text)

    def interrupt(self):
        self.manager.interrupt_kernel()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)
