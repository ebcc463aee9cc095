import json
import shutil
import sqlite3
from datetime import timedelta
from statistics import mean
from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb import Hive, HiveError
from hive_nb.memory import index

TEXTS = {
    "Prefers table-driven tests": ["table-driven", '"tests" AND (', "testing"],
    "auth.py decoded the form twice": ["auth.py", "fix the form error"],
    "Orders live in PostgreSQL, our database": ["postgres", "what database?"],
    "The parser is C++": ["C++"],
    "Billing is C#": ["c#"],
    "Zoë's café opens late": ["zoe", "CAFE", "Zoë’s"],
    "活跃客户是九十天内下过单的": ["客户", "谁是活跃客户？", "单"],
    "q3-total is 40": ["what's the q3-total, roughly?"],
    "IT owns it": ["it"],
}


def test_search_takes_any_text(memory):
    for text in TEXTS:
        memory.add(text)
    for text, queries in TEXTS.items():
        for query in queries:
            assert memory.search(query).text.tolist() == [text], query
    for query in ('"', "%", "a/b.csv", "", "\0", "\ud83d", "x " * 100_000):
        found = memory.search(query)
        assert found.empty
        assert found.dtypes.equals(memory.search("parser").dtypes)


def test_reading_an_empty_store_makes_no_file(hive, memory):
    assert memory.search("anything").empty
    assert memory.list().empty
    assert not hive.configuration().home.exists()


@settings(max_examples=40)
@given(text=st.text(min_size=1).filter(lambda text: text.strip("\0").strip() == text and "\0" not in text))
def test_what_is_added_is_stored_and_can_be_searched_for(hive, memory, text):
    id = memory.add(f"needle {text}")
    assert id in memory.search(f"needle {text}", 1000).id.tolist()
    assert memory.add(f"needle {text}") == id


@settings(max_examples=30)
@given(st.lists(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 3)), min_size=1), min_size=1, max_size=4))
def test_both_scorers_give_the_same_ranking(postings):
    weighted = [
        (
            1.5 + position,
            index.array("I", [x for number, count in entries for x in (number, count << 16 | 9)]).tobytes(),
        )
        for position, entries in enumerate(postings)
    ]
    few, many = (
        [list(batch.items()) for batch in best(weighted, 7, 3)] for best in (index._best_of_few, index._best_of_many)
    )
    assert few == many


def test_projects_share_only_global_memories(memory, other_project):
    own = memory.add("amounts are in euros")
    shared = memory.add("amounts are in dollars", global_=True)
    assert memory.search("amounts").id.tolist() == [own, shared]
    assert other_project.memory.search("amounts").id.tolist() == other_project.memory.list().id.tolist() == [shared]
    memory.link(own, "supersedes", shared)
    assert memory.search("dollars").id.tolist() == [own]
    assert other_project.memory.search("dollars").id.tolist() == [shared]
    with pytest.raises(HiveError, match="no memory"):
        other_project.memory.graph(own)


def test_relevance_ranks_and_importance_only_tips_the_balance(memory):
    memory.add("login is slow", importance=10)
    best = memory.add("login error with a plus sign", importance=1)
    assert memory.search("login error", 1).id[0] == best
    assert memory.list().importance.tolist() == [10, 1]
    assert memory.list().uses.tolist() == [0, 0]


def test_a_filter_reaches_past_better_matches(memory):
    memory.import_(pd.DataFrame({"text": [f"churn {number}" for number in range(300)]}))
    wanted = memory.add("we judge churn by its rate over ninety days", "decision")
    assert memory.search("churn", type="decisions").id.tolist() == [wanted]


def test_a_repeat_merges(hive, memory):
    id = memory.add("Weeks start on Monday.", importance=7, tags="dates")
    assert memory.add("weeks  start on monday", tags=["calendar"]) == id
    assert hive.sql("SELECT importance, tags FROM memories").values.tolist() == [[7, "dates calendar"]]
    assert memory.search("calendar").id.tolist() == [id]


def test_a_correction_supersedes_until_it_is_deleted_or_taken_back(memory):
    first = memory.add("active means an order in 90 days")
    second = memory.add("Active means an order in 60 days.")
    third = memory.add("count logins instead", supersedes=first)
    assert memory.search("active").id.tolist() == memory.list().id.tolist() == [third]
    assert memory.delete(second).empty
    assert memory.search("active").id.tolist() == [third]
    memory.add("active means an order in 90 days", supersedes=third)
    assert memory.list().id.tolist() == [first]
    assert memory.delete(first).id.tolist() == memory.list().id.tolist() == [third]


def test_facts_that_differ_in_numbers_both_stay(memory):
    for text in ("revenue in 2023 was 5", "revenue in 2024 was 6", "code 1 means 5 items", "code 2 means 9 items"):
        memory.add(text)
    assert len(memory.list()) == 4


def test_what_has_expired_is_only_in_the_full_list(memory):
    memory.add("freeze is over", expires=timedelta(seconds=-1))
    memory.add("freeze is on", expires="30d")
    assert memory.search("freeze").text.tolist() == memory.list().text.tolist() == ["freeze is on"]
    assert memory.list(all=True).expires_at.notna().sum() == 2


def test_the_graph_is_walked_drawn_and_queried(hive, memory):
    a, b, c, d = (memory.add(f"{word} costs $5 or $\\frac 客") for word in ("alpha", "beta", "gamma", "delta"))
    memory.link(a, "depends_on", b)
    memory.link(b, "contradicts", c)
    memory.link(d, "supersedes", a)
    assert set(memory.graph(c, depth=1).nodes.id) == {b, c}
    assert set(memory.graph(c, depth=9).nodes.id) == {a, b, c, d}
    assert "gamma costs $5 or $\\frac 客" in ElementTree.fromstring(memory.graph()._repr_svg_()).itertext()
    assert memory.search("gamma").contradicts.tolist() == [b]
    for source, relation, target in ((a, "supersedes", d), (a, "refines", a), (a, "likes", b), (a, "refines", "x")):
        with pytest.raises(HiveError):
            memory.link(source, relation, target)
    assert len(hive.sql("FROM edges")) == 3
    assert memory.unlink(c, b) == 1
    assert sorted(hive.sql("FROM edges").type) == ["depends-on", "supersedes"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"text": " "}, "needs some text"),
        ({"text": "x" * 10_001}, "10,000"),
        ({"text": "x", "type": "fakt"}, "Did you mean fact"),
        ({"text": "x", "importance": 11}, "1 to 10"),
        ({"text": "x", "expires": "01/02/2030"}, "2030-12-31"),
        ({"text": "use sk-abcdefghijklmnop1234"}, "key or password"),
        ({"text": "The password for staging is hunter22."}, "key or password"),
        ({"text": "postgres://me:opensesame@db/x"}, "key or password"),
        ({"text": "log in with correct-horse"}, "key or password"),
    ],
)
def test_bad_input_and_secrets_are_refused(memory, monkeypatch, arguments, words):
    monkeypatch.setenv("DB_PASSWORD", "correct-horse")
    with pytest.raises(HiveError, match=words):
        memory.add(**arguments)
    memory.add("the password is stored in the vault, and the token is $CI_TOKEN")
    assert len(memory.list()) == 1


def test_a_newer_memory_file_is_refused_untouched(hive, memory):
    memory.add("kept")
    [path] = hive.configuration().home.glob("*.memory")
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    before = path.read_bytes()
    for action in (memory.add, memory.search):
        with pytest.raises(HiveError, match="newer"):
            action("more")
    assert path.read_bytes() == before


def test_memories_come_back_from_the_tables_if_their_file_is_lost(hive, memory):
    id = memory.add("weeks start on Monday", tags="dates")
    table = hive.sql("FROM memories")
    next(hive.configuration().home.glob("*.memory")).unlink()
    assert memory.list().empty
    memory.import_(hive.sql("FROM memories"))
    assert memory.search("dates").id.tolist() == [id]
    assert hive.sql("FROM memories").equals(table)


def embed_by_first_letter(texts):
    return [[text[0] == letter for letter in "abc"] for text in texts]


def test_addons_replace_the_ranking_and_the_models(hive, memory):
    class Addon:
        manifest = {"id": "own"}  # noqa: RUF012

        def initialize(self, host):
            host.extend("memory:embed", embed_by_first_letter)
            host.extend("memory:rerank", lambda query, texts: [len(text) for text in texts])
            host.extend("memory:rank", lambda query, hits: sorted(hits, key=lambda hit: hit.score))

    hive.addons.mount(Addon)
    memory.add("apricots")
    memory.use_semantic()
    for text in ("apple", "banana"):
        memory.add(text)
    assert memory.search("almond").text.tolist() == ["apple", "apricots"]
    memory.delete(memory.search("berry").id[0])
    assert memory.search("berry").empty
    memory.use_semantic(False)
    assert memory.search("almond").empty


def test_semantic_search_finds_by_meaning(hive, memory, server):
    pytest.importorskip("onnxruntime")
    wanted = memory.add("Our automobile fleet is leased, not owned")
    memory.add("The fiscal year starts in February")
    assert memory.search("do we buy cars?").empty
    try:
        memory.use_semantic()
    except HiveError as error:
        pytest.skip(str(error))
    assert memory.search("do we buy cars?").id.tolist() == [wanted]
    assert memory.search('"').empty
    server.script("ok")
    hive.dispatch("Plot a histogram of ages")
    assert "remembered" not in server.requests[0].prompt


def test_the_reranker_gives_the_scores_of_its_model_card():
    pytest.importorskip("tokenizers")
    from hive_nb.memory import models

    try:
        models.download(models.RERANKER)
    except HiveError as error:
        pytest.skip(str(error))
    answer = "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers."
    scores = models.rerank("How many people live in Berlin?", [answer, "Berlin is well known for its museums."])
    assert scores.tolist() == pytest.approx([8.607, -4.320], abs=0.01)


def test_recall_on_long_conversations(shared, tmp_path):
    shares = []
    for conversation in json.loads((shared / "data/locomo.json").read_text("utf-8")):
        memory = Hive(home=tmp_path / conversation["id"]).memory
        text_of = {turn["id"]: turn["text"].strip() for turn in conversation["turns"]}
        memory.import_(pd.DataFrame({"text": list(text_of.values())}))
        for question in conversation["questions"]:
            found = set(memory.search(question["question"]).text)
            shares.append(mean(text_of.get(id) in found for id in question["evidence"]))
    assert mean(shares) >= 0.62


def test_the_list_follows_every_change_since_it_was_last_shown(hive, memory):
    low, high = (
        memory.add("Prices are net.", importance=2, tags="vat"),
        memory.add("Weeks start on Monday.", importance=7),
    )
    assert memory.list().id.tolist() == [high, low]
    shown = memory.list()
    shown.loc[0, "text"] = "The caller's own copy."
    memory.add("Prices are net.", importance=9, tags="eu")
    newer = memory.add("Weeks start on Sunday.", importance=1, supersedes=high)
    memory.add("The sale is on.", expires="2020-01-01")
    listed = memory.list()
    assert listed[["id", "importance", "tags"]].values.tolist() == [[low, 9, "vat eu"], [newer, 1, ""]]
    assert listed.score.tolist() == pytest.approx([*memory.graph(low, 0).nodes.score.tolist(), 0.1], rel=1e-3)
    assert (memory.count(), memory.list(limit=1).id.tolist(), len(memory.list(limit=0))) == (2, [low], 0)
    assert (memory.list(tags=["eu", "vat"]).id.tolist(), len(memory.list(tags=["va"]))) == ([low], 0)
    replaced = memory.list(all=True).set_index("id").loc[high]
    assert (replaced.text, replaced.replaced_by) == ("Weeks start on Monday.", newer)


def test_the_list_follows_a_file_that_was_restored_and_then_added_to(memory, tmp_path):
    memory.add("Kept")
    file = tmp_path / "hive-home" / "hive.duckdb.memory"
    backup = shutil.copy(file, tmp_path / "backup")
    memory.add("Lost")
    assert set(memory.list().text) == {"Kept", "Lost"}
    backup.replace(file)
    memory.add("Newer")
    assert set(memory.list().text) == {"Kept", "Newer"}
