"""Runs a scheduled notebook in a process of its own, into a copy. The notebook itself is only read."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import anyio

from hive_nb.errors import HiveError
from hive_nb.schedule.timing import now, zone_named
from hive_nb.text import one_line

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration
    from hive_nb.schedule.entry import Entry
    from hive_nb.schedule.firing import Outcome

ENDING_SECONDS = 5


async def run_notebook(entry: Entry, configuration: Configuration, outcome: Outcome) -> None:
    """Fills in the outcome, with what was spent even if it is cancelled."""
    source = Path(entry.notebook or "")
    if not source.is_file():
        raise HiveError(f"The notebook {source} is gone. Put it back, or delete the schedule.")
    copies = source.with_name(f"{source.stem}-runs")
    copies.mkdir(exist_ok=True)
    copy = copies / f"{now().astimezone(zone_named(entry.timezone)):%Y-%m-%d-%H%M%S}-{entry.id}-{entry.runs + 1}.ipynb"
    with TemporaryDirectory(prefix="hive-schedule-") as scratch:
        report, spent, log = (Path(scratch, name) for name in ("report", "spent", "log"))
        command = [sys.executable, "-P", "-m", "hive_nb.schedule.executor", source, copy, report, entry.budget, spent]
        environment = _environment(entry, configuration)
        with log.open("wb") as errors:
            process = await anyio.open_process(
                list(map(str, command)),
                cwd=source.parent,
                env=environment,
                stdout=errors,
                stderr=errors,
                start_new_session=True,
            )
        try:
            await process.wait()
        finally:
            with anyio.move_on_after(ENDING_SECONDS, shield=True):
                await process.aclose()  # Closing its input ends it. It is killed if that takes too long.
            outcome.cost = sum(map(float, spent.read_text().split())) if spent.exists() else 0.0
            outcome.output = str(copy) if copy.exists() else None
        if not report.exists():
            last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise HiveError(f"The notebook could not be run: {one_line(last_line, 300)}")
        outcome.answer, outcome.error = json.loads(report.read_text())
        outcome.status = "failed" if outcome.error else "done"


def _environment(entry: Entry, configuration: Configuration) -> dict[str, str]:
    """The kernel gets this process's settings, under the schedule's."""
    settings = configuration.given | {"home": configuration.home, "db": configuration.db}
    settings |= {"budget": entry.budget, "approve": entry.approve}
    if entry.model and entry.model.partition(":")[0] != configuration.configured_model.partition(":")[0]:
        settings |= {"api_key": "", "base_url": ""}  # They were set for another provider.
    if entry.model:
        settings["model"] = entry.model
    return configuration.environ | {
        f"HIVE_{name.upper()}": str(value) if isinstance(value, str | Path) else json.dumps(value)
        for name, value in settings.items()
    }
