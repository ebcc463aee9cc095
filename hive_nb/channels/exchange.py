"""One chat message's run. The chat is its screen: notes, files, questions and the answer all go there."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

import anyio
from anyio import to_thread

from hive_nb.channels.posting import LONGEST_TEXT
from hive_nb.engine.events import Event, FileSent, Notice
from hive_nb.errors import HiveError, describe_failure
from hive_nb.store.sessions import named_conversation
from hive_nb.store.store import store_at
from hive_nb.text import printable
from hive_nb.tools.people import outgoing_content

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost
    from hive_nb.channels.app import App
    from hive_nb.channels.inbox import Incoming
    from hive_nb.engine.approvals import Approval, Question
    from hive_nb.engine.conversation import Conversation

ANSWER_SECONDS = 600
log = logging.getLogger(__name__)


class Exchange:
    def __init__(self, host: AddonHost, app: App, message: Incoming, session: str) -> None:
        self._host, self._app, self._message, self._session = host, app, message, session
        self._answered: anyio.Event | None = None
        self._answer: str | None = None

    async def carry_out(self) -> None:
        try:
            reply = await self._run() if self._message.text.strip() else "Hive reads only text. Write what you need."
        except Exception as error:  # noqa: BLE001 (one message must not end the service)
            reply = f"Hive could not answer: {describe_failure(error)}"
        await self.say(reply)

    async def say(self, text: str) -> bool:
        try:
            await self._app.send(self._message.chat, self._message.thread, self._host.redact(text))
        except Exception as error:  # noqa: BLE001 (one message must not end the service)
            log.error("Could not write to %s: %s", self._session, self._host.redact(describe_failure(error)))
            return False
        return True

    def awaits_answer_from(self, sender: str) -> bool:
        return bool(self._answered) and sender == self._message.sender

    def answer(self, text: str) -> None:
        if self._answered:
            self._answered.set()
            self._answer, self._answered = text.strip(), None

    async def _run(self) -> str:
        # Reading a session opens DuckDB, and other deliveries have a deadline.
        conversation = await to_thread.run_sync(self._conversation)
        result = await self._host.hive.adispatch(
            self._message.text,
            conversation=conversation,
            variables={},
            tools_on_threads=True,
            on_event=self._show,
            on_approve=self._approve,
            on_ask=self._ask,
        )
        return result.text if result.success else f"{result.text}\n\nHive did not finish: {result.error}".strip()

    def _conversation(self) -> Conversation:
        configuration = self._host.hive.configuration()
        return named_conversation(store_at(configuration.db), configuration.project, self._session)

    async def _show(self, event: Event) -> None:
        if isinstance(event, Notice) and event.agent:
            await self.say(event.text)
        elif isinstance(event, FileSent):
            try:
                content = await to_thread.run_sync(outgoing_content, event.path, self._host.redact)
                await self._app.send_file(self._message.chat, self._message.thread, event.path.name, content)
            except HiveError as error:
                await self.say(f"A file is missing. {error}")
            else:
                await self.say(event.description)

    async def _approve(self, approval: Approval) -> bool | str | None:
        request = printable(f"Hive wants to {approval.action}.\n{approval.detail}".strip())
        answer = await self._reply_to(f"{request}\n\nApprove? Answer yes or no.")
        return None if answer is None else answer.lower().rstrip(".!") in ("y", "yes") or "no"

    async def _ask(self, question: Question) -> str | None:
        return await self._reply_to("\n- ".join([question.text, *question.options]))

    async def _reply_to(self, question: str) -> str | None:
        """The asker's next message. A question that cannot be shown whole is not put."""
        self._answer = None
        if len(question) <= LONGEST_TEXT and await self.say(question):
            self._answered = answered = anyio.Event()
            with anyio.move_on_after(ANSWER_SECONDS):
                await answered.wait()
            self._answered = None
        return self._answer
