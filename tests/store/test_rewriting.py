import subprocess
import sys

import pytest

from hive_nb.store.store import store_at


def files_holding(hive, text):
    home = hive.configuration().home
    paths = [*home.glob("hive.duckdb*"), *home.glob("hive.duckdb*/*")]
    return [path for path in paths if path.is_file() and text in path.read_bytes()]


def test_what_a_rewrite_deletes_leaves_the_disk_and_live_writers_go_on(hive, server):
    server.otherwise = "ok"
    program = "from hive_nb import Hive; h = Hive(); h.dispatch('zanzibar'); print(flush=True); h.dispatch(input())"
    other = subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    other.stdout.readline()
    hive.dispatch("kept")
    assert files_holding(hive, b"zanzibar")
    with store_at(hive.configuration().db).rewriting() as connection:
        connection.execute("DELETE FROM runs WHERE prompt = 'zanzibar'; DELETE FROM agents WHERE task = 'zanzibar'")
        connection.execute("UPDATE messages SET text = '' WHERE text = 'zanzibar'")
    assert files_holding(hive, b"zanzibar") == []
    other.communicate("later\n")
    assert sorted(hive.sql("FROM runs").prompt) == ["kept", "later"]


def test_a_rewrite_that_fails_changes_nothing(hive):
    store = store_at(hive.configuration().db)
    store.write("sessions", {"id": "one"})

    def fail():
        with store.rewriting() as connection:
            connection.execute("DELETE FROM sessions")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert hive.sql("FROM sessions").id.tolist() == ["one"]
