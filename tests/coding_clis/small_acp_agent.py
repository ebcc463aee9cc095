"""An agent on the protocol's own library, which checks all that Hive sends. It does what its prompt's lines say."""

import asyncio
from pathlib import Path

import acp
from acp import helpers, schema

OPTIONS = [
    schema.PermissionOption(option_id=f"option-{kind}", name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_once")
]


class Agent:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        return schema.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd, mcp_servers, **_):
        self.folder, self.servers, self.mode = Path(cwd), [server.name for server in mcp_servers], "agent"
        modes = [schema.SessionMode(id=mode, name=mode) for mode in ("agent", "ask")]
        state = schema.SessionModeState(current_mode_id=self.mode, available_modes=modes)
        return schema.NewSessionResponse(session_id="s", modes=state)

    async def set_session_mode(self, mode_id, **_):
        self.mode = mode_id
        return schema.SetSessionModeResponse()

    async def prompt(self, prompt, session_id, **_):
        allowed = []
        for number, line in enumerate(prompt[-1].text.splitlines()):
            kind, title = line.split(" ", 1)
            content = [helpers.tool_diff_content(str(self.folder / title), "new")] if kind == "edit" else None
            await self.client.session_update(
                "s", helpers.start_tool_call(str(number), title, kind=kind, content=content)
            )
            call = schema.ToolCallUpdate(tool_call_id=str(number))
            answer = await self.client.request_permission(session_id="s", tool_call=call, options=OPTIONS)
            allowed += [title] * (is_allowed := answer.outcome.option_id == "option-allow_once")
            status = "completed" if is_allowed else "failed"
            await self.client.session_update("s", helpers.update_tool_call(str(number), status=status))
        await self.client.session_update(
            "s", helpers.update_agent_message_text(f"{self.mode} {self.servers} {allowed}")
        )
        return schema.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Agent()))
