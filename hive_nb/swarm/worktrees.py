"""One agent's own folder: a git worktree, or in a workspace one for each repository."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

from hive_nb.errors import HiveError
from hive_nb.swarm.branches import BRANCH, VERIFIED, Branches, submitted_ref, work_branch, work_ref
from hive_nb.swarm.repositories import Repository, git

_EVERYTHING = (".", ":(exclude,glob)**/__pycache__/**")
LARGEST_FILE_MB = 100
"""GitHub refuses a larger one, and nothing takes it out of a history again."""


class Worktree:
    """Only the process that has the agent's place may use it."""

    def __init__(self, branches: Branches, folder: Path) -> None:
        self.folder, self._branches, self._owner = folder, branches, folder.name
        self._note = folder.with_name(f"{folder.name}.json")
        """The task in hand and the commits that it began from, kept so that a crash loses no work."""
        self._git_folders: dict[Repository, Path] = {}

    @property
    def task_id(self) -> str:
        """The task whose work it holds, if any."""
        return self._held()[0]

    def prepare(self) -> None:
        """Make it if need be, and save whatever a run that was cut short left in it."""
        for repository in self._branches.repositories:
            if not (self._place(repository).is_dir() and self._find_git_folder(repository)):
                self._create(repository)
            (self._git_folders[repository] / "index.lock").unlink(missing_ok=True)
        self.put_down()

    def begin(self, task_id: str) -> list[str]:
        """Lay out a task's work so far on top of all that is verified. Returns the files left in conflict."""
        conflicts = []
        if self.task_id != task_id:
            self.put_down()
            self._branches.withdraw(task_id)
            bases = {}
            for repository in self._branches.repositories:
                merge = self._branches.with_verified_work(repository, work_ref(task_id), self._owner)
                self._lay_out(repository, merge.commit)
                with self._branches.lock:
                    repository.move(work_branch(task_id), merge.commit)
                bases[repository.path.name] = merge.commit
                conflicts += [self._branches.named(repository, file) for file in merge.conflicts]
            self._hold(task_id, bases)
        return sorted({*conflicts, *self._in_conflict()})

    def show(self, task_id: str | None) -> list[str]:
        """Lay out what is verified, with a submitted task merged in. Returns the files in which the two conflict."""
        conflicts = []
        for repository in self._branches.repositories:
            ref = submitted_ref(task_id) if task_id else VERIFIED
            merge = self._branches.with_verified_work(repository, ref, self._owner)
            self._lay_out(repository, ref if merge.conflicts else merge.commit)
            conflicts += [self._branches.named(repository, file) for file in merge.conflicts]
        return conflicts

    def hand_in(self, task_id: str, message: str) -> None:
        if self.task_id != task_id:
            raise HiveError(f"Your worktree does not hold {task_id}. Call next_task first.")
        if strays := self._outside_repositories():
            raise HiveError(f"{', '.join(strays[:5])} would be lost, being in no repository. Move or delete it.")
        for repository in self._branches.repositories:
            self._refuse_to_leave_out(repository)
        commits = self._save(message)
        if conflicts := self._in_conflict():
            raise HiveError(f"There are still conflict markers in {', '.join(conflicts[:10])}. Resolve them first.")
        for repository, commit in commits.items():
            for ref in (work_ref(task_id), submitted_ref(task_id)):
                repository.run("update-ref", ref, commit)
        self._note.unlink()

    def put_down(self) -> None:
        """Save unfinished work on its task's branch, for whoever goes on with it."""
        if task_id := self.task_id:
            self._save(f"Unfinished work on {task_id}")
            self._note.unlink()

    def _save(self, message: str) -> dict[Repository, str]:
        task_id, bases = self._held()
        commits = {}
        for repository in self._branches.repositories:
            base = bases.get(repository.path.name) or self._git(repository, "rev-parse", "HEAD")
            self._stage(repository)
            tree, commit = self._git(repository, "write-tree"), base
            if tree != repository.run("rev-parse", f"{base}^{{tree}}"):
                commit = repository.commit(tree, [base], message, self._owner)
                # If another bee has gone on with the task meanwhile, its branch is not ours to move.
                if git(repository.path, "update-ref", work_ref(task_id), commit, base, allowed=(0, 128))[0]:
                    repository.run("update-ref", f"{work_ref(task_id)}-left-by-{self._owner}-{commit[:7]}", commit)
            commits[repository] = commit
        self._hold(task_id, {repository.path.name: commit for repository, commit in commits.items()})
        return commits

    def _stage(self, repository: Repository) -> None:
        # git would keep none of the files of a repository that a bee made, as `uv init` and `cargo new` do.
        while nested := [name for name in self._listed(repository, "--others") if name.endswith("/")]:
            for inner in (self._place(repository) / name / ".git" for name in nested):
                shutil.rmtree(inner) if inner.is_dir() and not inner.is_symlink() else inner.unlink()
        too_large = (f":(exclude,literal){name}" for name in self._too_large(repository))
        self._git(repository, "-c", "core.safecrlf=false", "add", "--all", "--sparse", "--", *_EVERYTHING, *too_large)

    def _refuse_to_leave_out(self, repository: Repository) -> None:
        for name in self._too_large(repository):
            raise HiveError(f"{name} is over {LARGEST_FILE_MB} MB, too large to commit. Delete it, or shrink it.")
        for mode_and_id, _, name in (entry.partition("\t") for entry in self._listed(repository, "--stage")):
            folder = self._place(repository) / name
            if mode_and_id.startswith("160000") and any(folder.glob("*")) and not (folder / ".git").exists():
                raise HiveError(f"{name} is a submodule, so what is in it would be lost. Move or delete that.")

    def _too_large(self, repository: Repository) -> list[str]:
        """A file that has a filter, such as that of Git LFS, is not stored as it is."""
        changed = self._listed(repository, "--others", "--modified", "--", ":(attr:!filter)")
        files = {name: self._place(repository) / name for name in changed}
        return [name for name, file in files.items() if file.exists() and file.lstat().st_size > LARGEST_FILE_MB * 1e6]

    def _listed(self, repository: Repository, *options: str) -> list[str]:
        return self._git(repository, "ls-files", "-z", "--exclude-standard", *options).split("\0")[:-1]

    def _held(self) -> tuple[str, dict[str, str]]:
        try:
            note = json.loads(self._note.read_bytes())
        except FileNotFoundError:
            return "", {}
        return note["task"], note["bases"]

    def _hold(self, task_id: str, bases: dict[str, str]) -> None:
        draft = self._note.with_suffix(".draft")
        draft.write_text(json.dumps({"task": task_id, "bases": bases}))
        draft.replace(self._note)

    def _in_conflict(self) -> list[str]:
        search = ("grep", "--cached", "--no-color", "-lzE", f"^(>>>>>>> {VERIFIED}|<<<<<<< refs/heads/hive-task/)")
        return [
            self._branches.named(repository, file)
            for repository in self._branches.repositories
            for file in self._git(repository, *search, allowed=(0, 1)).split("\0")
            if file
        ]

    def _outside_repositories(self) -> list[str]:
        places = {self._place(repository) for repository in self._branches.repositories}
        if self.folder in places:
            return []
        return sorted(path.name for path in self.folder.iterdir() if path not in places and path.name[0] != ".")

    def _lay_out(self, repository: Repository, commit: str) -> None:
        self._git(repository, "checkout", "--quiet", "--force", "--detach", "--no-recurse-submodules", commit)
        self._git(repository, "clean", "-ffdq")  # Ignored files, such as installed packages, stay.

    def _create(self, repository: Repository) -> None:
        place = self._place(repository)
        if place.exists():  # Its repository was replaced, and it may hold the only copy of some work.
            place.rename(self.folder.with_name(f"{self._owner}-set-aside-{os.urandom(4).hex()}"))
        task_id, bases = self._held()
        if bases.pop(repository.path.name, None):  # What it holds in the other repositories is still to be saved.
            self._hold(task_id, bases)
        with self._branches.lock:
            repository.run("worktree", "add", "--quiet", "--force", "--detach", str(place), BRANCH)
        self._find_git_folder(repository)

    def _find_git_folder(self, repository: Repository) -> bool:
        """Asked of the repository: a bee could point its own `.git` file at settings that start programs."""
        common = Path(repository.run("rev-parse", "--path-format=absolute", "--git-common-dir"))
        for link in common.glob("worktrees/*/gitdir"):
            if (link.parent / os.fsdecode(link.read_bytes().strip())).parent.resolve() == self._place(repository):
                self._git_folders[repository] = link.parent
        return repository in self._git_folders

    def _place(self, repository: Repository) -> Path:
        return self.folder / self._branches.named(repository)

    def _git(self, repository: Repository, *arguments: str, allowed: tuple[int, ...] = (0,)) -> str:
        if repository not in self._git_folders and not self._find_git_folder(repository):
            raise HiveError(f"{self._place(repository)} is no longer a worktree. Start the swarm again.")
        location = (f"--git-dir={self._git_folders[repository]}", "--work-tree=.")
        return git(self._place(repository), *location, *arguments, author=self._owner, allowed=allowed)[1]
