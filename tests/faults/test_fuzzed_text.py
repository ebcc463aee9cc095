"""Whatever is typed on a magic line gives a result or one clear line."""

import ast
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.interactiveshell import InteractiveShell

from hive_nb import current
from hive_nb.notebook import memory_magics, schedule_magics, session_magics
from hive_nb.notebook.parsing import keep_prompts_literal, parse
from hive_nb.schedule.timing import in_words, next_time
from hive_nb.views.flags import FLAGS
from tests.faults.mangling import examples, result_or_one_line, soup

NUMBERS = ("0", "1", "-1", "0.5", "$2", "nan", "inf", "1e999", "99999999999999999999")
TIMES = ("7d", "999999999w", "0s", "1h30m", "today", "2030-01-31", "0001-01-01", '"9999-12-31 23:59"', "Asia/Tokyo")
OPTIONS = (*(flag.name for flag in FLAGS), "--", "=", "—budget", "auto", "x", "custom:scripted", "explore", *NUMBERS)
WORDS = {
    "hive_memory": (
        memory_magics.USAGE.keys() - {"semantic"},
        "--limit --type --importance --tags --expires --supersedes --depth --encoding --global --all -- fact a.csv",
    ),
    "hive_schedule": (
        schedule_magics.USAGE.keys() - {"run"},
        "--cron --every --at --timezone --name --budget --approve --deliver --model --notebook --all '0 9 * * *' x",
    ),
    "hive_session": (session_magics.SESSION_USAGE, "--all --memories a.json a.md a.ipynb x #"),
    "hive_cost": (["--since", "--until", "--on", "--by"], "--since --until --here day run openai custom:scripted"),
    "hive_sql": (["SELECT", "FROM", "SUMMARIZE"], "runs calls * ? $1 ; ( ) FROM -- ::DATE ::INTERVAL 'infinity'"),
}


@pytest.fixture
def shell(server):
    server.otherwise = "ok"
    shell = InteractiveShell()
    current.cache_clear()
    with current():
        shell.run_line_magic("load_ext", "hive_nb")
        shell.run_line_magic("hive", "a first run")
        yield shell
    current.cache_clear()


@examples(30)
@given(line=soup(*(option for option in OPTIONS if option != "--fix")), body=st.none() | soup("why", "--budget"))
def test_the_hive_magic(shell, line, body):
    with result_or_one_line():
        shell.run_cell_magic("hive", line, body) if body else shell.run_line_magic("hive", line)


@pytest.mark.parametrize("magic", WORDS)
@examples(15)
@given(data=st.data())
def test_the_other_magics(shell, magic, data):
    commands, words = WORDS[magic]
    command, rest = data.draw(st.sampled_from(sorted(commands))), data.draw(soup(*words.split(), *NUMBERS, *TIMES))
    with result_or_one_line():
        shell.run_line_magic(magic, f"{command} {rest}".replace("\n", " "))


def test_half_a_character_in_a_query(shell):
    assert shell.run_line_magic("hive_sql", "SELECT '\ud83d' AS half").half[0] == "?"


@examples(100)
@given(soup(*OPTIONS), soup("why", "?", "%hive", "{x}", "$x", ">>>"))
def test_a_prompt_that_is_accepted_is_whole(options, body):
    body = f"Say {body}"
    with result_or_one_line():
        assert parse(options, body)[1].endswith(body) or options.strip() == "-h"
    (call,) = ast.parse("".join(keep_prompts_literal(["%%hive\n", *body.splitlines(keepends=True)]))).body
    assert call.value.args[2].value == body


@examples(100)
@given(
    st.sampled_from(["cron", "every", "at"]),
    soup(*TIMES, "T09:00", "+23:59", "Z")
    | st.lists(soup("*", "0", "31", "2", "/", "-", ",", "L", "W", "#", "MON"), min_size=5, max_size=5).map(
        lambda fields: " ".join("".join(field.split()[:3]) or "*" for field in fields)
    ),
    st.just("Pacific/Apia") | soup("Europe", "/", "..", "UTC", "tzdata.zi"),
)
def test_a_schedules_time_is_later_and_can_be_said(kind, rule, zone):
    now = datetime(2027, 3, 28, tzinfo=UTC)
    with result_or_one_line():
        due = next_time(kind, rule, zone, now)
        assert due is None or (due > now and in_words(kind, rule, zone))
