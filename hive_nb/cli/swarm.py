"""`hive-nb swarm`."""

from __future__ import annotations

from functools import partial

from hive_nb.cli.running import show_run
from hive_nb.hive import Hive


def swarm(hive: Hive, words: list[str]) -> int:
    """Have a Queen and her bees work towards a goal, or set up and check a project for them."""
    from hive_nb.swarm import commands, flags

    request = flags.parse(words)
    if launch := commands.carry_out(hive, request):
        with launch.swarm() as team:
            return show_run(partial(team.run, launch.goal, **launch.options), request.json, request.quiet)
    return 0
