"""JSON-RPC over a pipe, as Codex's app server and the Agent Client Protocol use it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from itertools import count
from typing import TYPE_CHECKING, Any

from hive_nb.errors import HiveError

if TYPE_CHECKING:
    from hive_nb.coding_clis.pipe import Json
    from hive_nb.coding_clis.session import Session

_NO_SUCH_METHOD = -32601


class Refused(HiveError):
    def __init__(self, message: str, code: int | None) -> None:
        super().__init__(message)
        self.code = code


class Rpc:
    """Notifications are handled in order. `answer` returns None for a method that it does not serve."""

    def __init__(
        self,
        session: Session,
        notice: Callable[[str, Json], None],
        answer: Callable[[str, Json], Awaitable[Json | None]],
    ) -> None:
        self._session, self._notice, self._answer = session, notice, answer
        self._ids = count(1)

    async def call(self, method: str, params: Json) -> Any:
        number = next(self._ids)
        await self.send(id=number, method=method, params=params)
        while "method" in (message := await self.serve_one()) or message.get("id") != number:
            pass
        if error := message.get("error"):
            details = " ".join(str(part) for part in (error["message"], error.get("data")) if part)
            raise Refused(str(self._session.failure(details)), error.get("code"))
        return message["result"]

    async def serve_one(self) -> Json:
        message = await self._session.pipe.receive()
        if "method" in message and "id" in message:
            self._session.beside(self._respond, message)
        elif "method" in message:
            self._notice(message["method"], message.get("params") or {})
        return message

    async def send(self, **message: Any) -> None:
        await self._session.pipe.send({"jsonrpc": "2.0", **message})

    async def _respond(self, request: Json) -> None:
        result = await self._answer(request["method"], request.get("params") or {})
        if result is None:
            await self.send(id=request["id"], error={"code": _NO_SUCH_METHOD, "message": "Hive does not offer this."})
        else:
            await self.send(id=request["id"], result=result)
