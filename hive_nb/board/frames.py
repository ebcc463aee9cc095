"""Tasks and history as DataFrames."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from hive_nb.board.task import Event, Task

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMNS = ("id", "title", "status", "stage", "priority", "type", "assignee", "parent", "after", "labels", "updated_at")


def of_tasks(tasks: Sequence[Task]) -> DataFrame:
    import pandas as pd

    frame = pd.DataFrame(list(map(attrgetter(*_COLUMNS), tasks)), columns=_COLUMNS).astype({"priority": "int64"})
    return frame.assign(updated_at=pd.to_datetime(frame.updated_at, utc=True, errors="coerce").dt.floor("s"))


def of_events(events: Sequence[Event]) -> DataFrame:
    import pandas as pd

    frame = pd.DataFrame(events, columns=Event._fields)
    return frame.assign(at=pd.to_datetime(frame["at"], utc=True).dt.floor("s"))
