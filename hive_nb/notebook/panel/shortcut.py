"""Takes the panel's messages off the shell channel's own thread, so that Stop works whatever cell is running.

A subshell would do that too, but each message through it takes over the output of the user's threads, and shows the
kernel as idle. Before ipykernel 7 the channel has no thread, and messages pass only an idle kernel or a Hive cell.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hive_nb.notebook.clicks import Send


def take_messages(kernel: Any, target_name: str, handler: Callable[[Any, Send], None]) -> None:
    stream, session = getattr(kernel, "shell_stream", None), kernel.session
    original = getattr(stream, "_recv_callback", None)
    if stream is None or original is None or getattr(kernel, "shell_channel_thread", None) is None:
        return

    def read(frames: list[Any]) -> Any:
        try:
            _, parts = session.feed_identities(frames, copy=False)
            if session.unpack(parts[1].bytes)["msg_type"] == "comm_msg":
                comm = kernel.comm_manager.comms[session.unpack(parts[4].bytes)["comm_id"]]
                if comm.target_name == target_name:
                    # This checks the signature and records it against replay, so it is only for what is not passed on.
                    return handler(session.deserialize(parts, copy=False)["content"]["data"], comm.send)
        except (ValueError, LookupError, TypeError):
            pass  # The kernel reports a malformed message in its own way.
        return original(frames)

    stream.io_loop.add_callback(stream.on_recv, read, copy=False)
