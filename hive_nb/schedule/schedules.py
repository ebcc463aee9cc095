"""`hive.schedules`. Every Hive imports this, so the rest of the package waits until it is used."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from hive_nb.errors import HiveError
from hive_nb.text import did_you_mean, one_line

if TYPE_CHECKING:
    import pandas as pd

    from hive_nb.addons.host import AddonHost
    from hive_nb.configuration import Configuration
    from hive_nb.schedule.book import Book
    from hive_nb.schedule.entry import Entry

MOST_SCHEDULES = 200
MOST_BY_AGENTS = 50
NO_SERVER = "Nothing is running to fire schedules. Start `hive-nb serve`, and leave it running."
_LISTED = (
    "name status kind rule timezone next_run_at last_run_at running_since runs error prompt notebook budget approve"
)


class Schedules:
    """The project's schedules. Each is named by its name or id."""

    def __init__(self, host: AddonHost, configuration: Configuration | None = None) -> None:
        self._host, self._fixed_configuration = host, configuration

    def add(self, prompt: str = "", **details: Any) -> str:
        """Schedule a prompt, or `notebook=`, by `cron=`, `every=` or `at=`. Returns the id.

        The other details are `timezone`, `name`, `budget`, `approve`, `deliver` and `model`. Adding what is there
        already changes nothing, so the cell can run again.
        """
        entry = self.keep(self.draft(prompt, **details))
        self._warn_if_unserved()
        return entry.id

    def list(self, *, all: bool = False) -> pd.DataFrame:
        """With `all`, those of every project."""
        import pandas as pd

        columns = [*_LISTED.split(), "deliver", "id", *["project"] * all]
        frame = pd.DataFrame(map(vars, self.book().entries() if all else self.entries()), columns=columns)
        for moment in ("next_run_at", "last_run_at", "running_since"):
            frame[moment] = pd.to_datetime(frame[moment], utc=True)
        return frame

    def pause(self, schedule: str) -> None:
        """A run in progress goes on to its end."""
        with self._changing(schedule) as entry:
            if entry.status == "active":
                entry.status, entry.next_run_at = "paused", None

    def resume(self, schedule: str) -> None:
        """The times that passed during the pause are not made up."""
        self.restart(schedule)
        self._warn_if_unserved()

    def restart(self, schedule: str) -> None:
        """`resume` without its warning, for front ends that show `problems`."""
        from hive_nb.schedule.timing import now

        with self._changing(schedule) as entry:
            if entry.status != "active":
                entry.status, entry.failures, entry.next_run_at = "active", 0, entry.next_time(now())
                if entry.next_run_at is None:
                    raise HiveError(f"The time of {entry.name} has passed. Run it now, or add a new schedule.")

    def delete(self, schedule: str) -> None:
        """Its history stays."""
        with (book := self.book()).locked():
            book.delete(self.find(schedule))

    def run(self, schedule: str) -> pd.DataFrame:
        """Run it now, in this process, and return that row of its history. Its next time stays as it is."""
        from anyio.from_thread import start_blocking_portal

        from hive_nb.schedule.firing import Firing

        entry = self.find(schedule)
        with start_blocking_portal() as portal:
            if not portal.call(Firing(self._host, self.book(), entry, "manual").fire):
                raise HiveError(f"{entry.name} is running already. Wait for it to end.")
        return self.history(entry.id, limit=1)

    def history(self, schedule: str = "", *, limit: int = 100) -> pd.DataFrame:
        """Finished runs, the latest first: of one schedule, even a deleted one, or of all in the project."""
        rows = self.book().store.sql(
            "SELECT * EXCLUDE (id, project, schedule_id) FROM schedule_runs "
            "WHERE (project = $1 AND $2 IN ('', name)) OR schedule_id = $2 ORDER BY started_at DESC LIMIT $3",
            [str(self._configuration().project), schedule, limit],
        )
        if schedule and rows.empty:
            self.find(schedule)
        return rows

    def draft(self, prompt: str = "", **details: Any) -> Entry:
        """A checked schedule, which is not saved until `keep`."""
        from hive_nb.schedule.entry import new_entry

        if not isinstance(prompt, str):
            raise HiveError(f"A prompt is text, not {type(prompt).__name__}. Give a notebook as notebook=.")
        configuration = self._configuration()
        configuration.teach(self._host.redact)
        entry = new_entry(configuration, self._host.redact(prompt), **details)
        if entry.deliver and entry.deliver not in (known := self.channels()):
            raise HiveError(
                f"There is no channel {entry.deliver!r}.{did_you_mean(entry.deliver, known)} Those of this process "
                f"and of running servers: {', '.join(known) or 'none'}. See docs/channels.md."
            )
        self._twin_of(entry)
        return entry

    def keep(self, entry: Entry) -> Entry:
        with (book := self.book()).locked():
            if twin := self._twin_of(entry):
                return twin
            book.save(entry)
        return entry

    def find(self, schedule: str) -> Entry:
        named = {entry.name: entry for entry in self.entries()}
        if entry := (named | {entry.id: entry for entry in self.book().entries()}).get(schedule):
            return entry
        raise HiveError(
            f"This project has no schedule {schedule!r}.{did_you_mean(str(schedule), named)} %hive_schedule lists them."
        )

    def entries(self) -> Sequence[Entry]:
        project = str(self._configuration().project)
        return [entry for entry in self.book().entries() if entry.project == project]

    def channels(self) -> Sequence[str]:
        return sorted(set(self._host.channels).union(*self.book().servers()))

    def problems(self) -> Sequence[str]:
        """What the user should know: why schedules that they count on will not run."""
        from hive_nb.schedule.firing import MOST_FAILURES

        entries, book = self.entries(), self.book()
        is_unserved = any(entry.status == "active" for entry in entries) and not book.servers()
        paused = [
            f"{entry.name} is paused after {entry.failures} failures in a row: {one_line(entry.error or '')}"
            for entry in entries
            if entry.status == "paused" and entry.failures >= MOST_FAILURES
        ]
        missed = [
            f"{entry.name} failed, and will not run again: {one_line(entry.error)}"
            for entry in entries
            if entry.status == "done" and entry.error
        ]
        damaged = [f"{path} cannot be read, and does not run. Delete it and add it again." for path in book.damaged()]
        return [*[NO_SERVER] * is_unserved, *paused, *missed, *damaged]

    def book(self) -> Book:
        from hive_nb.schedule.book import Book

        return Book(self._configuration().db)

    def __repr__(self) -> str:
        return "<schedules: add, list, pause, resume, run, delete, history>"

    def _twin_of(self, entry: Entry) -> Entry | None:
        """The same schedule, if it is there already. Raises if this one cannot be added."""
        others = self.entries()
        if namesake := next((other for other in others if other.name == entry.name), None):
            if namesake != entry:
                raise HiveError(f"A different schedule is named {entry.name}. Delete it first, or give another name.")
            return namesake
        if entry.next_run_at is None:
            raise HiveError(f"{entry.rule} ({entry.timezone}) is in the past or never comes. Give a later time.")
        by_agents = sum(other.source == "agent" for other in others) if entry.source == "agent" else 0
        if len(others) >= MOST_SCHEDULES or by_agents >= MOST_BY_AGENTS:
            raise HiveError(
                f"A project has at most {MOST_SCHEDULES} schedules, {MOST_BY_AGENTS} of them by agents. Delete some."
            )
        return None

    @contextmanager
    def _changing(self, schedule: str) -> Iterator[Entry]:
        with (book := self.book()).locked():
            yield (entry := self.find(schedule))
            book.save(entry)

    def _warn_if_unserved(self) -> None:
        if not self.book().servers():
            warnings.warn(NO_SERVER, stacklevel=3)

    def _configuration(self) -> Configuration:
        return self._fixed_configuration or self._host.hive.configuration()
