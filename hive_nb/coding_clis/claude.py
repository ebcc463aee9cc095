"""Claude Code, over stream-json. Its control requests carry the permission questions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hive_nb.coding_clis.bypass import refuse_bypass
from hive_nb.coding_clis.meter import since
from hive_nb.coding_clis.session import Session, difference, shown, text_of
from hive_nb.engine.usage import Cost, Usage
from hive_nb.runner.instructions import is_own_markdown, read_markdown

if TYPE_CHECKING:
    from hive_nb.coding_clis.pipe import Json

_ROUNDING = 1e-9


async def work(session: Session) -> None:
    await session.meter.reserve(in_dollars=True)
    # Work in the background would go on after its answer, when it is ended.
    async with session.running(f"--max-budget-usd={session.meter.share:.6f}", CLAUDE_CODE_DISABLE_BACKGROUND_TASKS="1"):
        await _Claude(session).converse()


class _Claude:
    def __init__(self, session: Session) -> None:
        self._session, self._transcript, self._meter = session, session.transcript, session.meter
        self._counts: Json = {}
        self._seen: set[str] = set()
        self._unpriced = Usage()
        """Held back, since its own total at the end will say what they cost."""
        self._has_sandbox = False

    async def converse(self) -> None:
        pipe = self._session.pipe
        start = {"subtype": "initialize", "appendSystemPrompt": self._instructions()}
        await pipe.send({"type": "control_request", "request_id": "start", "request": start})
        while (message := await pipe.receive()).get("type") != "result":
            await self._hear(message)
        self._conclude(message)

    def _instructions(self) -> str:
        """Without the project's settings, it leaves out the project's instructions too."""
        launch = self._session.launch
        files = [launch.cwd / name for name in ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")]
        texts = dict.fromkeys(read_markdown(file) for file in files if is_own_markdown(file, launch.cwd.resolve()))
        return self._session.agent.run.redact("\n\n".join(filter(None, (*texts, launch.instructions))))

    async def _hear(self, message: Json) -> None:
        session = self._session
        match message:
            case {"type": "control_response", "response": {"subtype": "error", "error": error}}:
                raise session.failure(error)
            case {"type": "control_response", "response": response}:
                await self._begin(response.get("response") or {})
            case {"type": "control_request"}:
                session.beside(self._answer, message["request_id"], message["request"])
            case {"error": "authentication_failed"}:
                self._meter.expect_nothing()
                raise session.not_logged_in()
            case {"type": "system", "subtype": "api_retry"}:
                session.note_retry(f"{message.get('error')} ({message.get('error_status') or 'no connection'})")
            case {"type": "system", "permissionMode": mode}:
                refuse_bypass([mode])
            case {"type": "system", "status": "requesting"}:
                self._meter.expect(self._unpriced if self._unpriced.total else None)
            case {"type": "stream_event", "event": event} if not message.get("parent_tool_use_id"):
                await self._stream(event)
            case {"type": "assistant", "message": reply} if not message.get("error"):
                await self._reply(reply, is_subagent=bool(message.get("parent_tool_use_id")))
            case {"type": "user", "message": {"content": [*blocks]}}:
                for block in (block for block in blocks if block["type"] == "tool_result"):
                    text, is_error = text_of(block.get("content")), bool(block.get("is_error"))
                    self._transcript.finish_tool(block["tool_use_id"], text, is_error=is_error)

    async def _begin(self, state: Json) -> None:
        session = self._session
        refuse_bypass([state.get("current_permission_mode", "")])
        self._has_sandbox = bool(state.get("sandbox_enabled"))
        await session.pipe.send({"type": "user", "message": {"role": "user", "content": session.prompt}})

    async def _stream(self, event: Json) -> None:
        match event:
            case {"type": "message_start", "message": reply}:
                self._seen.add(reply["id"])
                await self._use_model(reply["model"])
                self._counts = reply["usage"]
                self._meter.expect(self._unpriced + _usage(self._counts))
            case {"delta": {"type": "text_delta", "text": text}}:
                self._transcript.text(text)
            case {"delta": {"type": "thinking_delta", "thinking": text}}:
                self._transcript.reasoning(text)
            case {"type": "message_delta", "usage": counts}:
                self._count(self._counts | {name: count for name, count in counts.items() if count})

    async def _reply(self, reply: Json, *, is_subagent: bool) -> None:
        own_servers = tuple(f"mcp__{name}__" for name in self._session.launch.mcp_servers)
        for block in reply["content"]:
            if block["type"] == "text" and not is_subagent:
                self._transcript.end_message(block["text"])
            elif block["type"] == "tool_use":
                waits = block["name"].startswith(own_servers)
                self._transcript.start_tool(block["id"], block["name"], block["input"], waits=waits)
        if is_subagent and reply["id"] not in self._seen:  # Their calls are not streamed.
            self._seen.add(reply["id"])
            await self._use_model(reply["model"])
            self._count(reply["usage"])

    async def _use_model(self, name: str) -> None:
        await self._meter.use_model(name)
        self._transcript.model = self._meter.model

    def _count(self, counts: Json) -> None:
        if self._meter.price:
            self._meter.charge(_usage(counts))
        else:
            self._unpriced += _usage(counts)
            self._meter.expect(self._unpriced)
        self._session.check_limits()

    def _conclude(self, result: Json) -> None:
        self._reconcile(result)
        if result["subtype"] == "error_max_budget_usd":
            raise self._meter.used_up()
        if result.get("is_error") or result["subtype"] != "success":
            raise self._session.failure(result.get("result") or " ".join(result.get("errors", [result["subtype"]])))
        if not self._session.agent.text:
            self._transcript.end_message(result.get("result", ""))

    def _reconcile(self, result: Json) -> None:
        """Its totals include calls and fees that it did not stream."""
        meter, models = self._meter, result.get("modelUsage", {}).values()
        total = _usage(result.get("usage", {}))
        if models:
            total = sum((_usage(counts, _MODEL_USAGE_NAMES) for counts in models), Usage())
        rest, reported = since(total, meter.usage), result.get("total_cost_usd")
        meter.expect_nothing()
        if reported is None or any(counts.get("costBasis") == "unknown" for counts in models):
            # Its figure is a guess at another model's price: good enough for the cap, but not for the tables.
            if rest.total or reported is None:
                meter.charge(rest)
            meter.count_at_least(reported or 0.0)
        elif rest.total or reported - meter.dollars > _ROUNDING:
            meter.charge(rest, Cost(max(0.0, reported - meter.dollars)))

    async def _answer(self, request_id: str, request: Json) -> None:
        response: Json = {"subtype": "error", "error": "Hive does not offer this."}
        if request["subtype"] == "can_use_tool":
            refusal = await self._refusal(request["tool_name"], request["input"])
            allow = {"behavior": "allow", "updatedInput": request["input"]}
            response = {
                "subtype": "success",
                "response": {"behavior": "deny", "message": refusal} if refusal else allow,
            }
        await self._session.pipe.send({"type": "control_response", "response": response | {"request_id": request_id}})

    async def _refusal(self, tool: str, given: Json) -> str | None:
        session = self._session
        if tool == "Bash":
            where = "" if self._has_sandbox and not given.get("dangerouslyDisableSandbox") else " with no sandbox"
            return await session.refusal(f"command{where}", f"run a command{where}", given["command"], "bash")
        if tool in ("Write", "Edit"):
            path, new = given["file_path"], given["content" if tool == "Write" else "new_string"]
            extent = " (everywhere)" if given.get("replace_all") else " (the whole file)" * (tool == "Write")
            return await session.refusal_to_edit([path], difference(path + extent, given.get("old_string", ""), new))
        return await session.refusal(tool, f"use {tool}", shown(given))


_USAGE_NAMES = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MODEL_USAGE_NAMES = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


def _usage(counts: Json, names: tuple[str, ...] = _USAGE_NAMES) -> Usage:
    fresh, output, cached, written = (int(counts.get(name) or 0) for name in names)
    return Usage(fresh + cached + written, output, cached, written)
