import sys
from pathlib import Path

import pytest

from hive_nb.coding_clis.launch import CliLaunch
from hive_nb.coding_clis.roles import cli_role

AGENT = (sys.executable, str(Path(__file__).with_name("small_acp_agent.py")))
OPENING = "serve(); serve(sessionId='s'); prompt = hear()\n"
UPDATE = "def update(kind, **f): say(method='session/update', params={'update': {'sessionUpdate': kind, **f}})\n"


def test_auto_lets_only_ordinary_edits_and_our_tools_through(hive, project):
    (project / "link").symlink_to(project.parent)
    role = cli_role("bee", CliLaunch("cursor", project, AGENT, mcp_servers={"hive": ["unused"]}))
    asked = []
    wishes = "edit a.py", "other hive: submit", "edit link/b.py", "edit .env", "execute hive: rm", "execute ls"

    result = hive.dispatch("\n".join(wishes), role=role, on_approve=lambda a: asked.append(a) or a.detail == "ls")

    assert result.text == "agent ['hive'] ['a.py', 'hive: submit', 'ls']"
    assert [a.action.removeprefix("let Cursor ") for a in asked] == [
        f"change {project.parent / 'b.py'}",
        "change .env",
        "run a command",
        "run a command",
    ]
    assert result.cost.total is None
    assert hive.sql("select cost is null as unknown from calls").unknown.tolist() == [True]


def test_a_read_only_run_gets_the_read_only_mode_and_no_permission(hive, project):
    result = hive.dispatch("edit a.py", role=cli_role("bee", CliLaunch("cursor", project, AGENT)), approve="never")

    assert result.text == "ask [] []"


@pytest.mark.parametrize(
    ("source", "options", "error"),
    [
        (OPENING, {"approve": "never"}, "has no read-only mode"),
        ("serve(); serve(sessionId='s', modes={'currentModeId': 'agent-full-access'}); hear()", {}, "no bypass mode"),
        ("serve(); say(id=hear()['id'], error={'code': -32000, 'message': 'x'}); hear()", {}, "cursor-agent login"),
        (OPENING + "say(id=prompt['id'], result={'stopReason': 'refusal'})", {}, "stopped early (refusal)"),
        ("", {"budget": 1}, "Nobody could be asked for approval to start Cursor, which the budget"),
        (
            f"{OPENING}{UPDATE}update('usage_update', cost={{'amount': 1.5, 'currency': 'USD'}}); hear()",
            {},
            "having spent $1.50 of $2.00",
        ),
    ],
)
def test_what_ends_it(stand_in, hive, source, options, error):
    stand_in(source, "cursor-agent")

    assert error in hive.dispatch("Go.", role="cursor", **{"approve": "auto"} | options).error


def test_a_repositorys_hooks_need_a_yes_even_under_auto(stand_in, hive, project):
    stand_in("open('started', 'w')", "cursor-agent")
    (project / ".cursor").mkdir()
    (project / ".cursor" / "hooks.json").write_text("{}")

    assert "this project's own settings" in hive.dispatch("Go.", role="cursor", approve="auto").error
    assert not (project / "started").exists()
