"""A real repository, and a scripted Queen and bees that act on what they are told. Nothing here is a model."""

import re
import subprocess

from hive_nb.swarm.plan import AgentPlan, Plan
from hive_nb.swarm.swarm import Swarm
from tests.support.scripted import call, tool

NAMES = ("queen", "bee-1", "bee-2", "bee-3")


def git(folder, *arguments):
    identity = ("-c", "user.name=Ada", "-c", "user.email=ada@example.org")
    done = subprocess.run(
        ["git", "-c", "core.quotePath=false", *identity, *arguments],
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout.strip()


def repository(folder, **files):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch=main")
    for name, content in {"notes": "one\n", **files}.items():
        (folder / f"{name}.txt").write_text(content)
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "-m", "Start")
    return folder


def merged(folder):
    """The files on the swarm's branch."""
    names = git(folder, "ls-tree", "-r", "--name-only", "hive-swarm").splitlines()
    return {name: git(folder, "show", f"hive-swarm:{name}") for name in names}


def swarm_of(hive, root, names=NAMES, **options):
    return Swarm(hive, Plan(root, "test", tuple(map(AgentPlan, names))), **options)


def titled(board, title):
    return next(task for task in board.tasks() if task.title == title)


def write(path, content):
    return tool("write_file", path=path, content=content)


SUBMIT = tool("submit", evidence="It is written.")


class Actors:
    """`plan` is {title: titles that it waits for}. A bee writes TITLE.txt, unless `steps` has its title."""

    def __init__(self, server, plan=None):
        self.plan, self.steps, self.queens_turns, self.bees_turns = plan or {}, {}, [], []
        self.judge = lambda task, brief: [("inspect", {"task": task}), ("verify", {"task": task, "reason": "Seen."})]
        self.queens_script = []
        server.otherwise = self

    def __call__(self, request):
        if any(name.endswith("add_task") for name in request.tools):
            return self.queen(request)
        brief, done = request.prompt, len(request.results)
        title = re.search(r"\[P\d\] (\w+)", brief)[1]
        if not done:
            self.bees_turns.append((title, brief))
        steps = self.steps.get(title) or [write(f"{title}.txt", f"{title}\n"), SUBMIT]
        step = steps[done] if done < len(steps) else "Done."
        return step(request) if callable(step) else step

    def queen(self, request):
        brief, results = request.prompt, request.results
        if not results:
            self.queens_turns.append(brief)
        if self.queens_script:
            return self.queens_script.pop(0)
        if "Plan the epic" in brief:
            ids, titles = dict(zip(self.plan, results, strict=False)), list(self.plan)
            if len(ids) == len(titles):
                return "Planned."
            title = titles[len(ids)]
            return tool("add_task", title=title, after=[ids[other] for other in self.plan[title]])
        calls = [
            each
            for task in re.findall(r"- (?:Verify|All its .*? epic) (\S+)", brief)
            for each in self.judge(task, brief)
        ]
        ready = re.findall(r"idle bee \((.*?)\): (\S+)", brief)
        for bee, (_, task) in zip(ready[0][0].split(", ") if ready else (), ready, strict=False):
            calls.append(("assign", {"task": task, "bee": bee}))
        return call(*calls) if calls and not results else "Decided."
