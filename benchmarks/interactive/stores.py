"""Fills a store with what so much use leaves behind. Nine tenths of it belong to the project that is timed."""

import json
import random
import subprocess
from typing import NamedTuple

import pandas as pd

from hive_nb.board.board import board_of
from hive_nb.store.recordings import Recordings, digest
from hive_nb.store.store import store_at


class Size(NamedTuple):
    runs: int
    """Each has 10 calls, 3 agents, 20 messages and 7 tool calls, and a session has 20."""
    memories: int
    tasks: int
    firings: int


SMALL, YEAR = Size(100, 100, 20, 10), Size(100_000, 100_000, 5000, 8760)
WORDS = [
    "revenue", "churn", "price", "margin", "region", "refund", "invoice", "cohort", "forecast", "discount", "warehouse",
    "supplier", "customer", "order", "quarter", "March", "Europe", "retail", "returns", "stock", "weekly", "median",
    "outlier", "duplicate", "currency", "segment", "campaign",
]  # fmt: skip
TABLES = """
CREATE TEMP MACRO key(kind, i) AS md5(kind || i)[:16];
CREATE TEMP MACRO project_of(session) AS if(session % 10 = 9, '/projects/p' || session % 190, getvariable('project'));
CREATE TEMP MACRO at_run(i) AS now() - to_seconds((1 - i / {runs}) * 365 * 86400);
CREATE TEMP MACRO prose(i, size) AS substr(getvariable('prose'), (hash(i) % 3000)::INT + 1, size) || ' ' || i;
INSERT INTO sessions BY NAME SELECT key('s', i) AS id, if(i % 2 = 0, 'topic-' || i, NULL) AS name,
    project_of(i) AS project, at_run(i * 20) AS created_at, true AS listed FROM range({runs} // 20) t(i);
INSERT INTO wraps BY NAME SELECT key('w', i) AS id, key('s', i) AS session_id, project_of(i) AS project,
    key('d', i) AS digest, prose(i, 600) AS summary, '[]' AS learned, '[]' AS open_items,
    at_run(i * 20) AS created_at FROM range(0, {runs} // 20, 3) t(i);
INSERT INTO runs BY NAME SELECT key('r', i) AS id, key('s', i // 20) AS session_id, project_of(i // 20) AS project,
    key('c', i // 4) AS cell_id, at_run(i) AS started_at, prose(i, 100) AS prompt, 'coordinator' AS role,
    getvariable('models')[1] AS model, 'done' AS status, prose(-i, 500) AS answer, 20 AS duration, 0.5 AS cost,
    250000 AS input_tokens, 12500 AS output_tokens, 1 AS budget, false AS replayed, key('j', i // 20) AS journal
    FROM range({runs}) t(i);
INSERT INTO agents BY NAME SELECT key('r', i // 3) AS run_id, run_id || '-' || i % 3 AS id,
    ['coordinator', 'w1', 'w2'][i % 3 + 1] AS name, ['coordinator', 'explore', 'general'][i % 3 + 1] AS role,
    prose(i, 100) AS task, 'done' AS status, prose(-i, 200) AS report, at_run(i / 3) AS started_at, 8 AS duration
    FROM range({runs} * 3) t(i);
INSERT INTO calls BY NAME SELECT key('r', i // 10) AS run_id, run_id || '-' || i % 10 AS id,
    ['coordinator', 'w1', 'w2'][i % 3 + 1] AS agent, ['coordinator', 'explore', 'general'][i % 3 + 1] AS role,
    getvariable('models')[i % 6 + 1] AS model, (hash(i) % 50000)::BIGINT AS input_tokens,
    input_tokens // 2 * (i % 3) // 2 AS cached_tokens, 0 AS cache_write_tokens, input_tokens // 20 AS output_tokens,
    input_tokens * 2e-6 AS cost, i % 500 = 0 AS estimated, false AS replayed, at_run(i / 10) AS started_at,
    2 AS duration FROM range({runs} * 10) t(i);
INSERT INTO messages BY NAME SELECT key('r', i // 20) AS run_id, run_id || '-' || i % 20 AS id,
    key('s', i // 400) AS session_id, ['coordinator', 'w1', 'w2'][(i % 20 + 2) // 8 + 1] AS agent,
    i % 20 AS position, if(i % 2 = 0, 'user', 'assistant') AS role, prose(i, 150) AS text,
    if(i % 20 = 0, prose(-i, 600), NULL) AS context,
    if(i % 2 = 1, json_object('tokens_so_far', i % 50000), NULL) AS details, at_run(i / 20) AS created_at
    FROM range({runs} * 20) t(i);
INSERT INTO tool_calls BY NAME SELECT key('r', i // 7) AS run_id, run_id || '-' || i % 7 AS id, 'w1' AS agent,
    'python' AS tool, json_object('code', prose(i, 100)) AS arguments, prose(-i, 150) AS result, true AS success,
    at_run(i / 7) AS started_at, 0.1 AS duration FROM range({runs} * 7) t(i);
INSERT INTO schedule_runs BY NAME SELECT key('f', i) AS id, 'hourly' AS schedule_id, 'hourly' AS name,
    getvariable('project') AS project, now() - to_hours(i) AS started_at, 'done' AS status, prose(i, 200) AS answer,
    0.01 AS cost, 5 AS duration, 'clock' AS "trigger" FROM range({firings}) t(i)
"""


def fill(hive, size):
    configuration, chance = hive.configuration(), random.Random(0)

    def prose(words):
        return " ".join(f"{chance.choice(WORDS)}{chance.choice(['', '', chance.randrange(999)])}" for _ in range(words))

    _memories(hive, size, prose)
    _tasks(configuration, size, prose)
    providers = hive.list_providers().set_index("id").loc[["anthropic", "openai", "deepseek"]]
    models = [f"{name}:{model}" for name, row in providers.iterrows() for model in (row.strong, row.cheap)]
    with store_at(configuration.db).rewriting() as connection:
        for name, value in {"project": str(configuration.project), "models": models, "prose": prose(500)}.items():
            connection.execute(f"SET VARIABLE {name} = ?", [value])
        connection.execute(TABLES.format(**size._asdict()))
        runs = connection.execute("SELECT id, session_id, project, cell_id, answer FROM runs").fetchall()
    _recordings(configuration.home, runs)
    (configuration.home / "spending").mkdir(exist_ok=True)
    for day in pd.date_range(end="today", periods=365).date:
        (configuration.home / "spending" / str(day)).write_text("\n1 0 0.0001 ." * (size.runs * 20 // 365))
    (configuration.project / "notes.txt").write_text("Revenue fell in March.\n")
    for command in ("init -q", "add notes.txt", "-c user.name=A -c user.email=a@example.com commit -qm Start"):
        subprocess.run(["git", *command.split()], cwd=configuration.project, check=True)


def _memories(hive, size, prose):
    numbers = range(size.memories)
    columns = {
        "id": [f"n{n}" for n in numbers],
        "text": [f"{prose(14)} {n}" for n in numbers],
        "type": [("fact", "decision", "pattern")[n % 3] for n in numbers],
        "importance": [n % 10 + 1 for n in numbers],
        "uses": [n % 7 // 4 for n in numbers],
        "tags": [WORDS[n % len(WORDS)] for n in numbers],
        "scope": ["project" if n % 10 else "global" for n in numbers],
        "created_at": pd.date_range(end="today", periods=size.memories, freq=pd.Timedelta(days=365) / size.memories),
        "links": ["" if n % 20 != 19 else f"{'refines' if n % 40 == 19 else 'supersedes'}:n{n - 1}" for n in numbers],
    }
    hive.memory.import_(pd.DataFrame(columns))


def _tasks(configuration, size, prose):
    """Epics of 20, in which each task waits for the one before. The last tenth is open."""
    path = configuration.home / "tasks.jsonl"
    with path.open("w") as file:
        for n in range(size.tasks):
            links = [(n - n % 20, "parent-child"), (n - 1, "blocks")][: min(n % 20, 2)]
            task = {
                "id": f"t-{n}",
                "title": prose(6),
                "description": prose(40),
                "issue_type": "task" if n % 20 else "epic",
                "status": "closed" if n < size.tasks * 9 // 200 * 20 else "open",
                "dependencies": [{"depends_on_id": f"t-{other}", "type": kind} for other, kind in links],
            }
            print(json.dumps(task), file=file)
    board_of(configuration, "user").import_file(path)


def _recordings(home, runs):
    """Each cell was run four times: three live, with its prompt edited once, and then replayed."""
    for number, (run_id, session_id, project, cell_id, answer) in enumerate(runs):
        recordings, cell = Recordings(home, project), digest(cell_id, number % 4 > 0)
        if number % 4 == 3:
            recordings.note_replayed(run_id, [runs[number - 1][0]])
            recordings.note_session(cell, session_id)
            continue
        call = {"key": digest(run_id), "wanted": "", "model": "custom:scripted", "text": answer[:200]}
        call |= {"tool_calls": [], "depends": {}, "memories": {}, "reports": []}
        take = {"format": 1, "cell": cell, "item": "", "run_id": run_id, "session_id": session_id, "answer": answer}
        take |= {"recorded_at": "2026-01-01T00:00:00+00:00", "live_only": [], "approvals": [], "is_foreign": False}
        recordings.add([take | {"calls": [call] * 10}])
