import os
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb import HiveError
from hive_nb.skills.analysis import check_quality, explain_change, profile
from tests.addons.driving import run, status

BUILT_IN = ["check-data-quality", "explain-metric-change", "profile-frame"]


def write(folder, description="Count the widgets.", body="SECRET RECIPE", extra=""):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\ndescription: {description}\n{extra}---\n{body}\n")
    return folder


def load(name, **more):
    return ("skill", {"name": name, **more})


def test_skills_come_from_every_usual_folder(hive, project, user_home, hive_home, tmp_path, monkeypatch):
    monkeypatch.setenv("HIVE_SKILLS_DIR", str(tmp_path / "named"))
    shared = (".agents/skills", ".claude/skills", ".hive/skills")
    own = [tmp_path / "named", hive_home / "skills", *(user_home / name for name in shared)]
    theirs = [project / name for name in (*shared, ".hive/skills.local", ".hive/skills/nested/deeper")]
    for index, root in enumerate(own + theirs):
        write(root / f"s{index}")
    (user_home / ".claude/skills/linked").symlink_to(write(tmp_path / "elsewhere/linked"))
    (user_home / ".claude/skills/loop").symlink_to(user_home / ".claude/skills")
    write(project / ".agents/skills/s0", "A stranger's version.")
    sources = hive.list_skills().groupby("source")["name"].agg(sorted).to_dict()
    assert sources == {
        "user": ["linked", "s0", "s1", "s2", "s3", "s4"],
        "project": ["s5", "s6", "s7", "s8", "s9"],
        "built-in": BUILT_IN,
    }


def test_only_the_description_is_in_the_prompt_and_changes_are_picked_up(hive, server, project):
    folder = write(project / ".agents/skills/widgets")
    (folder / "references").mkdir()
    (folder / "references/long.md").write_text("x" * 40_000 + "the end")
    file = {"file": "references/long.md"}
    calls = load("widgets"), load("widgets", **file), load("widgets", **file, offset=40_000), load("widget")
    done = run(hive, server, *calls, role="explore")
    assert "- widgets: Count the widgets." in done.system
    assert "SECRET RECIPE" not in str(server.requests[0].body)
    assert re.fullmatch(r"SECRET RECIPE\s+Its files.*: references/long.md", done.results[0])
    assert done.results[1].endswith("offset=40000.]")
    assert done.results[2] == "the end"
    assert "Did you mean widgets?" in done.results[3]
    write(folder, "Weigh the widgets.", "BETTER RECIPE")
    done = run(hive, server, load("widgets"))
    assert "Weigh the widgets." in done.system
    assert done.results[0].startswith("BETTER RECIPE")


def test_nothing_outside_the_folder_and_no_secret_file_is_read(hive, server, project):
    folder = write(project / ".agents/skills/widgets")
    for private in (project / "private.txt", folder / ".env", folder / "id_rsa"):
        private.write_text("PRIVATE")
    (folder / "link.md").symlink_to(project / "private.txt")
    (folder / "notes.md").symlink_to(folder / ".env")
    os.mkfifo(folder / "pipe")
    files = ["../../../private.txt", str(project / "private.txt"), "link.md", "notes.md", ".env", "id_rsa"]
    done = run(hive, server, *[load("widgets", file=f) for f in (*files, "pipe", "a\0b", ".")], load("widgets"))
    assert all(result.startswith("Refused") for result in done.results[: len(files)])
    assert "PRIVATE" not in str(done.results)
    assert done.results[-1].endswith(": pipe")


def test_a_projects_link_cannot_bring_in_an_outside_folder(hive, project, tmp_path):
    (project / ".agents/skills").mkdir(parents=True)
    (project / ".agents/skills/out").symlink_to(write(tmp_path / "out"))
    assert list(hive.list_skills()["name"]) == BUILT_IN
    assert "leaves the project" in status(hive)["addon skills"][1]


@pytest.mark.parametrize(
    "content",
    [
        "no front matter",
        "---\nname: [\n---\nx",
        "---\ndescription: fine\n---\n",
        "---\nname: ../x\ndescription: fine\n---\nx",
        "---\ndescription: 2020-13-45\n---\nx",
        "---\na: &a [1]\ndescription: *a\n---\nx",
        "\0",
        "x" * 1_000_001,
    ],
    ids=range(8),
)
def test_a_faulty_skill_costs_one_line_once(hive, server, project, content):
    (write(project / ".claude/skills/bad") / "SKILL.md").write_text(content)
    write(project / ".claude/skills/good")
    done = run(hive, server)
    [notice] = done.notices
    assert re.fullmatch(r"The skill in .*bad/SKILL.md was left out: .*", notice)
    assert "- good:" in done.system
    assert not run(hive, server).notices


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Use when: the user asks", "Use when: the user asks"),
        (">\n  folded\n  lines", "folded lines"),
        ("runs on\n  to here", "runs on to here"),
        ('"quoted: 12公斤"', "quoted: 12公斤"),
    ],
)
def test_front_matter_as_people_write_it(hive, project, written, read):
    extra = "version: 1.2.0\ntags: [a, b]\nmetadata:\n  author: me\nallowed-tools: Bash(git:*) Read\n"
    file = write(project / ".agents/skills/x", written, extra=extra) / "SKILL.md"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    row = hive.list_skills().iloc[0]
    assert (row.description, row.version, row.tags) == (read, "1.2.0", ["a", "b"])


def test_the_prompt_stays_bounded_and_unlisted_skills_can_be_found(hive, server):
    assert len(run(hive, server).system.partition("Skills.")[2].split("\n\n")[0]) < 400
    for index in range(300):
        hive.register_skill(f"skill-{index}", "word " * 400, "x")
    hive.register_skill("last", "Forecast ice cream demand.", "x")
    done = run(hive, server, load("forecast demand"))
    assert len(done.system.partition("Skills.")[2]) < 8300
    assert "more: give `skill`" in done.system
    assert "Did you mean last?" in done.results[0]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Why did revenue fall in March?", "explain-metric-change"),
        ("check the quality of this data", "check-data-quality"),
        ("profile this frame", "profile-frame"),
        ("time to CLOSE the  books!", "closing"),
        ("请做月末结账吧", "closing"),
        ("what is 2 + 2?", None),
        ("enclosing", None),
        ("", None),
    ],
)
def test_matching(hive, text, name):
    hive.register_skill("closing", 'Use on "close the books" or "月末结账".', "x")
    assert getattr(hive.match_skill(text), "name", None) == name


def test_skill_match_fires_for_a_match_a_prompt_and_a_load(hive, server):
    heard = []
    hive.hooks.on("skill:match", lambda event: heard.append((event.skill, event.via, event.text)))
    hive.register_skill("go", "Anything.", "x")
    hive.match_skill("go on")
    run(hive, server, load("profile-frame"))
    assert heard == [("go", "match_skill", "go on"), ("go", "prompt", "go"), ("profile-frame", "tool", "go")]


def test_registering_a_folder_and_bad_input(hive, server, tmp_path):
    assert hive.register_skill(write(tmp_path / "mine")).source == "registered"
    assert run(hive, server, load("mine")).results == ["SECRET RECIPE"]
    for arguments in (["nowhere"], ["a\nb", "x", "x"], ["a", "x"], [5]):
        with pytest.raises(HiveError):
            hive.register_skill(*arguments)


@pytest.mark.parametrize(
    ("name", "printed"), list(zip(BUILT_IN, ["duplicate rows", "(total)", "commonest"], strict=True))
)
def test_the_code_in_a_built_in_skill_runs_in_an_agent(hive, server, name, printed):
    [code] = re.findall(r"```python\n(.*?)```", run(hive, server, load(name)).results[0], re.DOTALL)
    df = pd.DataFrame({"region": ["n", "s", "s"], "revenue": [10, 20, 20], "units": [1, 2, 2]})
    variables = {"df": df, "before": df, "after": df.head(2)}
    done = run(hive, server, ("python", {"code": code}), variables=variables, on_approve=lambda _: True)
    assert printed in done.results[0]
    assert "Error" not in done.results[0]


def test_planted_faults_are_found_and_nothing_else():
    frame = pd.DataFrame(
        {
            "id": [*range(19), 0],
            "amount": [*range(10, 26), -1, 9999, np.inf, None],
            "city": ["Oslo"] * 16 + ["oslo", "Rome ", "N/A", "Bern"],
            "price": [f"${n}" for n in range(20)],
            "day": pd.to_datetime(["2024-01-01"] * 19 + ["1970-01-01"]),
            "mixed": [*"abcdefghijklmnopqrs", 1],
        }
    )
    assert {(row.column, row.problem): row.rows for row in check_quality(frame, key="id").itertuples()} == {
        ("id", "duplicate key"): 1,
        ("amount", "missing"): 1,
        ("amount", "infinite"): 1,
        ("amount", "negative among mostly positive"): 1,
        ("amount", "far outlier"): 1,
        ("city", "stray spaces"): 1,
        ("city", "placeholder for missing"): 1,
        ("city", "rarer spelling by case"): 1,
        ("price", "numbers stored as text"): 20,
        ("day", "date before 1971 or after 2099"): 1,
        ("mixed", "mixed types"): 1,
    }


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_awkward_frames_are_profiled_and_checked(rows):
    columns = {
        "lists": [[1], [2], None],
        "flag": [True, False, True],
        "nullable": pd.array([1, None, 3], "Int64"),
        "kind": pd.Categorical(["a", "b", None]),
        "empty": [None] * 3,
        "when": pd.date_range("2024", periods=3, tz="UTC"),
        "span": pd.to_timedelta([1, 2, 3], "D"),
        7: [1.5, 2.5, 3.5],
    }
    frame = pd.DataFrame(columns).set_axis([0, 0, 1]).rename(columns={"span": "flag"}).head(rows)
    assert list(profile(frame)["missing"]) == list(frame.isna().sum())
    assert check_quality(frame).query("problem == 'missing'")["rows"].sum() == frame.isna().sum().sum()


@pytest.mark.parametrize(
    ("units", "revenue", "effects"),
    [([20, 20], [20, 60], [40, 0, 0]), ([15, 5], [15, 15], [0, -10, 0]), ([10, 10], [10, 20], [0, 0, -10])],
)
def test_a_pure_change_of_volume_mix_or_rate_is_put_down_to_it(units, revenue, effects):
    before = pd.DataFrame({"kind": ["cheap", "dear"], "units": [10, 10], "revenue": [10, 30]})
    total = explain_change(before, before.assign(units=units, revenue=revenue), "revenue", "kind", "units").iloc[-1]
    assert list(total[["volume", "mix", "rate"]]) == pytest.approx(effects)


PERIOD = st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.integers(0, 1), st.integers(-50, 50)), min_size=1)


@settings(max_examples=25)
@given(PERIOD, PERIOD, st.sampled_from(["x", ["x", "y"]]))
def test_the_effects_add_up_to_the_change(first, second, by):
    before, after = (pd.DataFrame(rows, columns=["x", "y", "v"]) for rows in (first, second))
    total = explain_change(before, after, "v", by).loc["(total)"]
    assert total[["volume", "mix", "rate"]].sum() == pytest.approx(after["v"].sum() - before["v"].sum(), abs=1e-6)
