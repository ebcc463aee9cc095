"""The kernel's side of a model: gets its file, keeps one server running, and sends it prompts."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio

from hive_nb.engine.model import Listener, ModelError
from hive_nb.engine.usage import Usage
from hive_nb.providers.http import new_client
from hive_nb.providers.local.catalogue import Source
from hive_nb.providers.local.child import Child
from hive_nb.providers.sse import EventParser
from hive_nb.text import one_line

if TYPE_CHECKING:
    import httpx

CONTEXT_TOKENS = 4096
_DOWNLOAD_PREFIXES = ("HF_", "SSL_CERT_", "XDG_CACHE_HOME", "HOME", "USERPROFILE")
_DEVICE_PREFIXES = ("CUDA_", "HIP_", "ROCR_", "GGML_")
# By default a waiting thread spins for milliseconds, which all but halts the model on a busy machine.
_PATIENT_THREADS = {"GOMP_SPINCOUNT": "3000"}

Chat = list[dict[str, str]]


class Server:
    """One model's child process. Agents take turns, since it works on one prompt at a time."""

    def __init__(self, path: Path) -> None:
        self.path, self.address, self.key = path, "", secrets.token_urlsafe()
        self.child: Child | None = None
        self._turn = anyio.Lock()
        atexit.register(self.end)

    @contextlib.asynccontextmanager
    async def turn(self, listener: Listener) -> AsyncIterator[None]:
        while True:
            with anyio.move_on_after(0.1):
                await self._turn.acquire()
                break
            listener.alive()
        try:
            yield
        finally:
            self._turn.release()

    async def start(self, source: Source, environ: Mapping[str, str], listener: Listener) -> None:
        """Unless it is running."""
        if self.child and self.child.is_running:
            return
        if source.repositories and not os.path.isfile(self.path):  # noqa: PTH113 (Path's raises on a closed folder)
            await self._download(source, environ, listener)
        child = Child(
            "serve",
            {"path": str(self.path), "key": self.key, "context_size": CONTEXT_TOKENS},
            _PATIENT_THREADS | {name: value for name, value in environ.items() if name.startswith(_DEVICE_PREFIXES)},
        )
        try:
            self.address = (await child.report(while_waiting=listener.alive))["address"]
        except BaseException:
            child.end()
            raise
        self.child = child

    def end(self) -> None:
        if self.child:
            self.child.end()

    async def _download(self, source: Source, environ: Mapping[str, str], listener: Listener) -> None:
        passed = {
            name: value
            for name, value in environ.items()
            if name.startswith(_DOWNLOAD_PREFIXES) or name.lower().endswith("_proxy")
        }
        if bundle := environ.get("REQUESTS_CA_BUNDLE"):
            passed.setdefault("SSL_CERT_FILE", bundle)
        passed |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
        child = Child("download", {"source": asdict(source), "target": str(self.path)}, passed)
        try:
            while "done" not in (report := await child.report()):
                listener.alive()
                if "notice" in report:
                    listener.notice(report["notice"])
                if "progress" in report:
                    listener.progress(*report["progress"])
        finally:
            child.end()


server_for = functools.cache(Server)


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    is_cut: bool


class Connection:
    """The requests behind one reply, and the tokens that they used."""

    def __init__(self, server: Server, listener: Listener) -> None:
        self._server, self._listener = server, listener
        self._client = new_client(server.address, {})  # No environment, so no proxy.
        self.usage = Usage()

    async def render(self, chat: Chat) -> str:
        """The prompt, in the model's own template, up to where its reply starts."""
        body = {"messages": chat, "chat_template_kwargs": {"enable_thinking": False}}
        async with self._post("/apply-template", body) as response:
            return str(json.loads(await response.aread())["prompt"])

    async def count(self, prompt: str) -> int:
        async with self._post("/tokenize", {"content": prompt}) as response:
            return len(json.loads(await response.aread())["tokens"])

    async def complete(
        self, prompt: str, limit: int, on_text: Callable[[str], None] | None = None, **options: Any
    ) -> Completion:
        body = {
            "prompt": prompt,
            "n_predict": limit,
            "temperature": 0,
            "stream": True,
            "return_progress": True,
        }
        text, parser = "", EventParser()
        # Leaving this block hangs up, which is what stops the server.
        async with self._post("/completion", body | options) as response:
            async for chunk in response.aiter_bytes():
                for event in map(json.loads, parser.feed(chunk)):
                    self._listener.alive()
                    if "error" in event:
                        raise _refusal(json.dumps(event["error"]))
                    text += event["content"]
                    if on_text and event["content"]:
                        on_text(event["content"])
                    if event["stop"]:
                        cached = event["timings"]["cache_n"]
                        self.usage += Usage(event["tokens_evaluated"], event["tokens_predicted"], cached)
                        return Completion(text, event["stop_type"] == "limit")
        raise ModelError("The embedded model broke off its reply.", retryable=True)

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._client.aclose()

    @contextlib.asynccontextmanager
    async def _post(self, path: str, body: dict[str, Any]) -> AsyncIterator[httpx.Response]:
        import httpx

        url, headers = self._server.address + path, {"authorization": f"Bearer {self._server.key}"}
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        try:
            async with self._client.stream("POST", url, content=content, headers=headers) as response:
                if response.is_error:
                    raise _refusal((await response.aread()).decode(errors="replace"))
                yield response
        except httpx.TransportError:
            assert self._server.child
            reason = await self._server.child.why_it_died()
            self._server.end()
            raise ModelError(reason, retryable=True) from None


def _refusal(detail: str) -> ModelError:
    return ModelError(f"The embedded model's server refused the request: {one_line(detail)}")
