"""The plumbing, with the smallest real model. It is often wrong, so no test depends on what it says."""

import os
import signal
import threading
from typing import Literal

import pandas as pd
import psutil
import pytest

from hive_nb import Hive
from hive_nb.engine.events import Notice, TextDelta
from hive_nb.providers.local.server import server_for
from tests.support.embedded import CACHE, NAME, use_smallest_model
from tests.support.scripted import wait_until

LONG_ANSWER = "Write a long story about a bee."

pytestmark = pytest.mark.timeout(900)  # The first test may have to download it.


@pytest.fixture
def hive(tmp_path, server, monkeypatch):
    home = use_smallest_model(monkeypatch)
    with Hive() as instance:
        if not (CACHE / "SmolLM2-360M.gguf").exists():
            assert instance.dispatch("Hello").error is None
        yield instance
    server_for(home / "models" / "SmolLM2-360M.gguf").end()


def servers(parent=None):
    found = []
    for child in psutil.Process(parent).children():
        if not has_ended(child) and "hive_nb.providers.local.serve" in child.cmdline():
            found.append(child)
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE or not process.cmdline()
    except psutil.NoSuchProcess:
        return True


def is_idle(process):
    return process.cpu_percent(0.3) < 10


def test_it_runs_code_on_the_data_for_free_with_no_network_or_key(hive, server, monkeypatch):
    for name in ("HTTP_PROXY", "ALL_PROXY", "HF_ENDPOINT"):
        monkeypatch.setenv(name, server.address)
    monkeypatch.setenv("SOME_API_KEY", "dummy-key-for-a-test")
    events = []
    frame = pd.DataFrame({"price": [3, 8, 5]})
    result = hive.dispatch("What is the largest price?", variables={"df": frame}, on_event=events.append)
    assert (result.model, result.cost.total, result.tools[:1]) == (NAME, 0, ["python"]), result.error
    assert result.usage.input > 100
    assert any("is a demo" in event.text for event in events if isinstance(event, Notice))
    assert not server.requests
    (process,) = servers()
    assert "SOME_API_KEY" not in process.environ()


def test_agents_share_one_server_which_is_restarted_if_it_dies(hive):
    hive.max_output_tokens = 4
    results = []
    threads = [threading.Thread(target=lambda: results.append(hive.dispatch("Hello"))) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [result.error for result in results] == [None, None]
    (first,) = servers()
    first.kill()
    assert hive.dispatch("Hello").error is None
    assert servers() != [first]


def test_stop_ends_the_generation(hive):
    for event in hive.stream(LONG_ANSWER):
        if isinstance(event, TextDelta):
            break
    (process,) = servers()
    before = sum(process.cpu_times()[:2])
    wait_until(lambda: is_idle(process))
    assert sum(process.cpu_times()[:2]) - before < process.num_threads() * 0.25
    assert process.is_running()


def test_the_server_survives_an_interrupt_but_not_its_kernel(hive, kernel):
    kernel.must("from hive_nb import Hive; import os; Hive(max_output_tokens=4).dispatch('Hello');")
    kernel_id = kernel.value("os.getpid()")
    (process,) = servers(kernel_id)
    kernel.interrupt()
    assert kernel.value("Hive(max_output_tokens=4).dispatch('Hello').error") is None
    assert servers(kernel_id) == [process]
    os.kill(kernel_id, signal.SIGKILL)
    wait_until(lambda: has_ended(process))


def test_a_file_that_is_no_model_gets_one_line(project):
    (project / "broken.gguf").write_text("not a model")
    error = Hive(model="local:broken.gguf").dispatch("Hello").error
    assert error.startswith(f"Cannot load {project / 'broken.gguf'}")
    assert "\n" not in error


def test_a_schema_is_enforced_by_the_servers_grammar(hive):
    labels = hive.map("Is this review good or bad?", ["I love it", "It broke"], schema=Literal["good", "bad"])
    assert set(labels.answer) <= {"good", "bad"}
    assert len(hive.sql("FROM calls WHERE role = 'each'")) == 2
