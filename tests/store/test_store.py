import os
import resource
import shutil
import subprocess
import sys

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb import HiveError
from tests.support.scripted import Say, call, delegate, tool

TABLES = ("sessions", "runs", "agents", "messages", "calls", "tool_calls")


def counts(hive):
    return tuple(hive.sql("SELECT " + ", ".join(f"(SELECT count(*) FROM {table})" for table in TABLES)).iloc[0])


def run_elsewhere(program, **options):
    code = f"from hive_nb import Hive; hive = Hive()\n{program}"
    return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, **options)


def journals(hive):
    return sorted(hive.configuration().home.glob("*.journals/*.journal"))


def test_every_part_of_a_run_is_stored_once(hive, server):
    assert counts(hive) == (0, 0, 0, 0, 0, 0)
    server.script(delegate("work"), "done")
    server.on("work", tool("glob", pattern="*.csv"), "none found")
    hive.dispatch("go")
    assert counts(hive) == counts(hive) == (1, 1, 2, 8, 4, 2)
    run = hive.sql("FROM runs").iloc[0]
    assert (run.prompt, run.answer, run.status, run.model) == ("go", "done", "done", "custom:scripted")
    assert hive.sql("SELECT arguments->>'pattern' AS p FROM tool_calls WHERE agent = 'w1'").p[0] == "*.csv"


@settings(max_examples=20)
@given(text=st.text(st.characters(codec="utf-8"), min_size=1).filter(str.strip))
def test_any_text_is_stored_as_it_is(hive, server, text):
    server.script(text)
    result = hive.dispatch(text)
    assert hive.sql("SELECT prompt, answer FROM runs WHERE id = ?", [result.run_id]).values.tolist() == [[text, text]]


def test_what_json_cannot_hold_does_not_block_the_tables(hive, server):
    server.script(call(("send_message", '{"message": "\\ud83d", "n": NaN, "big": 1e999}')), "lone \ud83d")
    assert hive.dispatch("go").success
    assert counts(hive) == (1, 1, 1, 4, 2, 1)


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM runs",
        "SELECT 1; DROP TABLE runs",
        "COPY runs TO 'out.csv'",
        "EXPLAIN ANALYZE DELETE FROM runs",
        "EXPLAIN ANALYZE COPY runs TO 'out.csv'",
        "FROM read_text('secret.txt')",
        "INSTALL fts",
        "SELEKT 1",
        "",
    ],
)
def test_sql_can_only_read_the_tables(hive, server, project, query):
    (project / "secret.txt").write_text("x")
    server.script("ok")
    hive.dispatch("go")
    with pytest.raises(HiveError):
        hive.sql(query)
    assert len(hive.sql("FROM runs")) == 1
    assert not (project / "out.csv").exists()


def test_many_processes_write_and_read_at_once(hive, server):
    server.otherwise = "ok"
    program = "for n in range(3): hive.dispatch('go'); assert len(hive.sql('FROM runs')) > n"
    assert [process.wait() for process in [run_elsewhere(program) for _ in range(3)]] == [0] * 3
    assert counts(hive) == (9, 9, 9, 18, 9, 0)
    assert journals(hive) == []


def test_a_killed_process_loses_nothing_and_its_run_is_marked(hive, server):
    server.script(tool("send_message", message="hi"), Say("never", wait=60))
    process = run_elsewhere("hive.dispatch('go')")
    server.wait_for(2)
    assert hive.sql("SELECT status FROM runs").status[0] == "running"
    process.kill()
    process.wait()
    assert hive.sql("SELECT status FROM runs UNION SELECT status FROM agents").status.tolist() == ["crashed"]
    assert len(hive.sql("FROM calls")) == 1


def test_a_damaged_line_costs_no_other_and_its_journal_is_kept(hive, server):
    server.otherwise = "ok"
    run_elsewhere("hive.dispatch('go')").wait()
    [journal] = journals(hive)
    journal.write_bytes(journal.read_bytes().replace(b"sessions", b"sessionz") + b"0badc0de calls torn")
    with pytest.warns(UserWarning, match="torn or damaged record"):
        assert counts(hive) == (0, 1, 1, 2, 1, 0)
    assert journal.with_suffix(".damaged").exists()


def test_records_that_a_full_disk_refused_are_written_later(hive, server):
    server.otherwise = "ok"
    program = f"""
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (700, {resource.RLIM_INFINITY}))
print([event.text for event in hive.stream('one') if hasattr(event, 'level')])
resource.setrlimit(resource.RLIMIT_FSIZE, ({resource.RLIM_INFINITY},) * 2)
hive.dispatch('two')
"""
    assert (
        "not in the tables yet"
        in run_elsewhere(program, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}).stdout.read()
    )
    assert counts(hive) == (2, 2, 2, 4, 2, 0)


def test_a_database_held_by_another_program_is_named_and_runs_go_on(hive, server):
    server.otherwise = "ok"
    counts(hive)
    program = "import duckdb; held = duckdb.connect(hive.configuration().db); print('open', flush=True); input()"
    holder = run_elsewhere(program, stdin=subprocess.PIPE)
    holder.stdout.readline()
    assert hive.dispatch("go").success
    with pytest.raises(HiveError, match="Close the other program"):
        counts(hive)
    holder.communicate("\n")
    assert len(hive.sql("FROM runs")) == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [("INSERT INTO migrations VALUES ('999_future', now())", "newer"), ("DROP TABLE migrations", "not a Hive")],
)
def test_a_newer_or_foreign_database_is_refused_untouched(hive, server, change, words):
    counts(hive)
    path = hive.configuration().db
    with duckdb.connect(path) as connection:
        connection.execute(change)
    before = path.read_bytes()
    server.script("ok")
    hive.dispatch("go")
    with pytest.raises(HiveError, match=words):
        counts(hive)
    assert path.read_bytes() == before


def test_recording_goes_on_after_home_is_deleted(hive, server):
    server.otherwise = "ok"
    hive.dispatch("one")
    shutil.rmtree(hive.configuration().home)
    hive.dispatch("two")
    assert hive.sql("SELECT prompt FROM runs").prompt.tolist() == ["two"]


def test_a_journal_of_several_batches_is_folded_whole(hive, server):
    server.otherwise = "word " * 1000
    hive.map("x" * 60_000, range(60))
    assert counts(hive) == (1, 1, 60, 120, 60, 0)
    assert hive.sql("SELECT DISTINCT status FROM agents").status.tolist() == ["done"]
