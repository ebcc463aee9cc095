"""`%hive_swarm` in a real kernel."""

import json
import threading

from tests.support.scripted import Say, wait_until
from tests.swarm.acting import Actors, merged, repository


def test_a_cell_runs_a_swarm_on_its_literal_goal_and_saves_what_happened(project, server, kernel):
    repository(project)
    actors = Actors(server, {"load": [], "plot": ["load"]})
    cell = kernel.must("%%hive_swarm --bees 2 --budget=1\nWhat's {x} worth in $price?")
    assert "What's {x} worth in $price?" in actors.queens_turns[0]
    assert "Bees: bee-1, bee-2." in actors.queens_turns[0]
    assert "git merge hive-swarm" in cell.text
    assert "bee-1" in cell.shown("text/html")
    assert sorted(merged(project)) == ["load.txt", "notes.txt", "plot.txt"]

    assert len(json.loads(kernel.must("%hive_swarm --dry-run --json --no-queen").text)["agents"]) == 3
    assert "2 of 2 tasks finished" in kernel.must("%hive_swarm board").text
    assert "Put --budget before the goal" in kernel.run("%hive_swarm Tidy the code --budget 1").error


def test_a_swarm_outlasts_its_cell_or_stops_with_it(project, server, kernel):
    repository(project)
    actors, go_on = Actors(server, {"load": []}), threading.Event()
    actors.queens_script = [Say("Never heard.", wait=60), Say("Thinking.", wait=go_on)]
    request = kernel.start("%hive_swarm Build the report.")
    server.wait_for(1)
    kernel.interrupt()
    assert "Stopped" in kernel.finish(request).error

    kernel.must("%hive_swarm --background Build the report.")
    assert kernel.value("1 + 1") == 2
    go_on.set()
    wait_until(lambda: "load.txt" in merged(project), 60)
