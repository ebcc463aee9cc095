"""The HTTP routes."""

from __future__ import annotations

import asyncio
import logging
from datetime import UTC, datetime

from anyio import to_thread
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from hive_nb.engine.events import Asked, Event
from hive_nb.errors import describe_failure
from hive_nb.hive import Hive
from hive_nb.server.chats import Chats
from hive_nb.server.files import Files
from hive_nb.server.openapi import DESCRIPTION
from hive_nb.server.refusal import Refusal, as_json, json_object

_FAILURES = {"capped": 402, "failed": 502, "stopped": 503}
# A page among the files must not run with the server's origin.
_INERT = {"content-security-policy": "sandbox", "x-content-type-options": "nosniff", "referrer-policy": "no-referrer"}
log = logging.getLogger("hive_nb.server")


def plugins(hive: Hive) -> list[dict[str, str]]:
    return [{"id": each.id, "name": each.id, "version": each.version} for each in hive.addons.manifests()]


async def health(_: Request) -> Response:
    return as_json({"status": "ok", "timestamp": datetime.now(UTC).isoformat(timespec="milliseconds")})


class HttpApi:
    def __init__(self, hive: Hive, chats: Chats, files: Files) -> None:
        self._hive, self._chats, self._files = hive, chats, files

    def routes(self) -> list[Route]:
        return [
            Route("/health", health),
            Route("/api/chat", self.chat, methods=["POST"]),
            Route("/api/sessions", lambda _: as_json({"sessions": self._chats.sessions()})),
            Route("/api/sessions/{id:path}", self.session, methods=["GET", "DELETE"]),
            Route("/api/plugins", lambda _: as_json({"plugins": plugins(self._hive)})),
            Route("/api/upload", self.upload, methods=["POST"]),
            Route("/files/{name}", self.file),
            Route("/webhook/{plugin}/{app}", self.webhook, methods=["POST"]),
            Route("/openapi.json", lambda _: as_json(DESCRIPTION)),
        ]

    async def chat(self, request: Request) -> Response:
        body = json_object(await request.body())
        session = "default" if body.get("sessionId") is None else body["sessionId"]
        chat = self._chats.admit(session, body.get("message"))

        def nobody_to_ask(event: Event) -> None:
            if isinstance(event, Asked) and chat.job:
                chat.job.answer(event.id, None)

        # With the body read, the only message left to receive is that the client has gone.
        leaving = asyncio.ensure_future(request.receive())
        leaving.add_done_callback(lambda _: chat.stop())
        try:
            result = await self._chats.run(chat, nobody_to_ask)
        finally:
            leaving.cancel()
        answer = {"response": result.text, "sessionId": session}
        if result.success:
            return as_json(answer)
        return as_json({"error": result.error} | answer, _FAILURES[result.status])

    async def session(self, request: Request) -> Response:
        name = request.path_params["id"]
        if request.method == "DELETE":
            return as_json({"success": await self._chats.delete(name)})
        return as_json({"session": await to_thread.run_sync(self._chats.session, name)})

    async def upload(self, request: Request) -> Response:
        try:
            async with request.form(max_files=1, max_fields=16) as form:
                if not isinstance(file := form.get("file"), UploadFile):
                    raise Refusal(400, "Send the file as the multipart field `file`.")
                name, content = file.filename or "file", await file.read()
        except ValueError:
            raise Refusal(400, "The body is not valid multipart data.") from None
        return as_json(await to_thread.run_sync(self._files.save, name, content))

    def file(self, request: Request) -> Response:
        return FileResponse(self._files.find(request.path_params["name"]), headers=_INERT)

    async def webhook(self, request: Request) -> Response:
        plugin = request.path_params["plugin"]
        handlers = self._hive.addons.registry.handlers.get(f"webhook:{plugin}")
        if not handlers:
            raise Refusal(404, "No addon takes webhooks under that name.")
        try:
            status, body = await handlers[-1][1](
                request.path_params["app"], dict(request.headers), await request.body()
            )
            return as_json(body, status)
        except Exception as error:  # noqa: BLE001 (other people's code)
            log.error("The webhook of %s failed: %s", plugin, describe_failure(error))
            raise Refusal(500, "The webhook's handler failed. See the server's log.") from None
