"""Recorded takes on their way into a session's file, and out of someone else's."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from hive_nb.errors import HiveError
from hive_nb.store.recordings import FORMAT, Recordings, Take
from hive_nb.text import one_line

_NAMES = re.compile(r"[0-9a-f]{32} (?:[0-9a-f]{32})? \w+", re.ASCII)


def export_runs(home: Path, project: Path, run_ids: Collection[str], *, memories: bool) -> list[dict[str, Any]]:
    """The takes that these runs made or used, without the user's approvals. What they remembered goes too."""
    takes = Recordings(home, project).takes_behind(run_ids)
    for take in takes:
        take["approvals"] = []
        for call in take["calls"]:
            call["memories"] = {}
            for tool_call in call["tool_calls"]:
                if tool_call["name"] == "remember" and not memories:
                    tool_call["arguments"] = {"text": "[a memory, left out]"}
    return [dict(take) for take in sorted(takes, key=lambda take: take["recorded_at"])]


def import_runs(home: Path, project: Path, entries: Any) -> int:
    """Add someone else's takes, and return how many were new."""
    import pydantic

    try:
        takes = pydantic.TypeAdapter(list[Take]).validate_python(entries, strict=True)
    except pydantic.ValidationError as error:
        raise HiveError(f"The recordings are damaged ({one_line(str(error))}). Export them again.") from None
    if any(take["format"] > FORMAT for take in takes):
        raise HiveError("The recordings were made by a newer hive-nb. Upgrade hive-nb.")
    if not all(_NAMES.fullmatch(f"{take['cell']} {take['item']} {take['run_id']}") for take in takes):
        raise HiveError("The recordings are damaged (a cell or run id is not valid). Export them again.")
    recordings = Recordings(home, project)
    known = {
        (cell, take["item"], take["run_id"])
        for cell in {take["cell"] for take in takes}
        for take in recordings.takes(cell)
    }
    new = [take for take in takes if (take["cell"], take["item"], take["run_id"]) not in known]
    for take in new:
        take["approvals"], take["is_foreign"] = [], True
    recordings.add(new)
    return len(new)
