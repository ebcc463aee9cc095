"""Lets the page reach the kernel while a Hive cell blocks it.

The kernel reads the shell channel in order, so a click would wait for the very cell that waits for it. This steps
in front of the kernel's own reader, and takes what a page needs in order to load, and messages to Hive's own comms.
Everything else waits its turn. It needs a private attribute of pyzmq's stream; without that, the widget never says
hello, and questions fall back to `input()`.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Send = Callable[[Any], None]

_targets = {"jupyter.widget.control"}
_comms: weakref.WeakSet[Any] = weakref.WeakSet()


def let_through(comm: Any) -> None:
    """From now on this comm's handler may be called on any thread, in the middle of a Hive cell."""
    _comms.add(comm)


def serve_target(kernel: Any, target_name: str, handler: Callable[[Any, Send], None]) -> Send:
    """Serve the comms that pages open to a target, whether the kernel is idle or blocked by a Hive cell.

    `handler(data, reply)` gets each message's data, and the opening one's if it has any. It is called on any thread
    and must not block. `reply` may be called later, from any thread. Returns a function that sends to every open comm.
    """
    open_comms: dict[str, Any] = {}

    def opened(comm: Any, opening: dict[str, Any]) -> None:
        def reply(data: Any) -> None:
            if comm.comm_id in open_comms:
                comm.send(data)

        open_comms[comm.comm_id] = comm
        comm.on_msg(lambda message: handler(message["content"]["data"], reply))
        comm.on_close(lambda _: open_comms.pop(comm.comm_id, None))
        if data := opening["content"].get("data"):
            handler(data, reply)

    def broadcast(data: Any) -> None:
        for comm in list(open_comms.values()):
            comm.send(data)

    kernel.comm_manager.register_target(target_name, opened)
    _targets.add(target_name)
    return broadcast


@contextmanager
def overheard(kernel: Any) -> Iterator[Callable[[], None]]:
    """For the cell that blocks. Yields a function to call while waiting."""
    stream = getattr(kernel, "shell_stream", None)
    original = getattr(stream, "_recv_callback", None)
    if stream is None or original is None:
        yield lambda: None
        return

    # From ipykernel 7 the stream has a thread of its own. Before, it belongs to the blocked one.
    has_own_thread = getattr(kernel, "shell_channel_thread", None) is not None

    def use(reader: Callable[[list[Any]], Any]) -> None:
        if has_own_thread:
            installed = threading.Event()
            stream.io_loop.add_callback(stream.on_recv, reader, copy=False)
            stream.io_loop.add_callback(installed.set)
            installed.wait(1)
        else:
            stream.on_recv(reader, copy=False)

    try:
        use(_Reader(kernel, original))
        yield (lambda: None) if has_own_thread else stream.flush
    finally:
        use(original)


class _Reader:
    def __init__(self, kernel: Any, original: Callable[[list[Any]], Any]) -> None:
        self._kernel, self._session, self._original = kernel, kernel.session, original
        self._cell = kernel.get_parent("shell")

    def __call__(self, frames: list[Any]) -> Any:
        session = self._session
        try:
            sender, parts = session.feed_identities(frames, copy=False)
            serve = self._server(session.unpack(parts[1].bytes)["msg_type"], session.unpack(parts[4].bytes))
            # This checks the signature and records it against replay, so no forwarded message may pass through it.
            request = serve and session.deserialize(parts, copy=False)
        except (ValueError, LookupError, TypeError, AttributeError):
            serve = None  # The kernel reports a malformed message in its own way.
        if serve is None:
            return self._original(frames)
        self._publish("status", {"execution_state": "busy"}, request)
        try:
            serve(self._kernel.shell_stream, sender, request)
        except Exception:  # A handler's fault must not end the cell.
            self._kernel.log.exception("Hive could not serve a %s", request["msg_type"])
        # A page takes its request as done at "idle", and shows the last status that it saw.
        self._publish("status", {"execution_state": "idle"}, request)
        self._publish("status", {"execution_state": "busy"}, self._cell)
        return None

    def _server(self, kind: str, content: dict[str, Any]) -> Any:
        """What answers this message now, or None if it must wait."""
        manager = self._kernel.comm_manager
        if kind in ("kernel_info_request", "comm_info_request"):
            return self._describe
        if kind == "comm_open" and content["target_name"] in _targets:
            return manager.comm_open
        if kind in ("comm_msg", "comm_close") and (comm := manager.comms.get(content["comm_id"])):
            if comm.target_name == "jupyter.widget" and content.get("data") == {"method": "request_state"}:
                return self._send_widget_state
            if comm.target_name in _targets or comm in _comms:
                return self._deliver if kind == "comm_msg" else manager.comm_close
        return None

    def _deliver(self, stream: Any, sender: Any, request: dict[str, Any]) -> None:
        """`handle_msg` would also fire IPython's `post_execute`, which closes the figures of the unfinished cell."""
        comm = self._kernel.comm_manager.comms[request["content"]["comm_id"]]
        (getattr(comm, "_msg_callback", None) or comm.handle_msg)(request)

    def _describe(self, stream: Any, sender: Any, request: dict[str, Any]) -> None:
        if request["msg_type"] == "kernel_info_request":
            content = self._kernel.kernel_info
        else:
            wanted, comms = request["content"].get("target_name"), dict(self._kernel.comm_manager.comms)
            targets = {comm_id: comm.target_name for comm_id, comm in comms.items()}
            content = {"comms": {key: {"target_name": name} for key, name in targets.items() if wanted in (None, name)}}
        kind = request["msg_type"].replace("request", "reply")
        self._session.send(stream, kind, {"status": "ok", **content}, request, sender)

    def _send_widget_state(self, stream: Any, sender: Any, request: dict[str, Any]) -> None:
        """The widget's own answer would name the blocking cell as its parent, and the page would pass it over."""
        from ipywidgets.widgets.widget import _instances, _remove_buffers

        comm_id = request["content"]["comm_id"]
        if widget := _instances.get(comm_id):
            state, paths, buffers = _remove_buffers(widget.get_state())
            data = {"method": "update", "state": state, "buffer_paths": paths}
            self._publish("comm_msg", {"comm_id": comm_id, "data": data}, request, buffers=buffers)

    def _publish(self, kind: str, content: dict[str, Any], parent: dict[str, Any], **more: Any) -> None:
        self._session.send(self._kernel.iopub_socket, kind, content, parent, **more)
