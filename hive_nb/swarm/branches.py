"""The swarm's branches, across all its repositories: one for verified work, and one for each task."""

from __future__ import annotations

import re
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock

from hive_nb.errors import HiveError
from hive_nb.swarm.repositories import Merge, Repository, find_repositories, git, require_recent_git

BRANCH = "hive-swarm"
VERIFIED = f"refs/heads/{BRANCH}"
_SUBMITTED = "refs/hive/submitted/"
_UNFIT_FOR_A_REF = re.compile(r"[^\w.-]|\A\.|\.(?!\d)", re.ASCII)


def work_branch(task_id: str) -> str:
    return f"hive-task/{_escaped(task_id)}"


def work_ref(task_id: str) -> str:
    return f"refs/heads/{work_branch(task_id)}"


def submitted_ref(task_id: str) -> str:
    """Verification merges this commit, whatever happens to the worktree afterwards."""
    return _SUBMITTED + _escaped(task_id)


def _escaped(task_id: str) -> str:
    return _UNFIT_FOR_A_REF.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), task_id)


class Branches:
    def __init__(self, root: Path, folder: Path) -> None:
        self.root = root
        self.repositories = [Repository(path) for path in find_repositories(root)]
        self.lock = FileLock(folder / "branches.lock")

    def named(self, repository: Repository, file: str = "") -> str:
        """A path as seen from the root."""
        return (repository.path.relative_to(self.root) / file).as_posix()

    def require_repositories(self) -> None:
        if not self.repositories:
            raise HiveError(f"{self.root} is no git repository, and bees work in worktrees. Run git init, and commit.")
        require_recent_git(self.root)
        for repository in self.repositories:
            if not repository.commit_of("HEAD"):
                raise HiveError(f"{repository.path} has no commit for bees to start from. Commit something first.")

    def catch_up(self) -> list[str]:
        """Start the swarm's branch at the user's commit, or move it up to it. Returns what bees will not see."""
        unseen = []
        with self.lock:
            for repository in self.repositories:
                head, tip = repository.run("rev-parse", "HEAD"), repository.commit_of(VERIFIED)
                if tip is None or (tip != head and repository.contains(head, tip)):
                    repository.move(BRANCH, head)
                elif not repository.contains(tip, head):
                    unseen.append(
                        f"{repository.path.name} has commits that {BRANCH} lacks, and bees do not see them. To go on "
                        f"from them, merge {BRANCH} into your branch, or rename it."
                    )
                elif repository.has_peoples_commits(f"{head}..{tip}"):
                    unseen.append(
                        f"{BRANCH} holds commits of yours that {repository.path.name} has not checked out, and bees go "
                        f"on from those. To start from your present commit, rename {BRANCH}."
                    )
                if repository.run("status", "--porcelain", "--untracked-files=no"):
                    unseen.append(f"Bees do not see your uncommitted changes in {repository.path.name}.")
        return unseen

    def with_verified_work(self, repository: Repository, ref: str, author: str) -> Merge:
        """A task's work so far, brought up to date."""
        if not repository.commit_of(ref):
            return Merge(repository.run("rev-parse", VERIFIED), [])
        return repository.merge(ref, VERIFIED, f"Merge {BRANCH}", author)

    def difference(self, task_id: str) -> str:
        """What a submitted task changes."""
        pieces = []
        for repository in self._holding(submitted_ref(task_id)):
            prefix = "" if repository.path == self.root else f"{repository.path.name}/"
            options = ("--no-color", "--no-ext-diff", "--no-textconv", "--patch-with-stat")
            prefixes = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
            pieces.append(repository.run("diff", *options, *prefixes, f"{VERIFIED}...{submitted_ref(task_id)}", "--"))
        return "\n".join(filter(None, pieces))

    def submission(self, task_id: str) -> tuple[str | None, ...]:
        return tuple(repository.commit_of(submitted_ref(task_id)) for repository in self.repositories)

    def submitted_tasks(self) -> set[str]:
        listings = (each.run("for-each-ref", "--format=%(refname)", _SUBMITTED) for each in self.repositories)
        return {unquote(ref.removeprefix(_SUBMITTED)) for listing in listings for ref in listing.split()}

    def land(self, task_id: str, message: str, author: str) -> list[str]:
        """Merge a submitted task in every repository, or in none. Returns the files that conflict."""
        ref = submitted_ref(task_id)
        with self.lock:
            merges = {each: each.merge(VERIFIED, ref, message, author) for each in self._holding(ref)}
            conflicts = [self.named(each, file) for each, merge in merges.items() for file in merge.conflicts]
            if not conflicts:
                for repository, merge in merges.items():
                    repository.move(BRANCH, merge.commit)
        return conflicts

    def hand_on(self, task_id: str, successor: str) -> None:
        """Another task goes on from this one's submitted work, unless it has work of its own."""
        for repository in self._holding(submitted_ref(task_id)):
            if not repository.commit_of(work_ref(successor)):
                repository.run("update-ref", work_ref(successor), submitted_ref(task_id))

    def has_landed(self, task_id: str) -> bool:
        ref = submitted_ref(task_id)
        return all(repository.contains(VERIFIED, ref) for repository in self._holding(ref))

    def withdraw(self, task_id: str) -> None:
        for repository in self.repositories:
            repository.run("update-ref", "-d", submitted_ref(task_id))

    def tidy(self, task_id: str) -> None:
        """Remove a closed task's branch, unless it holds work that was never merged."""
        for repository in self._holding(work_ref(task_id)):
            if repository.contains(VERIFIED, work_ref(task_id)):
                # It stays if the user has it checked out.
                git(repository.path, "branch", "-D", work_branch(task_id), allowed=(0, 1))
        self.withdraw(task_id)

    def ahead_of_user(self) -> list[Repository]:
        return [each for each in self._holding(VERIFIED) if not each.contains("HEAD", VERIFIED)]

    def _holding(self, ref: str) -> list[Repository]:
        return [repository for repository in self.repositories if repository.commit_of(ref)]
