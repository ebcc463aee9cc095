"""The store's promise: an acknowledged write is there exactly once, whatever happens to the writer or the disk."""

import os
import random
import subprocess
import sys
import time

import pytest

from hive_nb import HiveError
from hive_nb.store.store import store_at

START = """
import itertools, os, resource, sys
from hive_nb import Hive, HiveError
from hive_nb.store.store import store_at
hive = Hive()
store = store_at(hive.configuration().db)
"""
WRITER = f"""{START}
for n in itertools.count():
    name = f"w{{os.getpid()}}x{{n}}"
    store.write("calls", {{"id": name}})
    hive.memory.add(name)
    os.write(1, f"{{name}}\\n".encode())
    if n % 5 == 4:
        with store.rewriting() if n % 15 == 14 else store.reading() as connection:
            for query in ("calls WHERE id", "memories WHERE text"):
                assert connection.execute(f"SELECT count(*) FROM {{query}} = ?", [name]).fetchone() == (1,)
"""
ON_A_FULL_DISK = f"""{START}
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
try:
    exec(sys.argv[1])
except HiveError as error:
    print(error)
"""


def test_eight_processes_write_query_and_rewrite_while_being_killed(hive, tmp_path):
    log, chance = tmp_path / "acknowledged", random.Random(0)

    def wait_for_more_writes():
        size, deadline = log.stat().st_size, time.monotonic() + 60
        while log.stat().st_size == size:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    with log.open("ab") as output:
        writers = [subprocess.Popen([sys.executable, "-c", WRITER], stdout=output) for _ in range(8)]
        try:
            for kill in range(int(os.environ.get("KILLS", 8))):
                wait_for_more_writes()
                time.sleep(chance.uniform(0, 0.5))
                writers[kill % 8].kill()
                assert writers[kill % 8].wait() == -9
                writers[kill % 8] = subprocess.Popen([sys.executable, "-c", WRITER], stdout=output)
        finally:
            for writer in writers:
                writer.kill()
                writer.wait()
    acknowledged = set(log.read_text().split())
    for stored in (hive.sql("FROM calls").id, hive.sql("FROM memories").text, hive.memory.list().text):
        assert stored.is_unique
        assert acknowledged <= set(stored)
    assert all(hive.memory.search(name).text.tolist() == [name] for name in acknowledged)
    print(len(acknowledged), "acknowledged")


@pytest.mark.parametrize(
    "action",
    [
        "hive.sql('FROM calls')",
        "hive.memory.add('refused')",
        "hive.memory.delete(hive.memory.list().id[0])",
        "store.write('calls', {'id': 'refused', 'error': 'x' * 2000})",
    ],
)
def test_a_full_disk_is_named_and_loses_nothing(hive, action):
    store = store_at(hive.configuration().db)
    hive.sql("FROM calls")
    store.write("calls", {"id": "kept"})
    hive.memory.add("kept")
    said = subprocess.check_output([sys.executable, "-B", "-c", ON_A_FULL_DISK, action], text=True)
    assert "disk's space" in said or "Make room" in said
    assert hive.sql("FROM calls").id.tolist() == hive.sql("FROM memories").text.tolist() == ["kept"]
    assert hive.memory.search("kept refused").text.tolist() == ["kept"]


def test_a_journal_cut_at_any_byte_gives_its_whole_lines_and_is_kept(hive):
    store = store_at(hive.configuration().db)
    for name in ("whole", "torn"):
        store.write("calls", {"id": name})
    path, content = store.journal.path, store.journal.path.read_bytes()
    store.journal.close()
    cuts = range(content.index(b"\n") + 2, len(content) - 1)
    path.unlink()
    for cut in cuts:
        path.with_name(f"{cut}-{path.name}").write_bytes(content[:cut])
    with pytest.warns(UserWarning, match="torn or damaged record"):
        assert set(hive.sql("FROM calls").id) == {"whole"}
    assert len(list(path.parent.glob("*.damaged"))) == len(cuts)


def test_memory_works_while_another_program_holds_the_database_and_delete_waits(hive):
    hive.sql("FROM memories")
    program = f"{START}\nimport duckdb; held = duckdb.connect(store.path); print(flush=True); input()"
    holder = subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    holder.stdout.readline()
    id = hive.memory.add("written meanwhile")
    with pytest.raises(HiveError, match="Close the other program"):
        hive.memory.delete(id)
    holder.communicate(b"\n")
    assert hive.sql("FROM memories").id.tolist() == hive.memory.search("meanwhile").id.tolist() == [id]


def test_a_newer_versions_journal_is_refused_untouched(hive):
    store = store_at(hive.configuration().db)
    store.write("calls", {"id": "ours"})
    newer = store.journal.path.with_name("1-abcd-v999.journal")
    newer.write_text("from the future\n")
    with pytest.raises(HiveError, match="newer"):
        hive.sql("FROM calls")
    assert newer.read_text() == "from the future\n"
    assert not store.path.exists()


def test_a_store_of_the_first_format_is_migrated(hive):
    store = store_at(hive.configuration().db)
    store.write("calls", {"id": "old"})
    with store.rewriting() as connection:
        connection.execute(
            "DROP TABLE memories; DROP TABLE edges; DROP TABLE mirrored; DELETE FROM migrations WHERE name LIKE '002%'"
        )
    hive.memory.add("new")
    assert hive.sql("SELECT calls.id, text FROM calls, memories").values.tolist() == [["old", "new"]]
