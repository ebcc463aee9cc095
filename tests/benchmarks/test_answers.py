"""The answers benchmark, on questions made up here and a scripted model."""

import json

import pytest

from benchmarks.answers.__main__ import main
from benchmarks.answers.dabench import is_right
from benchmarks.answers.report import sign_test
from tests.support.scripted import Raw, python


@pytest.fixture
def folder(project):
    (project / "tables").mkdir()
    (project / "tables" / "pets.csv").write_text("weight\n4\n20\n")
    asked = {"id": 1, "level": "easy", "question": "Heaviest?", "constraints": "None.", "format": "@most[n]"}
    (project / "questions.jsonl").write_text(json.dumps(asked | {"file_name": "pets.csv", "answers": [["most", "20"]]}))
    return project


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        ("@mean[1.50], so @kind[not normal].", True),
        ("@mean[value] @kind[not normal] @mean[1.5] @more[3]", True),
        ("@mean[1.501] @kind[not normal]", False),
        ("@mean[1.5] @kind[Not normal]", False),
        ("@mean[1.5]", False),
        ("1.5, not normal", False),
    ],
)
def test_every_value_must_match_under_its_name(answer, right):
    assert is_right(answer, {"mean": "1.5", "kind": "not normal"}) == right


def test_the_sign_test_is_two_sided():
    assert [sign_test(*counts) for counts in ((0, 0), (5, 0), (1, 9))] == [1, 2 / 32, 22 / 1024]


def test_both_agents_are_scored_alike_and_nothing_is_asked_twice(server, folder, capsys):
    command = [str(folder), "--model", "custom:scripted", "--split", "all"]
    server.script(python("df.weight.max()"), "@most[20]")
    main([*command, "--agents", "hive"])
    assert server.last.results == ["20"]
    assert "| hive | 1 of 1 | 200 | 200 | 20 | $0.0002 |" in capsys.readouterr().out

    pytest.importorskip("smolagents")
    message = {"role": "assistant", "content": "<code>final_answer(df.weight.max())</code>"}
    usage = {"prompt_tokens": 2000, "completion_tokens": 200, "prompt_tokens_details": {"cached_tokens": 1500}}
    body = json.dumps({"choices": [{"message": message}], "usage": usage}).encode()
    server.script(Raw(body, headers={"content-type": "application/json"}))
    main(command)
    printed = capsys.readouterr().out
    assert len(server.requests) == 3
    assert "Heaviest?\nConstraints: None.\nAnswer format: @most[n]" in server.last.messages[1]["content"][0]["text"]
    assert "| smolagents | 0 of 1 | 2,000 | 500 | 200 | $0.0024 |" in printed
    assert "in any format: hive 1, smolagents 1" in printed
    assert "Hive made 0 errors to smolagents' 1, on 10% of its tokens (31% of the uncached)" in printed


def test_a_model_that_was_never_reached_scores_nothing(server, folder):
    with pytest.raises(SystemExit, match="no provider"):
        main([str(folder), "--model", "nobody:nothing", "--split", "all", "--agents", "hive"])
    assert not (folder / "answers.jsonl").exists()
