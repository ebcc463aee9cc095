"""The roots `agent` and `events`: agents that work in the background, each under a budget, and their events."""

from __future__ import annotations

import asyncio
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
from anyio import to_thread

from hive_nb.engine.events import Answered, Asked, Event
from hive_nb.engine.usage import dollars
from hive_nb.errors import HiveError
from hive_nb.runner.job import Job
from hive_nb.runner.options import Options
from hive_nb.server.commands import COUNT, TEXT, TEXTS, Commands
from hive_nb.server.following import follow
from hive_nb.server.mcp.client import Client
from hive_nb.server.mcp.knowledge import role_named
from hive_nb.text import did_you_mean

AGENT, EVENTS = Commands(), Commands()
MOST_AGENTS = 200
_ID = {"agent_id": TEXT}


class Spawned:
    """An agent and its conversation. Its budget covers every prompt that it is given."""

    def __init__(self, id: str, options: Options, budget: float) -> None:
        self.id, self.options, self.budget = id, options, budget
        self.job: Job | None = None
        self.asked: Asked | None = None
        self._spent_before = 0.0
        self._following: asyncio.Task[None] | None = None
        self._is_interrupted = False

    @property
    def is_running(self) -> bool:
        return self._following is not None and not self._following.done()

    @property
    def spent(self) -> float:
        return self._spent_before + ((self.job and self.job.result.cost.total) or 0.0)

    def give(self, client: Client, prompt: str) -> None:
        if self.is_running:
            raise HiveError(f"{self.id} is still working. Collect or interrupt it first.")
        if sum(agent.is_running for agent in client.agents.values()) >= (most := client.hive.max_workers):
            raise HiveError(f"{most} agents are working already. Collect one first, or raise the max_workers setting.")
        if self.spent:
            self.options["budget"] = max(0.0, self.budget - self.spent)
        self._spent_before, self.job, self._is_interrupted = self.spent, None, False
        self._following = asyncio.create_task(self._work(client, prompt))

    def interrupt(self) -> None:
        self._is_interrupted = True
        if self.job:
            self.job.stop()

    def status(self) -> dict[str, Any]:
        state = "waiting" if self.asked else "running"
        status: dict[str, Any] = {"agent_id": self.id, "session": self.options["session"], "status": state}
        status |= {"spent_usd": self.spent, "remaining_usd": max(0.0, self.budget - self.spent)}
        if self.job:
            result = self.job.result
            status |= {"tool_calls": len(result.tools), "tokens": result.usage.total}
            if result.cost.total is None:
                status |= {"spent_usd": None, "remaining_usd": None}
            if not self.is_running:
                status |= {"status": result.status, "text": result.text, "error": result.error}
        return status

    async def _work(self, client: Client, prompt: str) -> None:
        self.job = job = await to_thread.run_sync(
            partial(client.hive.start, prompt, **self.options | {"tools_on_threads": True})
        )
        if self._is_interrupted:
            job.stop()

        def on_event(event: Event) -> None:
            client.events.add(self.id, event)
            if isinstance(event, Asked) and not client.can_ask:
                job.answer(event.id, None)
            elif isinstance(event, Asked | Answered):
                self.asked = event if isinstance(event, Asked) else None

        await follow(job, on_event)


def _find(client: Client, agent_id: str) -> Spawned:
    if agent_id not in client.agents:
        raise HiveError(f"There is no agent {agent_id!r}.{did_you_mean(agent_id, client.agents)} See `agent status`.")
    return client.agents[agent_id]


@AGENT.add(
    "spawn",
    {"task": TEXT},
    role=TEXT,
    presets=TEXTS,
    name=TEXT,
    model=TEXT,
    max_budget_usd={"type": "number", "minimum": 0},
    read_only=True,
)
async def spawn(
    client: Client,
    task: str,
    role: str = "coordinator",
    presets: Sequence[str] = (),
    name: str = "",
    model: str = "",
    max_budget_usd: float | None = None,
) -> Any:
    """Start an agent, and return at once. presets add other roles' prompts to that of role."""
    hive, suffix = client.hive, os.urandom(4).hex()
    chosen, *added = await to_thread.run_sync(lambda: [role_named(hive, each) for each in (role, *presets)])
    cap = hive.configuration().settings.budget
    if max_budget_usd is not None and not max_budget_usd <= cap:
        raise HiveError(
            f"This server allows an agent {dollars(cap)}. Ask for less, or start it with a higher --budget."
        )
    if name in client.agents or len(name) > 64 or not name.isprintable():
        raise HiveError("That name is taken, or is not one line of up to 64 characters. Choose another.")
    prompt = "\n\n".join(each.prompt for each in (chosen, *added))
    options: Options = {"role": replace(chosen, prompt=prompt), "session": f"{name or 'agent'}-{suffix}"}
    if model:
        options["model"] = model
    if max_budget_usd is not None:
        options["budget"] = max_budget_usd
    agent = Spawned(name or options["session"], options, options.get("budget", cap))
    agent.give(client, task)
    client.agents[agent.id] = agent
    if len(client.agents) > MOST_AGENTS:
        client.agents.pop(next(id for id, each in client.agents.items() if not each.is_running or each is agent))
    return agent.status()


@AGENT.add("dispatch", _ID | {"prompt": TEXT}, read_only=True)
async def dispatch(client: Client, agent_id: str, prompt: str) -> Any:
    """Give an idle agent a follow-up, from what is left of its budget."""
    (agent := _find(client, agent_id)).give(client, prompt)
    return agent.status()


@AGENT.add("status", agent_id=TEXT, read_only=True)
async def status(client: Client, agent_id: str = "") -> Any:
    """One agent, or all. `waiting` means that it has a question for the user: collect it."""
    return _find(client, agent_id).status() if agent_id else [agent.status() for agent in client.agents.values()]


@AGENT.add("collect", _ID, timeout={"type": "number", "minimum": 0, "maximum": 600}, read_only=True)
async def collect(client: Client, agent_id: str, timeout: float = 50) -> Any:
    """Wait up to timeout seconds for its answer, putting its questions to the user."""
    agent, deadline = _find(client, agent_id), anyio.current_time() + timeout
    while agent.is_running:
        if (asked := agent.asked) and (job := agent.job) and client.can_ask:
            job.answer(asked.id, await client.ask(asked.about))
            if agent.asked is asked:
                agent.asked = None
        if not anyio.current_time() < deadline:
            break
        await anyio.sleep(0.02)
    return agent.status()


@AGENT.add("interrupt", _ID, read_only=True)
async def interrupt(client: Client, agent_id: str) -> Any:
    """Stop its run. It can be given another prompt."""
    (agent := _find(client, agent_id)).interrupt()
    agent.asked = None
    return await collect(client, agent_id, 5)


@AGENT.add("kill", _ID, read_only=True)
async def kill(client: Client, agent_id: str) -> Any:
    """Stop it and drop it from the list. Its session stays stored."""
    ended = await interrupt(client, agent_id)
    client.agents.pop(agent_id, None)
    return ended


@EVENTS.add("tail", agent_id=TEXT, after=COUNT, limit=COUNT, read_only=True)
async def tail(client: Client, agent_id: str = "", after: int | None = None, limit: int = 50) -> Any:
    """The latest events, or those that follow the seq given as after."""
    found = [e for e in client.events.entries if agent_id in ("", e["source"]) and e["seq"] > (after or 0)]
    return found[max(0, len(found) - limit) :] if after is None else found[:limit]


@EVENTS.add("stats", read_only=True)
async def stats(client: Client) -> Any:
    """How many of each kind are held."""
    return Counter(entry["event"] for entry in client.events.entries)
