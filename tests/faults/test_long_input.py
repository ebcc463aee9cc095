"""Input on which a parser that takes quadratic time would outlast the test's timeout many times over."""

import json
from pathlib import Path

import pytest

from hive_nb.errors import HiveError
from hive_nb.mcp_bridge.entries import read_entries
from hive_nb.notebook.commands import read_command
from hive_nb.notebook.parsing import keep_prompts_literal, parse
from hive_nb.runner.instructions import front_matter

GAP = " " * 1_000_000


def test_a_long_gap_on_a_magic_line():
    assert parse(f"--system a{GAP}b", "why") == ({"system": f"a{GAP}b"}, "why")
    assert f"'a{GAP}b'" in keep_prompts_literal([f"%%hive a{GAP}b\n"])[0]


def test_quotes_that_never_close():
    with pytest.raises(HiveError, match="over 10,000 characters"):
        read_command("hive_session", '"a ' * 300_000, {})


def test_variables_that_never_close():
    command = "${a:-" * 400_000
    entries, _ = read_entries({Path("mine"): json.dumps({"mcpServers": {"a": {"command": command}}}).encode()}, {})
    assert entries["a"].command == (command,)


def test_a_very_wide_table_of_memories(hive, project):
    (project / "wide.csv").write_text(f"text,{','.join(f'c{n}' for n in range(300_000))}\nthe pipes are blue\n")
    assert hive.memory.import_("wide.csv").added == 1


def test_front_matter_that_nests_without_end():
    with pytest.raises(HiveError, match="nests over 20 levels"):
        front_matter(f"---\ntags: {'[' * 19_000}\n---\nDo it.")
