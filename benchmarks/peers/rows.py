"""What is compared, among whom, and what Hive aims for."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.peers.measuring import Sample
from benchmarks.peers.work import LANES, TOOLS_AN_AGENT, WAIT_MS

CHUNKS, TURNS, AGENTS, ITEMS = 20_000, 200, 256, 10_000
WAITING = (TOOLS_AN_AGENT + 1) * WAIT_MS / 1000


class Contestant(NamedTuple):
    title: str
    module: str
    distribution: str
    variables: dict[str, str] = {}  # noqa: RUF012 (never changed)


class Work(NamedTuple):
    name: str
    size: int
    requests: int
    patience: float
    """Seconds after which a contestant is ended."""


class Row(NamedTuple):
    title: str
    work: Work
    figure: Callable[[Sample], float]
    unit: str
    target: float
    """The best peer's figure over Hive's, each less `unavoidable`."""
    unavoidable: float = 0


HIVES = {
    "hive": Contestant("Hive", "hive", "hive-nb"),
    "hive-variables": Contestant("Hive with variables", "hive", "hive-nb", {"BENCH_VARIABLES": "1"}),
}
PEERS = {
    "agno": Contestant("agno", "agno", "agno"),
    "pydantic-ai": Contestant("pydantic-ai", "pydantic_ai", "pydantic-ai-slim"),
    "openai-agents": Contestant("openai-agents", "openai_agents", "openai-agents"),
    "smolagents": Contestant("smolagents", "smolagents", "smolagents"),
}
CONTESTANTS = HIVES | PEERS | {"floor": Contestant("bare httpx", "floor", "httpx")}

COLD = Work("cold", 1, 1, 30)
_AGENTS = Work("agents", AGENTS, AGENTS * (TOOLS_AN_AGENT + 1), 60)
ROWS = {
    "cold": Row("Cold process to first answer", COLD, lambda sample: sample.since_start, "s", 3),
    "chunk": Row(
        f"CPU a streamed chunk, {CHUNKS:,} in a burst",
        Work("chunks", CHUNKS, 1, 15),
        lambda sample: sample.cpu / CHUNKS * 1e6,
        "µs",
        2.5,
    ),
    "turn": Row(
        f"CPU a turn over {TURNS} tool turns",
        Work("turns", TURNS, TURNS + 1, 30),
        lambda sample: sample.cpu / TURNS * 1e3,
        "ms",
        3,
    ),
    "agents": Row(
        f"{AGENTS} agents at once, {TOOLS_AN_AGENT + 1} calls of {WAIT_MS / 1000} s each",
        _AGENTS,
        lambda sample: sample.seconds,
        "s",
        2,
        WAITING,
    ),
    "memory": Row(f"Memory held after those {AGENTS}", _AGENTS, lambda sample: sample.memory / 1e6, "MB", 4 / 3),
    "each": Row(
        f"{ITEMS:,} items, {LANES} at once", Work("each", ITEMS, ITEMS, 40), lambda sample: sample.seconds, "s", 2
    ),
}


def requests_due(contestant, work):
    """Hive's coordinator makes two calls of its own."""
    return work.requests + 2 * (contestant.module == "hive" and work is _AGENTS)
