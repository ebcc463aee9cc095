"""The SQLite file that holds every project's task board.

A task is its `line` of beads JSON. The other columns, and `links`, are derived from the lines, to query by.
"""

from __future__ import annotations

from sqlite3 import Connection
from typing import ClassVar

from hive_nb.store.mirrored_file import MirroredFile, json_row

_MIRRORED_COLUMNS = (
    *("project", "id", "title", "status", "priority", "type", "assignee", "parent", "is_submitted", "is_work"),
    *("is_held", "created_at", "updated_at", "defer_until", "lease_until", "line"),
)
# A change is logged under the task's id, a line break, which no id holds, and its project.
_CHANGED = (
    "(SELECT substr(id, 1, instr(id, char(10)) - 1) AS task_id, substr(id, instr(id, char(10)) + 1) AS place "
    "FROM changes WHERE revision > ?)"
)


def _log_change(project: str, id: str) -> str:
    key = f"{id} || char(10) || {project}"
    return f"DELETE FROM changes WHERE id = {key}; INSERT INTO changes (id) VALUES ({key});"


class BoardFile(MirroredFile):
    name, version, row_noun = "board", 1, "task"
    schema = (
        "CREATE TABLE tasks (number INTEGER PRIMARY KEY, project TEXT, id TEXT, title TEXT, status TEXT, priority INT, "
        "type TEXT, assignee TEXT, parent TEXT, is_submitted INT, is_work INT, is_held INT DEFAULT 0, minutes REAL, "
        "created_at REAL, updated_at REAL, defer_until REAL, lease_until REAL, blockers TEXT, labels TEXT, "
        "line TEXT, UNIQUE (project, id))",
        "CREATE INDEX queue ON tasks (project, priority, created_at DESC, id) "
        "WHERE status = 'open' AND is_work AND NOT is_held",
        "CREATE INDEX by_assignee ON tasks (project, assignee, status) WHERE assignee IS NOT NULL",
        "CREATE INDEX leases ON tasks (project, lease_until) WHERE lease_until IS NOT NULL",
        "CREATE INDEX deferrals ON tasks (project, defer_until) WHERE defer_until IS NOT NULL",
        "CREATE TABLE links (project TEXT, task TEXT, type TEXT, target TEXT, any_child INT, "
        "PRIMARY KEY (project, task, type, target)) WITHOUT ROWID",
        "CREATE INDEX by_target ON links (project, target, type)",
        "CREATE TABLE history (number INTEGER PRIMARY KEY, project TEXT, task TEXT, created_at REAL, actor TEXT, "
        "event TEXT, detail TEXT)",
        "CREATE INDEX by_task ON history (project, task)",
        "CREATE TABLE other_lines (project TEXT, key TEXT, line TEXT, UNIQUE (project, key))",
        "CREATE TABLE options (project TEXT, name TEXT, value, PRIMARY KEY (project, name))",
        # Adding or deleting a task always leaves a line of history.
        f"CREATE TRIGGER task_update AFTER UPDATE ON tasks BEGIN {_log_change('new.project', 'new.id')} END",
        f"CREATE TRIGGER history_insert AFTER INSERT ON history BEGIN {_log_change('new.project', 'new.task')} END",
    )
    mirror_keys: ClassVar = {"task_lines": "id || chr(10) || project", "task_history": "task_id || chr(10) || project"}
    mirror_revision = "mirrored_board"

    def _changed_rows(self, connection: Connection, table: str) -> str:
        if table == "task_lines":
            row = json_row(_MIRRORED_COLUMNS)
            return f"SELECT {row} FROM {_CHANGED} CROSS JOIN tasks ON project = place AND id = task_id"
        row = json_row(("project", "task_id", "number", "created_at", "actor", "event", "detail"))
        return f"SELECT {row} FROM {_CHANGED} CROSS JOIN history ON project = place AND task = task_id"
