"""`%hive_swarm`. A goal is literal, and comes after the options."""

from __future__ import annotations

import re
from typing import Any

from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand

from hive_nb.errors import HiveError
from hive_nb.hive import current

_WORD = re.compile(r"""\s*(--[\w-]+=)?(?:(["'])(.*?)\2(?=\s|$)|(\S+))""")


@magics_class
class SwarmMagics(Magics):
    shell: Any

    @no_var_expand
    @line_cell_magic
    def hive_swarm(self, line: str, cell: str | None = None) -> None:
        """Have a Queen and her bees work towards a goal in a git repository, on a branch of their own.

        %%hive_swarm --budget 5 --bees 3
        Split report.py into loading, metrics and plots, with tests.

        With no goal it goes on from the board. --background frees the kernel meanwhile.
        %hive_swarm --help lists the other options, and the commands such as status.
        """
        from hive_nb.notebook.cell_run import run_in_cell
        from hive_nb.swarm import commands, flags

        hive, (words, goal) = current(), _split(line)
        request = flags.parse([word for word in words if word != "--background"], f"{goal}\n{cell or ''}")
        if launch := commands.carry_out(hive, request):
            with launch.swarm() as swarm:
                prompt, options = swarm.request(launch.goal, follow_up=False, **launch.options)
                run_in_cell(
                    self.shell, hive, prompt, quiet=request.quiet, background="--background" in words, **options
                )


def _split(line: str) -> tuple[list[str], str]:
    """The command with its options, and the goal as it was written."""
    from hive_nb.swarm.flags import COMMANDS, OPTIONS

    words: list[str] = []
    is_value_due = is_command = False
    while found := _WORD.match(line):
        word, rest = (found[1] or "") + (found[3] if found[2] else found[4]), line[found.end() :]
        if word == "--":
            return words, rest.strip()
        is_command = is_command or (word in COMMANDS and not is_value_due)
        if not (is_value_due or is_command or word.startswith("-") or not rest.strip()):
            break
        words.append(word)
        line, is_value_due = rest, not is_value_due and word in OPTIONS and bool(OPTIONS[word][0])
    # Read as prose, a cap would be dropped without a word. Editors turn two hyphens into a dash.
    for name in re.findall(r"(?:^|\s)(?:--|[–—]-?)([a-z-]+)", line):
        if f"--{name}" in (*OPTIONS, "--background"):
            raise HiveError(f"Put --{name} before the goal. If it is part of the goal, end the options with `--`.")
    return words, line.strip()
