"""Cursor, or any other agent that speaks the Agent Client Protocol."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hive_nb.coding_clis.bypass import refuse_bypass
from hive_nb.coding_clis.launch import codex_sandbox
from hive_nb.coding_clis.meter import since
from hive_nb.coding_clis.rpc import Refused, Rpc
from hive_nb.coding_clis.session import Session, difference, shown, text_of
from hive_nb.engine.approvals import Approval
from hive_nb.engine.usage import Cost, Usage
from hive_nb.errors import HiveError
from hive_nb.project import find_project

if TYPE_CHECKING:
    from hive_nb.coding_clis.pipe import Json

_LOGIN_NEEDED = -32000
_READ_ONLY_MODES = ("ask", "read-only", "plan")
_EDITS = ("edit", "delete", "move")
_USAGE_NAMES = ("inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens")
_FILES_THAT_RUN_PROGRAMS = (
    *(f".cursor/{name}.json" for name in ("hooks", "mcp", "cli", "sandbox")),
    *(f".claude/{name}.json" for name in ("settings", "settings.local")),
    *(".codex/config.toml", ".codex/hooks.json", ".mcp.json"),
)


async def work(session: Session) -> None:
    await _ask_about_what_cannot_be_prevented(session)
    await session.meter.reserve(in_dollars=True)
    try:
        async with session.running():
            await _AcpAgent(session).converse()
    except* Refused as refusals:
        if any(isinstance(each, Refused) and each.code == _LOGIN_NEEDED for each in refusals.exceptions):
            raise session.not_logged_in() from None
        raise


async def _ask_about_what_cannot_be_prevented(session: Session) -> None:
    """The protocol has no way to leave out a project's settings, and none to limit spending."""
    run, cwd = session.agent.run, session.launch.cwd.resolve()
    folders = [each for each in (cwd, *cwd.parents) if each.is_relative_to(find_project(cwd)) and each != Path.home()]
    files = [str(folder / name) for folder in folders for name in _FILES_THAT_RUN_PROGRAMS if (folder / name).exists()]
    if files:
        action = f"start {session.title} with this project's own settings, whose hooks and servers can run any program"
        await run.approvals.require(Approval("acp:settings", action, "\n".join(files)))
    if run.budget.needs_prices:
        action = f"start {session.title}, which the budget can stop only if it reports what it spends"
        await run.approvals.require(Approval("acp:budget", action))


class _AcpAgent:
    def __init__(self, session: Session) -> None:
        self._session, self._transcript, self._meter = session, session.transcript, session.meter
        self._rpc = Rpc(session, self._hear, self._answer)
        self._calls: dict[str, Json] = {}
        """All that is known of each unfinished call. An update names only what changed."""
        self._id = self._fixed_mode = ""

    async def converse(self) -> None:
        session, launch, meter = self._session, self._session.launch, self._meter
        await self._rpc.call("initialize", {"protocolVersion": 1, "clientCapabilities": {}})
        servers = [
            {"name": name, "command": argv[0], "args": list(argv[1:]), "env": []}
            for name, argv in launch.mcp_servers.items()
        ]
        opened = await self._rpc.call("session/new", {"cwd": str(launch.cwd.absolute()), "mcpServers": servers})
        self._id = opened["sessionId"]
        await self._choose_mode(opened.get("modes") or {})
        if launch.model and not launch.is_cursor_itself:
            await self._choose_model(opened.get("configOptions") or [])
        texts = filter(None, (session.agent.run.redact(launch.instructions), session.prompt))
        meter.expect()
        prompt = [{"type": "text", "text": text} for text in texts]
        outcome = await self._rpc.call("session/prompt", {"sessionId": self._id, "prompt": prompt})
        rest = since(_usage(outcome.get("usage")), meter.usage)
        if rest.total or not meter.calls:
            meter.charge(rest, Cost(0.0) if meter.calls else Cost())  # A reported cost was for these tokens too.
        meter.expect_nothing()
        if outcome["stopReason"] == "cancelled":
            raise session.failure("it gave up, as some agents do when a request is denied. Its edits so far remain.")
        if outcome["stopReason"] != "end_turn":
            raise session.failure(f"it stopped early ({outcome['stopReason']}). Narrow or reword the task.")

    async def _choose_mode(self, modes: Json) -> None:
        launch, offered = self._session.launch, [mode["id"] for mode in modes.get("availableModes", ())]
        refuse_bypass([modes.get("currentModeId", "")])
        if launch.read_only:
            self._fixed_mode = next((mode for mode in _READ_ONLY_MODES if mode in offered), "")
            if not self._fixed_mode:
                raise HiveError(
                    f"{self._session.title} has no read-only mode, and this agent is read-only. Use another."
                )
        elif codex_sandbox(launch) in offered:  # Codex's adapter would otherwise have a model answer its requests.
            self._fixed_mode = codex_sandbox(launch)
        if self._fixed_mode:
            await self._rpc.call("session/set_mode", {"sessionId": self._id, "modeId": self._fixed_mode})

    async def _choose_model(self, options: list[Json]) -> None:
        option = next((each["id"] for each in options if each.get("category") == "model"), None)
        if option is None:
            raise HiveError("This agent offers no choice of model. Leave the model out, or name it in the command.")
        choice = {"sessionId": self._id, "configId": option, "value": self._session.launch.model}
        await self._rpc.call("session/set_config_option", choice)

    def _hear(self, method: str, params: Json) -> None:
        update: Any = params["update"] if method == "session/update" else None
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": content}:
                self._transcript.text(text_of([content]))
            case {"sessionUpdate": "agent_thought_chunk", "content": content}:
                self._transcript.reasoning(text_of([content]))
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                self._tool(update)
                self._session.check_limits()
            case {"sessionUpdate": "usage_update", "cost": {"currency": "USD", "amount": amount}}:
                if amount > self._meter.dollars:
                    usage = since(_usage(update.get("cumulativeUsage")), self._meter.usage)
                    self._meter.charge(usage, Cost(amount - self._meter.dollars))
                    self._meter.expect()
                    self._session.check_limits()
            case {"sessionUpdate": "current_mode_update", "currentModeId": mode}:
                refuse_bypass([mode])
                if self._fixed_mode not in ("", mode):
                    raise self._session.failure(f"it left its {self._fixed_mode} mode, so it was stopped.")

    def _tool(self, update: Json) -> Json:
        id = update["toolCallId"]
        call = self._calls.setdefault(id, {})
        call |= {name: value for name, value in update.items() if value is not None}
        given = call.get("rawInput") if isinstance(call.get("rawInput"), dict) else {}
        arguments = {"title": call.get("title", ""), **(given or {})}
        self._transcript.start_tool(id, call.get("kind", "other"), arguments, waits=self._is_of_own_server(call))
        if call.get("status") in ("completed", "failed"):
            output = _content(call) or (shown(call["rawOutput"]) if "rawOutput" in call else "")
            self._transcript.finish_tool(id, output, is_error=self._calls.pop(id)["status"] == "failed")
        return call

    def _is_of_own_server(self, call: Json) -> bool:
        """The protocol does not say whose tool it is. Codex's adapter does; others' titles name the server."""
        servers = self._session.launch.mcp_servers
        if call.get("_meta", {}).get("is_mcp_tool_call"):
            return call.get("rawInput", {}).get("server") in servers
        titles = (rf"(?i:mcp[\W_]+)?{name}(?:(?:__|[.:/] ?)\w+|-(\w+): \1)" for name in servers)
        # A command's title is the model's to choose.
        return call.get("kind", "other") == "other" and any(re.fullmatch(t, call.get("title", "")) for t in titles)

    async def _answer(self, method: str, params: Json) -> Json | None:
        if method != "session/request_permission":
            return None
        # Never `allow_always`, which the agent would remember beyond this run.
        wanted = "reject_once" if await self._refusal(self._tool(params["toolCall"])) else "allow_once"
        option = next((each["optionId"] for each in params["options"] if each["kind"] == wanted), None)
        return {"outcome": {"outcome": "selected", "optionId": option} if option else {"outcome": "cancelled"}}

    async def _refusal(self, call: Json) -> str | None:
        session, launch, kind = self._session, self._session.launch, call.get("kind", "other")
        if self._is_of_own_server(call):
            return None
        detail = "\n".join(
            filter(None, (call.get("title"), _content(call), call.get("rawInput") and shown(call["rawInput"])))
        )
        if kind not in _EDITS:
            return await session.refusal(kind, "run a command" if kind == "execute" else f"use a tool ({kind})", detail)
        paths = list(
            dict.fromkeys(
                each["path"] for each in call.get("locations", []) + call.get("content", []) if "path" in each
            )
        )
        if launch.approval == "auto" and not launch.read_only and kind != "move" and session.are_ordinary(paths):
            return None
        return await session.refusal_to_edit(paths, detail)


def _content(call: Json) -> str:
    return "\n".join(
        difference(part["path"], part.get("oldText") or "", part["newText"])
        if part["type"] == "diff"
        else text_of([part["content"]])
        for part in call.get("content", ())
        if part["type"] in ("diff", "content")
    )


def _usage(counts: Json | None) -> Usage:
    return Usage(*(int((counts or {}).get(name) or 0) for name in _USAGE_NAMES))
