"""Sessions, memories, costs and the set-up, as plain text and numbers. Each public method is a request."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from hive_nb.engine.usage import dollars
from hive_nb.errors import HiveError
from hive_nb.text import clip, one_line
from hive_nb.views import markup

if TYPE_CHECKING:
    import pandas as pd

    from hive_nb.hive import Hive

MOST_ROWS = 200
MOST_BARS = 30
LONGEST_TEXT = 20_000
Row = dict[str, Any]


class Records:
    def __init__(self, hive: Hive) -> None:
        self._hive = hive

    def sessions(self) -> Row:
        table = self._hive.sessions.list()
        return {"rows": [row | {"cost": dollars(row["cost"])} for row in _rows(table)], "total": len(table)}

    def turns(self, session: str) -> list[Row]:
        return [
            {
                "id": row["run_id"],
                "prompt": clip(row["prompt"] or "", LONGEST_TEXT),
                "html": markup.markdown(clip(row["answer"] or "", LONGEST_TEXT)),
                "status": row["status"],
                "error": row["error"],
            }
            for row in _rows(self._hive.sessions.show(session).tail(MOST_ROWS))
        ]

    def new_session(self) -> None:
        self._hive.sessions.new()

    def resume_session(self, session: str) -> None:
        self._hive.sessions.resume(session)

    def fork_session(self, session: str) -> None:
        self._hive.sessions.fork(session)

    def memories(self, search: str) -> Row:
        from hive_nb.memory.notes import TYPES

        memory = self._memory()
        table = memory.search(search, MOST_ROWS) if search.strip() else memory.list(limit=MOST_ROWS)
        return {"rows": _rows(table), "total": len(table) if search.strip() else memory.count(), "types": TYPES}

    def add_memory(self, text: str, type: str, importance: int) -> None:
        self._memory().add(text, type, importance)

    def edit_memory(self, id: str, text: str, type: str, importance: int) -> None:
        """An edit is a correction: the old wording stays, as replaced."""
        memory = self._memory()
        old = _rows(memory.graph(id, depth=0).nodes)[0]
        kept = {"tags": old["tags"], "expires": old["expires_at"], "global_": old["scope"] == "global"}
        [new] = _rows(memory.graph(memory.add(text, type, importance, supersedes=id, **kept), depth=0).nodes)
        if (new["text"], new["type"], new["importance"]) != (text.strip(), type, importance):
            raise HiveError(
                f"That wording is stored already, so it stays a {new['type']} of importance {new['importance']}. "
                "Reword it, or delete it and add it again."
            )

    def delete_memory(self, id: str) -> None:
        self._memory().delete(id)

    def memory_graph(self) -> Row:
        graph = self._memory().graph()
        shown = graph.nodes["id"].head(MOST_ROWS)
        edges = graph.edges[graph.edges["source"].isin(shown) & graph.edges["target"].isin(shown)]
        return {
            "rows": _rows(graph.nodes),
            "total": len(graph.nodes),
            "edges": edges[["source", "type", "target"]].to_dict("records"),
        }

    def costs(self, by: str, since: str | None) -> Row:
        from hive_nb.history.cost_text import amount, summary

        table = self._hive.costs.table(by, since=since)
        shown = (table[::-1] if by == "day" else table).head(MOST_BARS)
        bars = [
            {
                "label": row["day"][:10] if by == "day" else one_line(_label(row, by), 120),
                "cost": row["cost"] or 0,
                "amount": amount(row, "cost"),
                "calls": row["calls"],
                "tokens": row["input_tokens"] + row["output_tokens"],
            }
            for row in _rows(shown)
        ]
        return {"rows": bars, "total": len(table), "summary": summary(table)}

    def setup(self) -> Row:
        status = self._hive.status()
        return {
            "checks": _rows(status[~status["check"].str.startswith("addon ")]),
            "addons": self._hive.redactor().nested([asdict(health) for health in self._hive.addons.health()]),
            "providers": _rows(self._hive.list_providers()),
        }

    def _memory(self) -> Any:
        if not hasattr(self._hive, "memory"):
            raise HiveError("The memory addon is not mounted. The Setup tab shows the addons.")
        return self._hive.memory


def _label(row: Row, by: str) -> str:
    return str(row.get("name") or row.get("prompt") or row[by] or "(deleted)")


def _rows(table: pd.DataFrame) -> list[Row]:
    """With null for what is missing, and times in ISO format."""
    rows: list[Row] = json.loads(table.head(MOST_ROWS).to_json(orient="records", date_format="iso"))
    return rows
