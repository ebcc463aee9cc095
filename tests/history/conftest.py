import itertools
from datetime import UTC, datetime

import pytest

from hive_nb import Hive
from hive_nb.store.store import store_at


@pytest.fixture
def ask(hive, server):
    """One turn of a Hive's own conversation, answered with the prompt in capitals unless replies are given."""

    def run(prompt, *replies, on=hive, **options):
        server.script(*(replies or [prompt.upper()]))
        return on.dispatch(prompt, follow_up=True, **options)

    return run


@pytest.fixture
def later(server):
    """A second Hive, as after a restart."""
    with Hive() as instance:
        yield instance


@pytest.fixture
def seen(server):
    """What the model was last shown of the conversation: the last line of each message."""
    return lambda: [m["content"].splitlines()[-1] for m in server.last.messages[1:] if m["content"]]


@pytest.fixture
def on_disk(tmp_path):
    """The files of Hive's home that hold a text."""
    home = tmp_path / "hive-home"
    return lambda text: [path.name for path in home.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.fixture
def spend(hive, project):
    """Record a run of calls directly, for dates and token kinds that the scripted server cannot give."""
    journal, numbers = store_at(hive.configuration().db).journal, itertools.count()

    def record(*calls, at=None, **run):
        run_id, when = f"run{next(numbers)}", (at or datetime.now(UTC)).isoformat()
        defaults = {"id": run_id, "prompt": run_id, "status": "done", "project": str(project), "started_at": when}
        journal.append("runs", defaults | run)
        for call in calls:
            row = {"id": f"call{next(numbers)}", "run_id": run_id, "started_at": when, "model": "custom:scripted"}
            row |= {"agent": "coordinator", "role": "coordinator", "estimated": False, "replayed": False, "duration": 1}
            tokens = {"input_tokens": 1000, "cached_tokens": 0, "cache_write_tokens": 0, "output_tokens": 100}
            journal.append("calls", row | tokens | {"cost": 0.5} | call)
        return run_id

    return record
