"""Times `glob` and `grep` over a generated project of 50,000 files: python benchmarks/grep.py"""

import random
import shutil
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import anyio

from hive_nb.configuration import Configuration
from hive_nb.redaction import Redactor
from hive_nb.tools.search import search_tools

FILES, IGNORED_FILES, LINES, REPEATS = 50_000, 10_000, 50, 5


def build(project: Path) -> None:
    generator = random.Random(0)
    lines = [f"    total_{n} = compute(frame, {generator.random()})\n" for n in range(1000)]
    for number in range(FILES + IGNORED_FILES):
        top = "src" if number < FILES else "build"
        path = project / top / f"p{number // 1000}" / f"m{number // 50}" / f"f{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        needle = "def find_needle():\n" if number % 1000 == 0 else ""
        path.write_text("".join(generator.choices(lines, k=LINES)) + needle)
    rules = ["build/", *(f"*.x{n}" for n in range(100)), *(f"/out{n}/cache" for n in range(50))]
    (project / ".gitignore").write_text("\n".join(rules))


def report(label: str, search) -> None:
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        found = search().splitlines()
        times.append(time.perf_counter() - started)
    assert len(found) == FILES // 1000, found[:3]
    print(f"{label:30} median {statistics.median(times):.2f} s, best {min(times):.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "project")
        build(project)
        configuration = Configuration({"project": project, "home": Path(folder, "home")}, project)
        tools = {tool.name: tool.handler for tool in search_tools(configuration)}
        agent = SimpleNamespace(run=SimpleNamespace(redact=Redactor()))
        for name, pattern in (
            ("grep", "find_needle"),
            ("grep", r"def \w+_needle\("),
            ("glob", "**/f*999.py"),
        ):
            report(f"{name} {pattern}", partial(anyio.run, partial(tools[name], agent, pattern=pattern)))
        if git := shutil.which("git"):
            command = [git, "grep", "--no-index", "--exclude-standard", "-n", "find_needle"]
            report("git grep find_needle", partial(subprocess.check_output, command, cwd=project))


if __name__ == "__main__":
    main()
