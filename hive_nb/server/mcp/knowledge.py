"""The roots `memory`, `kg`, `session` and `preset`."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from hive_nb.engine.roles import Role
from hive_nb.errors import HiveError
from hive_nb.redaction import Redactor
from hive_nb.runner.instructions import load_roles
from hive_nb.runner.parts import new_conversation
from hive_nb.server.commands import COUNT, TEXT, TEXTS, Commands, rows
from hive_nb.server.mcp.client import Client
from hive_nb.store.sessions import StoredTurn, write_session
from hive_nb.store.store import store_at
from hive_nb.text import did_you_mean

if TYPE_CHECKING:
    from hive_nb.hive import Hive

MEMORY, KG, SESSION, PRESET = Commands(), Commands(), Commands(), Commands()
_DAYS = {"ephemeral": 1, "short": 7, "medium": 30, "long": 90, "permanent": None}
# hive-mcp's types, as the nearest of ours.
_TYPES = {"note": "fact", "snippet": "pattern", "convention": "pattern", "plan": "decision"}
_TYPES |= {"axiom": "architecture", "principle": "architecture"}


@MEMORY.add(
    "add",
    {"content": TEXT},
    type=TEXT,
    importance=COUNT,
    tags=TEXTS,
    duration=TEXT | {"enum": list(_DAYS)},
    supersedes=TEXT,
)
def remember(client: Client, content: str, type: str = "fact", duration: str = "permanent", **details: Any) -> Any:
    """Save a memory for this project. Types: fact, decision, pattern, error, preference, architecture."""
    expires = (days := _DAYS[duration]) and datetime.now(UTC) + timedelta(days)
    return {"id": client.hive.memory.add(content, _TYPES.get(type, type), expires=expires, source="agent", **details)}


@MEMORY.add("search", {"query": TEXT}, type=TEXT, limit=COUNT, read_only=True)
def search(client: Client, query: str, type: str = "", limit: int = 10) -> Any:
    """The best matches for any text."""
    return rows(client.hive.memory.search(query, limit, type=_TYPES.get(type, type) or None))


@MEMORY.add("query", type=TEXT, tags=TEXTS, limit=COUNT, read_only=True)
def query(client: Client, type: str = "", tags: Sequence[str] = (), limit: int = 20) -> Any:
    """The strongest memories of a type, with all of these tags."""
    return rows(client.hive.memory.list(_TYPES.get(type, type) or None, limit, tags=tags))


@MEMORY.add("get", {"id": TEXT}, read_only=True)
def get(client: Client, id: str) -> Any:
    """One memory."""
    return rows(client.hive.memory.graph(id, 1).nodes)[0]


@MEMORY.add("delete", {"id": TEXT})
def forget(client: Client, id: str) -> Any:
    """Erase a memory for good."""
    return {"deleted": id, "restored": rows(client.hive.memory.delete(id))}


@KG.add("edge", {"from": TEXT, "to": TEXT, "relation": TEXT})
def link(client: Client, relation: str, **ends: str) -> Any:
    """Link memories: supersedes, contradicts, refines, implements, depends-on, derived-from, applies-to, relates."""
    client.hive.memory.link(ends["from"], relation, ends["to"])
    return {"linked": True}


@KG.add("remove-edge", {"from": TEXT, "to": TEXT})
def unlink(client: Client, **ends: str) -> Any:
    """Remove the edges between two memories."""
    return {"removed": client.hive.memory.unlink(ends["from"], ends["to"])}


@KG.add("traverse", start_node=TEXT, max_depth=COUNT, relation=TEXT, read_only=True)
def traverse(client: Client, start_node: str | None = None, max_depth: int = 2, relation: str | None = None) -> Any:
    """The memories near one, or with no start_node all that are linked."""
    graph = client.hive.memory.graph(start_node, max_depth, type=relation)
    return {
        "nodes": rows(graph.nodes[["id", "text", "type"]]),
        "edges": rows(graph.edges[["source", "type", "target"]]),
    }


@SESSION.add("catchup", read_only=True)
def catchup(client: Client) -> Any:
    """What earlier sessions learned and left open. Call it when you begin."""
    return client.hive.sessions.catchup() or "There is nothing to catch up on."


@SESSION.add("wrap", notes=TEXT, session=TEXT)
def wrap(client: Client, notes: str = "", session: str | None = None) -> Any:
    """Save what was learned and left open, from your notes on your own work, or from a session. One model call."""
    if bool(notes.strip()) == bool(session):
        raise HiveError("Give either notes on what you did, found and left open, or the name of a session.")
    return str(client.hive.sessions.wrap(session or _session_of(client.hive, notes)))


@SESSION.add("list", limit=COUNT, read_only=True)
def sessions(client: Client, limit: int = 20) -> Any:
    """The project's sessions, latest first."""
    return rows(client.hive.sessions.list().drop(columns="current").head(limit))


@SESSION.add("show", {"session": TEXT}, read_only=True)
def show(client: Client, session: str) -> Any:
    """A session's questions and answers."""
    return rows(client.hive.sessions.show(session)[["prompt", "answer", "status", "error"]])


def _session_of(hive: Hive, notes: str) -> str:
    """The client's own conversation is not in the store, so its notes stand in for it."""
    configuration, redact, conversation = hive.configuration(), Redactor(), new_conversation()
    configuration.teach(redact)
    prompt, answer = "What did you do in this session?", redact(notes)
    run = {"cell_id": None, "prompt": prompt, "answer": answer, "role": "client", "status": "done"}
    messages = [
        {"agent": "client", "role": role, "text": text} for role, text in (("user", prompt), ("assistant", answer))
    ]
    write_session(store_at(configuration.db), configuration.project, conversation, [StoredTurn(run, messages)])
    return conversation.id


def roles(hive: Hive) -> dict[str, Role]:
    return load_roles(hive.configuration(), hive.addons.registry.roles, lambda _: None)


def role_named(hive: Hive, name: str) -> Role:
    if name not in (known := roles(hive)):
        raise HiveError(f"There is no preset {name!r}.{did_you_mean(name, known)} Presets: {', '.join(known)}.")
    return known[name]


@PRESET.add("list", query=TEXT, read_only=True)
def presets(client: Client, query: str = "") -> Any:
    """The roles that an agent can take, or those that mention query."""
    return [
        {"name": name, "description": role.description, "read_only": role.read_only}
        for name, role in roles(client.hive).items()
        if query.lower() in f"{name} {role.description} {role.prompt}".lower()
    ]


@PRESET.add("get", {"name": TEXT}, read_only=True)
def preset(client: Client, name: str) -> Any:
    """A role's prompt, tools and limits."""
    role = role_named(client.hive, name)
    return {field: getattr(role, field) for field in Role.__slots__}
