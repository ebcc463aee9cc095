"""Codex, over its app server. `codex exec` could not ask for permission."""

from __future__ import annotations

import shutil
import tempfile
import threading
from collections import defaultdict
from typing import TYPE_CHECKING

from hive_nb.coding_clis.bypass import refuse_bypass
from hive_nb.coding_clis.launch import codex_key_variable, codex_policy, codex_sandbox, codex_settings
from hive_nb.coding_clis.meter import since
from hive_nb.coding_clis.rpc import Rpc
from hive_nb.coding_clis.session import Session, difference, shown, text_of
from hive_nb.engine.usage import Usage

if TYPE_CHECKING:
    from hive_nb.coding_clis.pipe import Json

_USAGE_NAMES = ("inputTokens", "outputTokens", "cachedInputTokens", "cacheWriteInputTokens")
_OTHER_TOOLS = ("webSearch", "imageView", "imageGeneration", "collabAgentToolCall", "dynamicToolCall", "sleep")


async def work(session: Session) -> None:
    # Its sandbox makes a hollow .git, .codex and so on in each writable folder, and leaves them if it is stopped.
    own_temporary_folder = tempfile.mkdtemp(prefix="hive-codex-")
    try:
        async with session.running(TMPDIR=own_temporary_folder):
            await _Codex(session).converse()
    finally:
        threading.Thread(target=shutil.rmtree, args=(own_temporary_folder, True), daemon=False).start()


class _Codex:
    def __init__(self, session: Session) -> None:
        self._session, self._transcript, self._meter = session, session.transcript, session.meter
        self._rpc = Rpc(session, self._hear, self._answer)
        self._thread = ""
        self._totals: dict[str, Usage] = defaultdict(Usage)
        """By thread: each of its subagents has one."""
        self._changes: dict[str, list[Json]] = {}
        self._is_done = False

    async def converse(self) -> None:
        session, meter = self._session, self._meter
        await self._rpc.call("initialize", {"clientInfo": {"name": "hive_nb", "version": "1"}})
        await self._rpc.send(method="initialized")
        started = await self._rpc.call("thread/start", await self._thread_settings())
        refuse_bypass([started["sandbox"]["type"]])
        self._thread = started["thread"]["id"]
        await meter.use_model(started["model"])
        self._transcript.model = meter.model
        with self._transcript.waiting():
            await meter.reserve(in_dollars=meter.price is not None)
        meter.expect()
        await self._rpc.call(
            "turn/start", {"threadId": self._thread, "input": [{"type": "text", "text": session.prompt}]}
        )
        while not self._is_done:
            await self._rpc.serve_one()

    async def _thread_settings(self) -> Json:
        session, launch = self._session, self._session.launch
        login = await self._rpc.call("account/read", {})
        needs_key = login["requiresOpenaiAuth"] and not login["account"]
        if needs_key and not (codex_key_variable(session.environment) or session.environment.get("OPENAI_BASE_URL")):
            raise session.not_logged_in()
        # No `cwd`: Codex takes a folder that is named here as trusted, and would run its hooks and servers.
        return {
            "model": launch.model or None,
            "sandbox": codex_sandbox(launch),
            "approvalPolicy": codex_policy(launch),
            "approvalsReviewer": "user",
            "ephemeral": True,
            "config": codex_settings(launch, use_key=needs_key) | {"sandbox_workspace_write.exclude_slash_tmp": True},
        }

    def _hear(self, method: str, params: Json) -> None:
        is_own = params.get("threadId") == self._thread
        match method:
            case "item/agentMessage/delta" if is_own:
                self._transcript.text(params["delta"])
            case "item/reasoning/summaryTextDelta" if is_own:
                self._transcript.reasoning(params["delta"])
            case "item/completed" if is_own and params["item"]["type"] == "agentMessage":
                self._transcript.end_message(params["item"]["text"])
            case "item/started" | "item/completed":
                self._tool(params["item"], has_ended=method == "item/completed")
            case "thread/tokenUsage/updated":
                self._count(params["threadId"], params["tokenUsage"]["total"])
            case "error" if _is_unauthorised(params["error"]):
                self._meter.expect_nothing()
                raise self._session.not_logged_in()
            case "error" if params["willRetry"]:
                self._session.note_retry(params["error"].get("additionalDetails") or params["error"]["message"])
            case "turn/completed" if is_own:
                self._meter.expect_nothing()
                if (turn := params["turn"])["status"] != "completed":
                    raise self._session.failure(turn["error"]["message"] if turn["error"] else turn["status"])
                self._is_done = True

    def _count(self, thread: str, counts: Json) -> None:
        total = Usage(*(int(counts.get(name) or 0) for name in _USAGE_NAMES))
        if (usage := since(total, self._totals[thread])).total:
            self._totals[thread] = total
            self._meter.charge(usage)
            self._meter.expect()  # It reports a call only as it sends the next.
            self._session.check_limits()

    def _tool(self, item: Json, *, has_ended: bool) -> None:
        kind, waits = item["type"], False
        if kind == "commandExecution":
            name, arguments, output = "shell", {"command": item["command"]}, item.get("aggregatedOutput") or ""
            output += f"\n[Exit code {item['exitCode']}.]" if item.get("exitCode") else ""
        elif kind == "fileChange":
            self._changes[item["id"]] = changes = item["changes"]
            name, arguments, output = "apply_patch", {"path": ", ".join(_paths(changes))}, _difference(changes)
        elif kind == "mcpToolCall":
            name, arguments = f"mcp__{item['server']}__{item['tool']}", item["arguments"]
            output = (
                item["error"]["message"] if item.get("error") else text_of((item.get("result") or {}).get("content"))
            )
            waits = item["server"] in self._session.launch.mcp_servers
        elif kind in _OTHER_TOOLS:
            name, output = kind, ""
            arguments = {key: item[key] for key in ("query", "path", "prompt", "tool") if item.get(key)}
        else:
            return
        self._transcript.start_tool(item["id"], name, arguments, waits=waits)
        if has_ended:
            self._changes.pop(item["id"], None)
            status = item.get("status", "completed")
            output = "Not approved." if status == "declined" else output
            self._transcript.finish_tool(item["id"], output, is_error=status != "completed")

    async def _answer(self, method: str, params: Json) -> Json | None:
        session = self._session
        match method:
            case "item/commandExecution/requestApproval":
                detail = params.get("command") or shown(params.get("networkApprovalContext") or params.get("reason"))
                refusal = await session.refusal("command", "run a command with no sandbox", detail, "bash")
                return {"decision": "decline" if refusal else "accept"}
            case "item/fileChange/requestApproval":
                changes = self._changes.get(params["itemId"], [])
                refusal = await session.refusal_to_edit(_paths(changes), _difference(changes))
                return {"decision": "decline" if refusal else "accept"}
            case "item/permissions/requestApproval":
                wanted = {name: value for name, value in params["permissions"].items() if value}
                refusal = await session.refusal(shown(wanted), "widen its sandbox", shown(wanted))
                return {"permissions": {} if refusal else wanted, "scope": "turn"}
            case "mcpServer/elicitation/request":
                about, server = params.get("_meta") or {}, params["serverName"]
                detail = f"{params['message']}\n{shown(about.get('tool_params'))}"
                is_approval = about.get("codex_approval_kind") == "mcp_tool_call"
                if is_approval and not await session.refusal(f"mcp:{server}", f"use a tool of {server}", detail):
                    return {"action": "accept", "content": {}}
                return {"action": "decline", "content": None}
        return None


def _is_unauthorised(error: Json) -> bool:
    kind = error.get("codexErrorInfo")
    statuses = [each.get("httpStatusCode") for each in kind.values()] if isinstance(kind, dict) else []
    return kind == "unauthorized" or 401 in statuses


def _paths(changes: list[Json]) -> list[str]:
    return [path for change in changes for path in (change["path"], change["kind"].get("move_path")) if path]


def _difference(changes: list[Json]) -> str:
    """For a new or deleted file, Codex's `diff` is its content."""
    parts = []
    for change in changes:
        kind, text = change["kind"]["type"], change["diff"]
        parts.append(difference(change["path"], text * (kind == "delete"), text * (kind == "add")))
        parts += [text] * (kind == "update")
    return "\n".join(parts)
