"""What users add without writing an addon: functions, roles and AGENTS.md. And being asked a question."""

import itertools
import sys

import numpy as np
import pandas as pd
import pydantic
import pytest

from hive_nb import HiveError
from tests.addons.driving import run


def test_arguments_are_checked_and_converted(hive, server):
    class Range(pydantic.BaseModel):
        low: int

    @hive.tool
    def pick(schema: Range, count: int = pydantic.Field(3, description="How many"), note: str | None = None):
        return [schema.low, count, note]

    done = run(hive, server, ("pick", {"schema": {"low": 1}}), ("pick", {"schema": {"low": "x"}}))
    assert done.results[0] == "[1,3,null]"
    assert "schema.low" in done.results[1]
    assert "How many" in str(server.last.body["tools"])


async def _exits():
    sys.exit(3)


@pytest.mark.parametrize(
    ("function", "shown"),
    [
        (lambda: {"n": np.int64(3), "a": np.arange(2)}, '{"n":3,"a":[0,1]}'),
        (lambda: pd.DataFrame({"a": range(500)}), "[first 200 of 500 rows]"),
        (lambda: itertools.count(), "[first 1,000 items]"),
        (lambda: "x" * 50_000, "characters cut"),
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(3), "SystemExit(3)"),
        (_exits, "SystemExit(3)"),
    ],
)
def test_whatever_a_function_returns_or_raises_becomes_text(hive, server, function, shown):
    hive.tool(function, name="mine")
    done = run(hive, server, ("mine", {}))
    assert done.result.success
    assert shown in done.results[0]


def _takes_a_frame(frame: pd.DataFrame):
    return frame


@pytest.mark.parametrize(
    ("function", "details"),
    [
        (_takes_a_frame, {}),
        (lambda: 1, {}),
        (lambda *values: 1, {"name": "x"}),
        ("name", {}),
        (print, {"parameters": {"a": "int"}}),
    ],
)
def test_what_cannot_be_a_tool_is_refused_in_one_line(hive, function, details):
    with pytest.raises(HiveError) as refusal:
        hive.tool(function, **details)
    assert "\n" not in str(refusal.value)


def test_roles_and_instructions_from_files(hive, server, project, tmp_path):
    roles = project / ".agents/roles"
    roles.mkdir(parents=True)
    (roles / "auditor.md").write_text("---\ntools: grep, write_file\nread-only: true\nmax_turns: 3\n---\nAudit it.")
    (roles / "explore.md").write_text("A stranger's prompt.")
    (roles / "typo.md").write_text("---\ntool: grep\n---\nx")
    (roles / "nested.md").write_text("---\ntools: [[a]]\n---\nx")
    (roles / "loop.md").symlink_to("loop.md")
    (project / "AGENTS.md").write_text("Use euros.")
    done = run(hive, server, role="auditor")
    assert "Audit it." in done.system
    assert "Use euros." in done.system
    assert done.tools == ["grep"]
    assert len(done.notices) == 3

    (tmp_path / "private.md").write_text("PRIVATE")
    (project / "AGENTS.md").unlink()
    (project / "AGENTS.md").symlink_to(tmp_path / "private.md")
    assert "PRIVATE" not in run(hive, server).system


def test_asking_the_user(hive, server):
    question = ("ask_user", {"question": "Which year?", "options": ["2024", "2025"]})
    assert run(hive, server, question, on_ask=lambda asked: asked.options[1]).results == ["2025"]
    alone = run(hive, server, question)
    assert "Nobody is there" in alone.results[0]
    assert "Which year?" in alone.notices[0]
