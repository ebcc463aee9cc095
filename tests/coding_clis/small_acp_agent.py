"""An agent on the protocol's own library, which checks all that Hive sends. It does what its prompt's lines say."""

import asyncio
from pathlib import Path

import acp
from acp import schema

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
            id, change = str(number), schema.FileEditToolCallContent(path=str(self.folder / title), new_text="new")
            start = schema.ToolCallStart(tool_call_id=id, title=title, kind=kind, content=[change] * (kind == "edit"))
            await self.tell(start)
            call = schema.ToolCallUpdate(tool_call_id=id)
            answer = await self.client.request_permission(session_id="s", tool_call=call, options=OPTIONS)
            allowed += [title] * (is_allowed := answer.outcome.option_id == "option-allow_once")
            await self.tell(schema.ToolCallProgress(tool_call_id=id, status="completed" if is_allowed else "failed"))
        text = schema.TextContentBlock(text=f"{self.mode} {self.servers} {allowed}")
        await self.tell(schema.AgentMessageChunk(content=text))
        return schema.PromptResponse(stop_reason="end_turn")

    async def tell(self, update):
        await self.client.session_update(session_id="s", update=update)


asyncio.run(acp.run_agent(Agent()))
