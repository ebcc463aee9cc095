"""`/ws/chat`: a run's events under the Hive SDK's names, with cancel, questions and approvals."""

from __future__ import annotations

import asyncio
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from time import monotonic
from typing import Any

from starlette.websockets import WebSocket

from hive_nb.engine import events
from hive_nb.engine.approvals import Approval
from hive_nb.engine.result import Result
from hive_nb.errors import describe_failure
from hive_nb.redaction import Redactor
from hive_nb.runner.callbacks import Undoubled
from hive_nb.server.chats import Chat, Chats
from hive_nb.server.commands import OBJECT, TEXT, Commands
from hive_nb.server.files import Files
from hive_nb.server.following import wording
from hive_nb.server.refusal import Refusal
from hive_nb.server.sockets import Connection

METHODS = Commands()
log = logging.getLogger("hive_nb.server")


class ChatConnection(Connection):
    methods = METHODS

    def __init__(self, socket: WebSocket, chats: Chats, files: Files, redact: Redactor) -> None:
        super().__init__(socket)
        self.chats, self.files, self.redact = chats, files, redact
        self.asks: dict[str, tuple[Chat, events.Asked]] = {}
        self._running: dict[asyncio.Task[None], Chat] = {}

    async def serve(self) -> None:
        try:
            await super().serve()
        finally:
            for chat in self._running.values():
                chat.stop()
            await asyncio.gather(*self._running)

    @METHODS.add("chat.send", {"prompt": TEXT}, threadId=TEXT, attachments={"type": "array", "items": OBJECT})
    async def send(self, prompt: str, thread_id: str = "", attachments: Sequence[dict[str, Any]] = ()) -> Any:
        paths = [self.files.find(PurePath(str(each.get("path"))).name) for each in attachments]
        prompt += "".join(f"\n\nAttached file: {path}" for path in paths)
        chat = self.chats.admit(thread_id or os.urandom(8).hex(), prompt)
        task = asyncio.create_task(self._run(chat))
        self._running[task] = chat
        task.add_done_callback(self._running.pop)
        return {"threadId": chat.session}

    @METHODS.add("chat.cancel", {"threadId": TEXT})
    async def cancel(self, thread_id: str) -> Any:
        self.chats.stop(thread_id)
        return {"threadId": thread_id, "cancelled": True}

    @METHODS.add("chat.answerAskUser", {"askId": TEXT, "answer": TEXT})
    async def answer(self, ask_id: str, answer: str) -> Any:
        chat, asked = self.asks.pop(ask_id, (None, None))
        if not (chat and chat.job and asked):
            raise Refusal(404, "No question with that askId is waiting on this connection.")
        answer = answer.strip().lower() if isinstance(asked.about, Approval) else answer
        chat.job.answer(asked.id, answer.encode(errors="replace").decode())
        return {"success": True}

    async def _run(self, chat: Chat) -> None:
        narrator = _Narrator(self, chat)
        try:
            result = await self.chats.run(chat, narrator)
        except Exception as error:  # noqa: BLE001 (the client must hear that its chat has ended)
            log.error("A chat failed: %s", describe_failure(error))
            result = Result("", error="The chat failed. See the server's log.")
        usage = {"input": result.usage.input, "output": result.usage.output}
        ending = {"success": result.success, "text": result.text, "usage": usage, "cost": result.cost.total}
        if result.status == "stopped":
            ending["cancelled"] = True
        narrator.say("complete", "", **ending, **({"error": result.error} if result.error else {}))


class _Narrator:
    def __init__(self, connection: ChatConnection, chat: Chat) -> None:
        self._connection, self._chat = connection, chat
        self._ask_prefix = os.urandom(8).hex()
        self._thread = {"threadId": chat.session}
        self._workers: dict[str, dict[str, Any]] = {}
        self._started: dict[str, float] = {}
        self._streams: dict[tuple[str, str], Undoubled] = defaultdict(Undoubled)
        self._next = 1

    def say(self, name: str, agent: str | None, /, **data: Any) -> None:
        self._connection.event(f"agent.{name}", self._workers.get(agent or "", self._thread) | data)

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.TextDelta(agent, text):
                self._stream("agent.text-delta", agent, self._streams[agent, "agent.text-delta"].feed(text))
            case events.ReasoningDelta(agent, text):
                self._stream("agent.reasoning", agent, self._streams[agent, "agent.reasoning"].feed(text))
            case events.ReplyDiscarded(agent):
                for _, stream in self._streams_of(agent):
                    stream.restart()
            case events.MessageAdded(agent, message) if message.role == "assistant":
                for name, stream in self._streams_of(agent):
                    self._stream(name, agent, stream.end())
            case events.AgentStarted(agent, None, role):
                self.say("start", agent, agentType=role)
            case events.AgentStarted(agent, _, role, _, task):
                self._workers[agent] = self._thread | {"workerId": agent, "workerType": role}
                self._started[agent] = monotonic()
                self.say("worker-start", agent, description=task)
            case events.AgentFinished(agent, status, _, error) if agent in self._workers:
                duration = round((monotonic() - self._started[agent]) * 1000)
                failure = {"error": error} if error else {}
                self.say("worker-complete", agent, success=status == "done", duration=duration, **failure)
            case events.ToolStarted(agent, call):
                arguments = self._connection.redact.nested(call.arguments)
                self.say("tool-call", agent, toolCallId=call.id, toolName=call.name, args=arguments)
            case events.ToolFinished(agent, call, result):
                named = {"toolCallId": call.id, "toolName": call.name}
                self.say("tool-result", agent, **named, result=result.text, isError=result.is_error)
            case events.FileSent(agent, path):
                self.say("file", agent, **self._connection.files.offer(path))
            case events.Notice(author, text, level):
                self.say("notice", author, message=text, level=level)
            case events.Asked(number, about):
                ask_id, (question, labels) = f"{self._ask_prefix}-{number}", wording(about)
                self._connection.asks[ask_id] = self._chat, event
                kind = {"approval": about.kind} if isinstance(about, Approval) else {}
                options = [{"label": label} for label in labels]
                self.say("ask-user", None, askId=ask_id, question=question, options=options, **kind)
            case events.Answered(number):
                self._connection.asks.pop(f"{self._ask_prefix}-{number}", None)

    def _streams_of(self, agent: str) -> list[tuple[str, Undoubled]]:
        return [(name, stream) for (owner, name), stream in self._streams.items() if owner == agent]

    def _stream(self, name: str, agent: str, text: str) -> None:
        if text:
            data = self._workers.get(agent, self._thread) | {"text": text, "seq": self._next}
            self._next += self._connection.delta(name, data)
