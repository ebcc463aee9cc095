"""The loop in `hive-nb serve` that fires every project's schedules."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

import anyio
from anyio import to_thread

from hive_nb.errors import HiveError, describe_failure
from hive_nb.schedule.book import PRESENCE_SECONDS, Book
from hive_nb.schedule.entry import Entry, new_entry
from hive_nb.schedule.firing import Firing

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost
    from hive_nb.schedule.schedules import Schedules

LOOK_SECONDS = 0.5
RETRY_SECONDS = 30
MOST_AT_ONCE = 8
HEARTBEAT = "heartbeat"
log = logging.getLogger(__name__)


async def serve(host: AddonHost, schedules: Schedules) -> None:
    book, busy, places = schedules.book(), set[str](), anyio.Semaphore(MOST_AT_ONCE)

    async def fire(entry: Entry) -> None:
        try:
            async with places:
                await Firing(host, book, entry, "clock").fire()
        except Exception as error:  # noqa: BLE001 (one schedule must not end the service)
            log.error("The schedule %s could not run: %s", entry.name, host.redact(describe_failure(error)))
            await anyio.sleep(RETRY_SECONDS)
        finally:
            busy.discard(entry.id)

    async def stay_present() -> None:
        while True:
            try:
                book.show_presence(host.channels)
            except HiveError as error:
                log.error("%s", error)
            await anyio.sleep(PRESENCE_SECONDS / 3)

    try:
        _set_heartbeat(host, book)
    except (HiveError, AttributeError, TypeError) as error:
        log.error("The heartbeat's settings were not applied: %s", error)
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(stay_present)
            while True:
                # Looking at the clock, unlike sleeping until a time, survives a suspended machine.
                for entry in await to_thread.run_sync(book.entries):
                    if entry.id not in busy and (entry.is_due() or entry.running_since):
                        busy.add(entry.id)
                        tasks.start_soon(fire, entry)
                await anyio.sleep(LOOK_SECONDS)
    finally:
        book.end_presence()


def _set_heartbeat(host: AddonHost, book: Book) -> None:
    """The Hive SDK's periodic prompt is an ordinary schedule, so several servers share one."""
    settings = host.config.get(HEARTBEAT) or {}
    with book.locked():
        old, new = book.get(HEARTBEAT), None
        try:
            if settings.get("enabled"):
                new = new_entry(
                    host.hive.configuration(),
                    host.redact(settings.get("prompt") or ""),
                    every=f"{settings.get('intervalMs', 300_000) / 1000:.3f}".rstrip("0").rstrip(".") + "s",
                    model=settings.get("model") or "",
                    name=HEARTBEAT,
                    source="config",
                )
        finally:
            if old and old != new:
                book.delete(old)
        if new and old != new:
            new.id = HEARTBEAT
            book.save(new)
