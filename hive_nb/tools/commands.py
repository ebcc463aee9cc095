"""One `bash` call: the approval, the confinement that goes with it, and the result."""

from __future__ import annotations

import json
import os
import pickle
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.to_thread import run_sync

from hive_nb.engine.approvals import Approval
from hive_nb.engine.events import TimedOut
from hive_nb.engine.tools import ToolError, ToolResult
from hive_nb.text import clip
from hive_nb.tools.installed import program_path
from hive_nb.tools.subtasks import own_program, own_program_environment
from hive_nb.tools.supervisor import Job, Outcome
from hive_nb.workspace import confinement, file_changes, orphans
from hive_nb.workspace.files import ProjectFiles, mask_key_blocks

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration
    from hive_nb.engine.agent import Agent
    from hive_nb.workspace.undo import RunChanges

MAX_COMMAND_BYTES = 100_000
OUTPUT_CHARACTERS = 30_000
_SECONDS_TO_END = 0.8


async def run_command(
    agent: Agent,
    configuration: Configuration,
    changes: RunChanges,
    command: str,
    timeout: float,
    dot_files: bool,
) -> ToolResult:
    if re.search(r"[\0\ud800-\udfff]", command) or not 0 < len(command.encode()) <= MAX_COMMAND_BYTES:
        raise ToolError(f"A command must have 1 to {MAX_COMMAND_BYTES:,} bytes of valid text.")
    if not (shell := shutil.which("bash")):
        raise ToolError("bash is not installed here. Use python.")
    files = ProjectFiles(configuration)
    if not confinement.available():
        risk = " with no confinement"
    elif dot_files:
        risk = " that may change dot-files and hive.toml"
    else:
        risk = " in your home folder" if files.is_users_home else ""
    await agent.run.approvals.require(Approval("bash", f"run a command{risk}", command, "bash", not risk))
    mounts = sys.platform == "linux" and await run_sync(confinement.protects_configuration)
    written = await run_sync(file_changes.as_the_run_left_them, changes)
    if "bash" not in changes.irreversible:
        changes.irreversible.append("bash")

    scratch = Path(tempfile.mkdtemp(prefix="hive-")).resolve()
    argv = confinement.confined_command(
        [shell, "-c", command],
        configuration=configuration,
        scratch=scratch,
        writable=mounts or bool(risk),
        configuration_writable=dot_files,
    )
    job = Job(argv, _environment(scratch), files, scratch, timeout, not risk, mounts, configuration.home)
    try:
        return _result(agent, await _supervised(job), timeout)
    finally:
        with anyio.CancelScope(shield=True):
            await run_sync(file_changes.adopt_edits, written)


def _environment(scratch: Path) -> dict[str, str]:
    # These tools keep their caches in dot-folders of the project, which a command may not write.
    caches = ("RUFF_CACHE_DIR", "MYPY_CACHE_DIR", "HYPOTHESIS_STORAGE_DIRECTORY", "COVERAGE_FILE")
    return {
        **confinement.clean_environment(scratch),
        **{name: str(scratch / name.lower()) for name in caches},
        "PYTEST_ADDOPTS": shlex.join(["-o", f"cache_dir={scratch / 'pytest'}"]),
        "PATH": program_path(),
    }


async def _supervised(job: Job) -> Outcome:
    with anyio.CancelScope(shield=True):
        supervisor = await anyio.open_process(
            [*own_program("hive_nb.tools.supervisor"), str(os.getpid())],
            stderr=None,
            cwd=job.scratch,
            env=own_program_environment(),
            start_new_session=True,  # It must outlive the kernel's process group to clear up.
        )
    assert supervisor.stdin
    assert supervisor.stdout
    try:
        with anyio.CancelScope(shield=True):
            await supervisor.stdin.send(pickle.dumps(job))
        report = b"".join([piece async for piece in supervisor.stdout])
    finally:
        with anyio.move_on_after(_SECONDS_TO_END, shield=True):
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
                # Closing the pipe is not enough: a fork of the kernel may hold it open too.
                await supervisor.stdin.send(b"stop")
            await supervisor.stdin.aclose()
            async for _ in supervisor.stdout:
                pass
            if await supervisor.wait():
                await run_sync(_clear_up, supervisor.pid, job.scratch)
    if not report:
        raise ToolError(f"The command's supervisor failed (exit code {supervisor.returncode}). Tell the user.")
    return Outcome(*json.loads(report))


def _clear_up(supervisor: int, scratch: Path) -> None:
    orphans.end_session(supervisor)
    shutil.rmtree(scratch, ignore_errors=True)


def _result(agent: Agent, outcome: Outcome, timeout: float) -> ToolResult:
    output = agent.run.redact(mask_key_blocks(outcome.output)).rstrip()
    lines = [clip(output, OUTPUT_CHARACTERS)] if output else []
    if outcome.size > OUTPUT_CHARACTERS:
        lines.append(f"[The whole output had {outcome.size:,} bytes.]")
    if outcome.exit_code is None:
        agent.run.emit(TimedOut(agent.id, "tool", timeout, is_stall=False))
        lines.append(f"[Stopped at the timeout of {timeout:g} s.]")
    elif outcome.exit_code:
        lines.append(f"[Exit code {outcome.exit_code}.]")
    if outcome.refused:
        names = ", ".join(outcome.refused[:10]) + (", ..." if outcome.refused[10:] else "")
        kept = f" What was taken out of the project is in {outcome.set_aside}." if outcome.set_aside else ""
        agent.notice(f"A command's changes to {names} were not kept.{kept}", "warning")
        lines.append(f"[Changes not kept: {names}.]")
    if outcome.refused or any(sign in output for sign in ("Read-only file system", "resource busy")):
        lines.append("[Commands change only the project: never its notebooks, and dot-files only with dot_files.]")
    return ToolResult("\n".join(lines), is_error=outcome.exit_code != 0 or bool(outcome.refused))
