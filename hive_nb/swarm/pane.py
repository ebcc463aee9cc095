"""One of Hive's own agents, alone in a pane. Its settings and keys are in its environment."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from hive_nb.errors import HiveError
from hive_nb.hive import Hive
from hive_nb.swarm.plan import AgentPlan, Plan
from hive_nb.swarm.swarm import Swarm
from hive_nb.text import printable
from hive_nb.views.terminal import TerminalView


def main(job_as_json: str, epic: str, goal: str) -> str | None:
    """Returns why it failed."""
    job = json.loads(job_as_json)
    team = tuple(AgentPlan(**agent | {"command": tuple(agent["command"])}) for agent in job["team"])
    plan = Plan(Path(job["root"]), job["session"], team, job["approval"])
    try:
        with Hive() as hive:
            result = Swarm(hive, plan).run(goal, epic=epic or None, only=job["only"], on_event=TerminalView(sys.stdout))
        failure = result.error
    except HiveError as error:
        failure = str(error)
    except KeyboardInterrupt:
        failure = "Stopped."
    return printable(f"hive-nb: {failure}") if failure else None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
