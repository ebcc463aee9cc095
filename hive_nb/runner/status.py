"""The set-up and its health, for `%hive_status` and `hive-nb doctor`."""

from __future__ import annotations

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from typing import NamedTuple

from hive_nb import __version__
from hive_nb.addons.addons import Addons
from hive_nb.configuration import Configuration
from hive_nb.engine.usage import dollars
from hive_nb.errors import HiveError, describe_failure
from hive_nb.portal import settled
from hive_nb.providers.models import Models
from hive_nb.redaction import Redactor
from hive_nb.store.catalogue import Catalogue
from hive_nb.store.schema import VERSION
from hive_nb.store.store import store_at
from hive_nb.text import counted, one_line, printable
from hive_nb.workspace import confinement


class Check(NamedTuple):
    check: str
    ok: bool
    detail: str


def as_text(checks: Sequence[Check]) -> str:
    width = max((len(str(row.check)) for row in checks), default=0)
    return "\n".join(f"{row.check:<{width}}  {'' if row.ok else 'PROBLEM: '}{row.detail}" for row in checks)


def check_all(
    configure: Callable[[], Configuration],
    models_for: Callable[[Configuration], Models],
    addons: Addons,
    redact: Redactor,
) -> list[Check]:
    rows = [("version", True, f"hive-nb {__version__} on Python {platform.python_version()}")]
    try:
        configuration = configure()
    except HiveError as error:
        rows.append(("settings", False, str(error)))
    else:
        configuration.teach(redact)
        with ExitStack() as held:
            for name, check in _checks(configuration, models_for(configuration), held):
                try:
                    rows.append((name, True, check()))
                except HiveError as error:
                    rows.append((name, False, str(error)))
    rows += [(f"addon {health.id}", health.status == "ok", health.details) for health in addons.health()]
    for addon_id, handler in addons.registry.handlers["status"]:
        try:
            rows += [(str(name), True, str(detail)) for name, detail in settled(handler()).items()]
        except Exception as error:  # noqa: BLE001 (other people's code)
            rows.append((f"addon {addon_id}", False, describe_failure(error)))
    return [Check(name, ok, redact(detail)) for name, ok, detail in rows]


def _checks(configuration: Configuration, models: Models, held: ExitStack) -> Iterator[tuple[str, Callable[[], str]]]:
    settings = configuration.settings
    yield "model", lambda: _model(models, settings.model)
    if settings.worker_model:
        yield "workers", lambda: _model(models, settings.worker_model)
    daily = "" if settings.daily_budget is None else f", {dollars(settings.daily_budget)} a day"
    yield "budget", lambda: f"{dollars(settings.budget)} a run{daily}"
    yield "approvals", lambda: settings.approve
    yield (
        "confinement",
        lambda: confinement.available() or "none on this system, so running code needs approval",
    )
    yield "embedded", lambda: "installed" if find_spec("xllamacpp") else "not installed (the extra `local`)"
    ignored = "".join(f"; {name} is ignored until %hive_trust or hive-nb trust" for name in configuration.ignored_files)
    yield "project", lambda: f"{configuration.project}{ignored}"
    yield "store", lambda: _store(configuration, held)
    yield "sessions", lambda: _sessions(configuration)


def _model(models: Models, name: str) -> str:
    model = models.open(name)
    return model.name if model.highest_rates(1) else f"{model.name} (price unknown: see the prices setting)"


def _store(configuration: Configuration, held: ExitStack) -> str:
    """It leaves the store open for the next check."""
    store = store_at(configuration.db)
    connection = held.enter_context(store.reading())
    [(runs, calls, cost, unpriced)] = connection.execute(
        "SELECT (SELECT count(*) FROM runs), count(*), coalesce(sum(cost), 0), count(*) - count(cost) FROM calls"
    ).fetchall()
    unknown = f" and {counted(unpriced, 'call')} of unknown cost" if unpriced else ""
    return (
        f"{store.path} (format {VERSION}, {store.path.stat().st_size / 1e6:.1f} MB): {counted(runs, 'run')}, "
        f"{counted(calls, 'call')}, {dollars(cost)}{unknown}"
    )


def _sessions(configuration: Configuration) -> str:
    count, latest = Catalogue(store_at(configuration.db), configuration.project).recent(3)
    recent = [
        f"{entry} ({counted(runs, 'run')}, {last_used:%Y-%m-%d %H:%M}) {one_line(first_prompt, 40)}".strip()
        for entry, runs, last_used, first_prompt in latest
    ]
    return printable("; ".join([f"{count:,} in this project", *recent]))
