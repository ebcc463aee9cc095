import subprocess
import sys
import time

import pytest

from hive_nb import Hive
from hive_nb.coding_clis.launch import CliLaunch
from hive_nb.coding_clis.roles import cli_role
from tests.support.clis import processes_in
from tests.support.scripted import wait_until

# A child that leaves its session and its parent, beside a CLI that ignores SIGTERM.
STUBBORN = """\
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.run("sleep 60 &", shell=True, start_new_session=True)
task()
"""
CALL = "say(type='assistant', message={'content': [{'type': 'tool_use', 'id': '1', 'name': '%s', 'input': {}}]})\n"
ASK = """\
say(type="control_request", request_id="1", request={"subtype": "can_use_tool", "tool_name": "WebFetch", "input": {}})
"""


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("print('Welcome!\\x1b[2J')", "printed something that is not part of its protocol: 'Welcome!"),
        ("print('[' * 100_000)", "not part of its protocol"),
        ("while True: sys.stdout.write('x' * 2**20)", "printed a line of over 32 MB"),
        ("sys.exit('bad key ' + os.environ['ANTHROPIC_API_KEY'])", "(exit code 1): bad key [secret]."),
        ("task(); say(type='assistant', message=3); hear()", "sent a message that Hive does not understand"),
        ("task('bypassPermissions')", "Hive has no bypass mode"),
        (STUBBORN + CALL % "Bash" + "os.kill(os.getpid(), 9)", "Claude Code was killed (signal 9)"),
        (STUBBORN + ASK + "sys.exit(3)", "exit code 3"),
    ],
)
def test_a_cli_that_misbehaves_gives_one_line_and_leaves_nothing(stand_in, hive, project, source, error):
    stand_in(source)
    launch = CliLaunch("claude", project, environment={"ANTHROPIC_API_KEY": "correct-horse"})

    job = hive.start("Go.", role=cli_role("bee", launch))

    assert job.finished.wait(30)
    assert error in job.result.error
    assert job.result.error.isprintable()
    assert not processes_in(project)


def test_a_missing_cli_says_how_to_install_it_and_is_no_role(stand_in, hive, project):
    assert "npm install -g @openai/codex" in hive.dispatch("Go.", role=cli_role("b", CliLaunch("codex", project))).error
    assert "There is no role 'codex'" in hive.dispatch("Go.", role="codex").error


def test_silence_is_a_stall_but_not_while_a_person_or_our_own_tool_is_waited_for(stand_in, project):
    waits = f"{ASK}hear()\n{CALL % 'mcp__hive__wait'}time.sleep(1.3)\n"
    result = "say(type='user', message={'content': [{'type': 'tool_result', 'tool_use_id': '1', 'content': 'ok'}]})\n"
    stand_in(f"{STUBBORN}{waits}{result}time.sleep(60)")
    role = cli_role("bee", CliLaunch("claude", project, mcp_servers={"hive": ["unused"]}))

    with Hive(stall_timeout=1) as hive:
        outcome = hive.dispatch("Go.", role=role, on_approve=lambda _: time.sleep(1.3) or True)

    assert outcome.error.startswith("Stalled")
    assert outcome.steps[0].results[0].text == "ok"
    assert not processes_in(project)


def test_it_does_not_outlive_a_kernel_that_is_killed(stand_in, project):
    stand_in(STUBBORN + "open('ready', 'w'); time.sleep(60)")
    code = "from hive_nb import Hive; Hive().dispatch('Go.', role='claude', approve='auto')"
    with subprocess.Popen([sys.executable, "-c", code]) as kernel:
        try:
            wait_until((project / "ready").exists)
        finally:
            kernel.kill()

    wait_until(lambda: not processes_in(project), 10)


def test_a_key_split_over_deltas_is_never_shown(stand_in, hive, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "correct-horse")
    stand_in("""\
task()
for letter in "It is correct-horse, yes":
    say(type="stream_event", event={"delta": {"type": "text_delta", "text": letter}})
finish("")""")

    deltas = [e.text for e in hive.stream("Go.", role="claude", approve="auto") if type(e).__name__ == "TextDelta"]

    assert deltas == ["It ", "is ", "[secret], ", "yes"]
