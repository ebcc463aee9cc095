"""The MCP handlers, and how a call puts a question to the client's user."""

from __future__ import annotations

import asyncio
import base64
import secrets
from collections.abc import Callable
from typing import Any

from anyio import to_thread
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from hive_nb import __version__
from hive_nb.engine.approvals import Approval, Question
from hive_nb.engine.tools import ToolResult
from hive_nb.errors import HiveError
from hive_nb.hive import Hive
from hive_nb.server.following import wording
from hive_nb.server.mcp import roots
from hive_nb.server.mcp.agents import Spawned
from hive_nb.server.mcp.client import Client, EventLog

ANSWER_SECONDS = 600
MOST_CALLS = 256
_INSTRUCTIONS = "Begin with `session catchup`. Search `memory` before you assume. End with `session wrap`."
Context = ServerRequestContext[Any, Any]


class _Call:
    """It runs as a task of its own, since from protocol 2026-07-28 a question ends the request that raised it."""

    def __init__(self, begin: Callable[[_Call], Any]) -> None:
        self.questions: asyncio.Queue[tuple[Approval | Question, asyncio.Future[str | None]] | None] = asyncio.Queue()
        self.task: asyncio.Task[ToolResult] = asyncio.create_task(begin(self))
        self.task.add_done_callback(lambda _: self.questions.put_nowait(None))

    async def ask(self, about: Approval | Question) -> str | None:
        answer: asyncio.Future[str | None] = asyncio.Future()
        self.questions.put_nowait((about, answer))
        return await answer


class Handlers:
    def __init__(self, hive: Hive) -> None:
        self._hive, self._events = hive, EventLog()
        self._agents: dict[str, Spawned] = {}
        self._calls: set[asyncio.Task[ToolResult]] = set()
        self._waiting: dict[str, tuple[_Call, Approval | Question, asyncio.Future[str | None]]] = {}

    def server(self) -> Server[Any]:
        return Server(
            "hive-nb",
            version=__version__,
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

    async def close(self) -> None:
        for task in self._calls:
            task.cancel()
        for agent in self._agents.values():
            agent.interrupt()

    async def _list_tools(self, _: Context, __: object) -> types.ListToolsResult:
        try:
            listed = await to_thread.run_sync(roots.listing, self._hive)
        except HiveError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=tool.parameters,
                    annotations=types.ToolAnnotations(read_only_hint=tool.read_only and not tool.write_parameters),
                )
                for tool in listed
            ]
        )

    async def _call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        try:
            call = self._resume(params) if params.request_state else self._begin(context, params)
        except HiveError as error:
            return _result(ToolResult(str(error), is_error=True))
        try:
            while question := await call.questions.get():
                about, answer = question
                form = _form(about)
                if not context.session.can_send_request:
                    return self._set_aside(call, about, answer, form)
                try:
                    reply = await context.session.elicit_form(form.message, form.requested_schema, context.request_id)
                except MCPError:
                    reply = None
                _settle(answer, about, reply)
        except BaseException:
            call.task.cancel()
            raise
        return _result(ToolResult("Stopped.", is_error=True) if call.task.cancelled() else call.task.result())

    def _begin(self, context: Context, params: types.CallToolRequestParams) -> _Call:
        if len(self._calls) >= MOST_CALLS:
            raise HiveError(f"The server has {MOST_CALLS} calls in progress. Try again shortly.")
        able = context.session.client_capabilities and context.session.client_capabilities.elicitation
        can_ask = bool(able and (able.form is not None or able.url is None))

        async def nobody(_: object) -> None:
            return None

        async def begin(call: _Call) -> ToolResult:
            client = Client(self._hive, self._agents, self._events, can_ask, call.ask if can_ask else nobody)
            return await roots.call(client, params.name, params.arguments or {})

        call = _Call(begin)
        self._calls.add(call.task)
        call.task.add_done_callback(self._calls.discard)
        return call

    def _set_aside(
        self,
        call: _Call,
        about: Approval | Question,
        answer: asyncio.Future[str | None],
        form: types.ElicitRequestFormParams,
    ) -> types.InputRequiredResult:
        state = secrets.token_hex(16)
        self._waiting[state] = call, about, answer

        def give_up() -> None:
            if waiting := self._waiting.pop(state, None):
                waiting[0].task.cancel()

        asyncio.get_running_loop().call_later(ANSWER_SECONDS, give_up)
        return types.InputRequiredResult(input_requests={"user": types.ElicitRequest(params=form)}, request_state=state)

    def _resume(self, params: types.CallToolRequestParams) -> _Call:
        if params.request_state not in self._waiting:
            raise HiveError("That question is no longer open, so nothing was done. Make the call again.")
        call, about, answer = self._waiting.pop(params.request_state)
        _settle(answer, about, (params.input_responses or {}).get("user"))
        return call


def _form(about: Approval | Question) -> types.ElicitRequestFormParams:
    """An approval has no field: accepting it is the yes."""
    text, options = wording(about)
    fields = {} if isinstance(about, Approval) else {"answer": {"type": "string", "description": " / ".join(options)}}
    return types.ElicitRequestFormParams(message=text, requested_schema={"type": "object", "properties": fields})


def _settle(answer: asyncio.Future[str | None], about: Approval | Question, reply: object) -> None:
    if answer.done():
        return
    if not isinstance(reply, types.ElicitResult):
        answer.set_result(None)
    elif isinstance(about, Approval):
        answer.set_result("yes" if reply.action == "accept" else "no")
    else:
        answer.set_result(str((reply.content or {}).get("answer", "")) if reply.action == "accept" else "")


def _result(result: ToolResult) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(text=result.text.encode(errors="replace").decode())]
    for image in result.images:
        content.append(types.ImageContent(data=base64.b64encode(image.data).decode(), mime_type=image.media_type))
    return types.CallToolResult(content=content, is_error=result.is_error)
