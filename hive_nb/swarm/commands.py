"""What `hive-nb swarm` and `%hive_swarm` do with a request: everything but the run, which each shows in its own way.

launch = carry_out(hive, flags.parse(words))
if launch:
    with launch.swarm() as swarm:
        swarm.run(launch.goal, **launch.options)
"""

from __future__ import annotations

import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hive_nb import __version__
from hive_nb.board import reports
from hive_nb.board.board import Board
from hive_nb.errors import HiveError
from hive_nb.runner import keyboard
from hive_nb.swarm import checks, scaffolding, session_reports, terminal
from hive_nb.swarm.flags import HELP, Request
from hive_nb.swarm.repositories import swarm_root
from hive_nb.text import counted, printable

if TYPE_CHECKING:
    from hive_nb.hive import Hive
    from hive_nb.swarm.launching import Launch


def carry_out(hive: Hive, request: Request) -> Launch | None:
    """Prints the outcome, or raises it. Returns the launch, checked, if what remains is to run it in this process."""
    if request.command in ("help", "version"):
        print(HELP if request.command == "help" else f"hive-nb {__version__}")
        return None
    configuration = hive.configuration(request.folder)
    is_named = configuration.settings.project and request.folder == Path()
    root = swarm_root(configuration.project if is_named else configuration.cwd)
    command = _Command(hive, root, Board(configuration.db, str(configuration.project)), request)
    launch: Launch | None = getattr(command, request.command.replace("-", "_"))()
    return launch


class _Command:
    def __init__(self, hive: Hive, root: Path, board: Board, request: Request) -> None:
        self._hive, self._root, self._board, self._request = hive, root, board, request

    def init(self) -> None:
        changes = scaffolding.scaffold(
            self._root, upgrade=self._request.command == "upgrade", dry_run=self._request.dry_run
        )
        lines = [f"{action:7}{path}{f'  ({note})' if note else ''}" for action, path, note in changes]
        lines = lines or [f"{self._root} has everything already."]
        lines += ["This was a dry run: nothing was written."] * self._request.dry_run
        self._print([change._asdict() for change in changes], *lines)
        self._advise(checks.beads_advice(self._root))
        if refused := [change for change in changes if change.action == "refuse"]:
            raise HiveError(f"{counted(len(refused), 'file')} could not be written. {refused[0].note}")

    upgrade = init

    def status(self) -> None:
        if self._request.json:
            self._print(checks.status(self._root, self._board))
        else:
            self._print(None, checks.status_in_words(self._root, self._board))
        self._advise_if_empty()

    def validate(self) -> None:
        findings = checks.validate(self._root, self._board, self._planned)
        errors = [finding.text for finding in findings if finding.level == "error"]
        value = {"valid": not errors, "findings": [finding._asdict() for finding in findings]}
        self._print(value, *(f"{level:9}{text}" for level, text in findings))
        if errors:
            raise HiveError(f"Validation found {counted(len(errors), 'error')}. {errors[0]}")

    def board(self) -> None:
        overview = reports.overview(self._board, self._request.epic or None)
        self._print({"overview": overview}, overview)

    def health(self) -> None:
        findings = reports.health(self._board)
        self._print(findings, *(findings or ["Nothing on the board needs attention."]))

    def session_report(self) -> None:
        make = session_reports.compose if self._request.dry_run else session_reports.append
        report = make(self._root, self._board, self._hive.redactor()(self._request.text))
        counts = f"{counted(len(report['changes']), 'change')}, {counted(len(report['blockers']), 'blocker')}"
        verb = "Would add" if self._request.dry_run else "Added"
        self._print(report, f"{verb} to {session_reports.FILE} ({counts}): {report['summary']}")

    def launch(self) -> Launch | None:
        request, launch = self._request, self._planned()
        description = launch.describe()
        if request.dry_run:
            self._print(description, *_in_words(description), "This was a dry run: nothing was started.")
            return None
        launch.check()
        self._advise_if_empty()
        if not request.yes and _in_a_terminal():
            print(printable("\n".join(_in_words(description))))
            if not _agrees():
                raise HiveError("Nothing was started.")
        is_talking = _in_a_terminal() and not request.json
        if request.tmux:
            self._open_panes(launch, attach=is_talking)
            return None
        if request.queen_only:
            is_interactive = is_talking and launch.plan.agents[0].cli != "hive"
            launch.lead_bees_elsewhere(self._board, even_if_absent=is_interactive)
            if is_interactive:
                terminal.run_here(*launch.panes())
                return None
        return launch

    def _planned(self) -> Launch:
        from hive_nb.swarm.launching import Launch  # It imports the engine, which takes longer than any report.

        return Launch(self._hive, self._root, self._request)

    def _open_panes(self, launch: Launch, *, attach: bool) -> None:
        layout = terminal.Layout(launch.plan.session, launch.panes(), self._request.tmux_socket)
        command = terminal.show(self._hive, layout)
        agents = [{"name": pane.name, "folder": str(pane.folder)} for pane in layout.panes]
        self._print(
            {"session": layout.session, "agents": agents, "attach": command},
            f"Started {counted(len(agents), 'agent')}." + f" To watch them: {shlex.join(command)}" * bool(command),
        )
        if command and attach:
            subprocess.run(command)

    def _print(self, as_json: Any, *lines: str) -> None:
        print(json.dumps(as_json) if self._request.json else printable("\n".join(lines)), flush=True)

    def _advise_if_empty(self) -> None:
        if (advice := checks.beads_advice(self._root)) and not self._board.tasks(limit=1):
            self._advise(advice)

    def _advise(self, advice: str) -> None:
        if advice:
            print(printable(advice), file=sys.stderr if self._request.json else sys.stdout)


def _in_a_terminal() -> bool:
    return keyboard.someone_is_there() and sys.stdout.isatty()


def _agrees() -> bool:
    try:
        return input("Launch? [Y/n] ").strip().lower() in ("", "y", "yes")
    except EOFError:
        return False


def _in_words(description: dict[str, Any]) -> list[str]:
    agents = description["agents"]
    lines = [f"{description['session']}, in {description['root']}"]
    if len(description["repositories"]) > 1:
        lines.append(f"Workspace: {', '.join(Path(path).name for path in description['repositories'])}")
    for agent in agents:
        program = agent["command"][0] if agent["cli"] != "hive" else "hive"
        custom = f", run as {program}" if program != agent["cli"] else ""
        lines.append(f"  {agent['name']:7}{agent['cli']:8}{agent['model'] or 'its default model'}{custom}")
    lines.append(f"Approval: {description['approval_mode']}. Budget: ${description['budget']:,.2f}.")
    if description["tmux"] and any(agent["cli"] != "hive" for agent in agents):
        lines.append("A coding CLI in a pane spends outside that budget.")
    for title, key in (("Proxy", "base_url"), ("AWS profile", "aws_profile"), ("AWS region", "aws_region")):
        lines += [f"{title}: {description[key]}"] if description[key] else []
    return lines + [f"It would not start: {obstacle}" for obstacle in description["obstacles"]]
