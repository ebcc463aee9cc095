"""The repositories that a swarm works on. Nothing here reads or writes the user's index or working files."""

from __future__ import annotations

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from hive_nb.errors import HiveError
from hive_nb.project import is_repository
from hive_nb.text import one_line

OLDEST_GIT = (2, 38)
"""The first that merges with no working folder."""
_KEPT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
# A hook may be a file that a bee wrote, and it would run outside the bee's confinement.
_NO_PROGRAMS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
_DOMAIN = "@hive.invalid"


def find_repositories(root: Path) -> list[Path]:
    """Two or more repositories directly in a folder make it a workspace."""
    siblings = sorted(found.parent for found in root.glob("*/.git") if os.path.isdir(found))  # noqa: PTH112 (Path.is_dir raises on a closed folder)
    if len(siblings) > 1:
        return siblings
    return [root] if is_repository(root) else []


def swarm_root(folder: Path) -> Path:
    """The workspace that `folder` is, else the repository that holds it, else itself."""
    if find_repositories(folder):
        return folder
    return next((parent for parent in folder.parents if is_repository(parent)), folder)


def git(folder: Path, *arguments: str, author: str = "hive", allowed: tuple[int, ...] = (0,)) -> tuple[int, str]:
    """The exit status, which must be one of `allowed`, and the output."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k in _KEPT_VARIABLES}
    for who in ("AUTHOR", "COMMITTER"):
        environment |= {f"GIT_{who}_NAME": author, f"GIT_{who}_EMAIL": author + _DOMAIN}
    environment["PYTHONSAFEPATH"] = "1"  # A filter such as `python -m nbstripout` must not run a bee's nbstripout.py.
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *_NO_PROGRAMS, "-c", "core.quotePath=false", "-C", folder, *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # An interrupt of the kernel's process group must not cut a write short.
        )
    except FileNotFoundError:
        raise HiveError("A swarm needs git, and it is not on the PATH. Install it.") from None
    if done.returncode not in allowed:
        raise HiveError(f"git failed in {folder}: {one_line(done.stderr, 400)}")
    return done.returncode, done.stdout.rstrip("\n")


def require_recent_git(folder: Path) -> None:
    version = git(folder, "version")[1]
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        raise HiveError(
            f"A swarm needs git {OLDEST_GIT[0]}.{OLDEST_GIT[1]} or later, and this is {version}. Update it."
        )


@dataclass(frozen=True)
class Merge:
    commit: str
    conflicts: list[str]
    """The files in which the commit holds conflict markers."""


@dataclass(frozen=True)
class Repository:
    path: Path

    def run(self, *arguments: str, author: str = "hive") -> str:
        return git(self.path, *arguments, author=author)[1]

    def commit_of(self, name: str) -> str | None:
        return git(self.path, "rev-parse", "--quiet", "--verify", f"{name}^{{commit}}", allowed=(0, 1))[1] or None

    def contains(self, tip: str, commit: str) -> bool:
        return git(self.path, "merge-base", "--is-ancestor", commit, tip, allowed=(0, 1))[0] == 0

    def has_peoples_commits(self, span: str) -> bool:
        authors = self.run("rev-list", "--no-commit-header", "--format=%ae", span, "--").splitlines()
        return any(not author.endswith(_DOMAIN) for author in authors)

    def commit(self, tree: str, parents: list[str], message: str, author: str) -> str:
        links = [word for parent in parents for word in ("-p", parent)]
        return self.run("commit-tree", tree, *links, "-m", message.replace("\0", ""), author=author)

    def merge(self, ours: str, theirs: str, message: str, author: str) -> Merge:
        """Makes a commit if one is needed, and moves no branch."""
        for tip, other in ((ours, theirs), (theirs, ours)):
            if self.contains(tip, other):
                return Merge(self.run("rev-parse", tip), [])
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        status, output = git(self.path, "merge-tree", *options, ours, theirs, allowed=(0, 1))
        tree, *files = filter(None, output.split("\0"))
        # Some conflicts, such as a folder renamed in two ways, name no file.
        return Merge(self.commit(tree, [ours, theirs], message, author), (files or ["."]) if status else [])

    def move(self, branch: str, commit: str) -> None:
        """git refuses this for a branch that is checked out, so nobody's files go out of step."""
        try:
            self.run("branch", "--force", "--no-track", branch, commit)
        except HiveError as error:
            raise HiveError(f"Cannot move the branch {branch}. If it is checked out, leave it. ({error})") from None
