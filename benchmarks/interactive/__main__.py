"""Times everything that a user waits for, through a real kernel, process or socket. See docs/response-times.md."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.interactive import notebook, programs, stores
from benchmarks.interactive.timing import Timer, table
from hive_nb import Hive
from tests.support.scripted import ScriptedServer, python

SETTINGS = {
    "small": (stores.SMALL, (notebook.time_everything, programs.time_everything)),
    "year": (stores.YEAR, (notebook.time_everything, programs.time_everything)),
    "wide": (stores.SMALL, (notebook.time_wide_kernel,)),
}


def reply(request):
    """A prompt that ends in `Run: CODE` gets one `python` call, and one for a wrap its JSON."""
    if "You are closing a working session" in str(request.messages[0]):
        return json.dumps({"summary": "Revenue fell.", "learned": [], "open": []})
    if request.messages[-1]["role"] == "tool":
        return f"It gave {request.results[-1][-200:]}"
    _, is_asked, code = request.prompt.rpartition("Run: ")
    return (
        python(code.removeprefix("keep "), keep=["wide"] * code.startswith("keep "))
        if is_asked
        else (f"Scripted answer {request.at}.")
    )


def measure(setting, folder, **options):
    size, parts = SETTINGS[setting]
    if not (is_built := (folder / "built").exists()):
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "project").mkdir(parents=True)
    os.chdir(folder / "project")
    os.environ.update(HOME=str(folder), HIVE_HOME=str(folder / "home"), HIVE_PROJECT=str(folder / "project"))
    with Hive() as hive:
        if not is_built:
            print(f"Building the store in {folder}", file=sys.stderr)
            stores.fill(hive, size)
            (folder / "built").touch()
        timer = Timer(setting, hive, **options)
        for part in parts:
            part(timer)
    return timer


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.interactive", description=__doc__)
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="Keep the year's store here, for the next run.")
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--only", default="", metavar="REGEX", help="Time only the actions whose names match.")
    parser.add_argument("--rounds", type=int, default=2, help="How often to repeat each after its first use.")
    given, timers = parser.parse_args(), []
    cache = given.cache and given.cache.resolve()
    with tempfile.TemporaryDirectory() as scratch, ScriptedServer() as model:
        model.otherwise = reply
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(PATH=path, HIVE_MODEL="custom:scripted", HIVE_BASE_URL=model.url, HIVE_DAILY_BUDGET="1000")
        os.environ.update(HIVE_PRICES='{"custom:scripted": [1, 2]}', HIVE_TOKEN=programs.TOKEN, HIVE_APPROVE="auto")
        for setting in given.settings:
            parent = cache if cache and setting == "year" else Path(scratch).resolve()
            timers.append(measure(setting, parent / f"hive-nb-{setting}", only=given.only, rounds=given.rounds))
    print(table([row for timer in timers for row in timer.rows]))
    sys.exit("\n".join(failure for timer in timers for failure in timer.failures) or None)


if __name__ == "__main__":
    main()
