"""Schedules fired by real `hive-nb serve` processes."""

import json
import time
import warnings
from datetime import UTC, datetime, timedelta

import nbformat
import psutil
import pytest

from tests.channels.platforms import Platforms
from tests.server.serving import Served
from tests.support.scripted import Say, fail, wait_until

pytestmark = pytest.mark.filterwarnings("ignore:Nothing is running")


def soon():
    return datetime.now(UTC) + timedelta(seconds=2)


def configure(hive, **sections):
    hive.configuration().home.mkdir(exist_ok=True)
    (hive.configuration().home / "hive.config.json").write_text(json.dumps(sections))


def test_two_servers_fire_each_time_once_and_never_together(hive, server):
    spans = []

    def slowly(_):
        started = time.monotonic()
        time.sleep(1.3)
        spans.append((started, time.monotonic()))
        return "Slow"

    def asked(prompt):
        return sum(request.prompt.endswith(prompt) for request in server.requests)

    server.otherwise = "Fine"
    server.on("Slow task", *[slowly] * 100)
    server.on("Failing task", *[fail(400)] * 100)
    with Platforms() as platforms:
        configure(hive, plugins={"webhook": platforms.settings()["webhook"]})
        with Served("serve") as one, Served("serve") as two:
            wait_until(lambda: len(hive.schedules.book().servers()) == 2)
            with warnings.catch_warnings(action="error", category=UserWarning):
                hive.schedules.add("Slow task", every="1s")
            hive.schedules.add("Failing task", every="1s")
            for letter in "abcdef":
                hive.schedules.add(f"Once {letter}", at=soon(), deliver="webhook:team")
            wait_until(lambda: len(spans) >= 2 and "paused after 3" in one.log + two.log, 90)
            assert sorted(platforms.texts_in("hook", 6)) == [f"once-{letter}:\nFine" for letter in "abcdef"]
    assert [asked(f"Once {letter}") for letter in "abcdef"] == [1] * 6
    assert asked("Failing task") == 3
    assert spans[0][1] < spans[1][0]
    assert hive.sql("SELECT status FROM schedules ORDER BY name").status.tolist() == ["paused", *["done"] * 6, "active"]
    assert not hive.schedules.book().servers()


def test_missed_times_run_once_and_a_killed_run_is_recorded_not_repeated(hive, server):
    server.on("Hourly", "Caught up")
    server.on("Doomed", Say("Never", wait=60))
    server.on("Beat", *["Alive"] * 100)
    hive.schedules.add("Doomed", at=soon())
    hourly, book = hive.schedules.find(hive.schedules.add("Hourly", every="1h")), hive.schedules.book()
    hourly.next_run_at -= timedelta(days=3)
    book.save(hourly)
    with Served("serve") as served:
        server.wait_for(2)
        wait_until(lambda: hive.schedules.find("hourly").runs)
        served.process.kill()
    configure(hive, heartbeat={"enabled": True, "intervalMs": 1000, "prompt": "Beat"})
    with Served("serve"):
        wait_until(lambda: sum(entry.runs > 0 for entry in book.entries()) == 3, 60)
    history = hive.schedules.history()
    assert history.query("name != 'heartbeat'").sort_values("name").status.tolist() == ["crashed", "done"]
    assert history.query("name == 'heartbeat'").answer.iloc[-1] == "Alive"
    assert "doomed failed, and will not run again" in str(hive.schedules.problems())
    assert hive.schedules.find("hourly").next_run_at == hourly.created_at + timedelta(hours=1)


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_a_notebooks_kernel_ends_with_the_server_and_a_shutdown_is_no_failure(hive, project, ending):
    code = "import os, time; print(os.getpid(), file=open('p', 'w'), flush=True); os.rename('p', 'pid'); time.sleep(99)"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), project / "slow.ipynb")
    hive.schedules.add(notebook="slow.ipynb", at=soon())
    with Served("serve") as served:
        wait_until((project / "pid").exists, 90)
        kernel = psutil.Process(int((project / "pid").read_text()))
        getattr(served.process, ending)()
        served.process.wait(30)
    wait_until(lambda: not kernel.is_running())
    wait_until(lambda: list(project.glob("slow-runs/*.ipynb")))
    assert hive.schedules.history().status.tolist() == ["stopped"] * (ending == "terminate")
    assert hive.schedules.find("slow").failures == 0
