"""Memory's recall and speed, beside SQLite FTS5 in the same run.

python benchmarks/memory.py recall LOCOMO.json [--semantic]
python benchmarks/memory.py speed LOCOMO.json [--memories 100000]

The file is a list of conversations: {"id", "turns": [{"id", "text"}], "questions": [{"question", "evidence"}]}.
"""

import argparse
import json
import os
import random
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import pandas as pd

from hive_nb import Hive

FIRST_SEARCH = """
import time, pandas
from hive_nb import Hive
started = time.perf_counter()
assert len(Hive().memory.search({query!r}))
print(time.perf_counter() - started)
"""
FIRST_BRIEFING = """
import sys, time
from hive_nb import Hive
hive = Hive()
memory, configuration = hive.memory, hive.configuration()
started = time.perf_counter()
from hive_nb.memory import briefing, memory as api
assert briefing.compose(memory.finder, api.place_of(configuration), {query!r}, False)[1]
print(time.perf_counter() - started)
assert not {{"numpy", "pandas", "duckdb"}} & sys.modules.keys()
"""


class Fts5:
    """As the memory skill sets it up, but with the query's words joined by OR."""

    def __init__(self, path, texts):
        self.connection = sqlite3.connect(path)
        self.connection.execute("CREATE VIRTUAL TABLE memories USING fts5(text, tokenize='porter ascii')")
        self.connection.executemany("INSERT INTO memories VALUES (?)", ([text] for text in texts))
        self.connection.commit()

    def search(self, text):
        query = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", text))
        sql = "SELECT rowid, text, rank FROM memories WHERE memories MATCH ? ORDER BY rank LIMIT 10"
        return pd.read_sql(sql, self.connection, params=[query])


def filled(folder, name, texts):
    (folder / name).mkdir()
    os.environ.update(HIVE_HOME=str(folder / name / "home"), HIVE_PROJECT=str(folder / name))
    memory = Hive().memory
    memory.import_(pd.DataFrame({"text": texts}))
    return memory, Fts5(folder / name / "fts5.db", texts)


def recall(folder, conversations, semantic):
    shares = {"hive": [], "FTS5": []}
    for conversation in conversations:
        text_of = {turn["id"]: turn["text"].strip() for turn in conversation["turns"]}
        memory, peer = filled(folder, conversation["id"], list(text_of.values()))
        if semantic:
            memory.use_semantic()
        for question in conversation["questions"]:
            for name, searcher in (("hive", memory), ("FTS5", peer)):
                found = set(searcher.search(question["question"]).text)
                shares[name].append(mean(text_of.get(id) in found for id in question["evidence"]))
    for name, values in shares.items():
        print(f"{name}: recall@10 {mean(values):.3f} on {len(values)} questions")


def timed(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def in_new_processes(program, query):
    command = [sys.executable, "-c", program.format(query=query)]
    return median(float(subprocess.check_output(command)) for _ in range(5))


def speed(folder, conversations, count):
    chance = random.Random(0)
    words = [word for each in conversations for turn in each["turns"] for word in turn["text"].split()]
    texts = [" ".join(chance.choices(words, k=chance.randint(8, 30))) for _ in range(count)]
    questions = chance.sample([entry["question"] for each in conversations for entry in each["questions"]], 100)
    long_words = [word for word in words if len(word) > 5 and word.isalpha()]
    kinds = {"questions": questions} | {
        f"{size} keywords": [" ".join(chance.sample(long_words, size)) for _ in range(100)] for size in (3, 1)
    }

    filled(folder, "small", texts[:1000])
    print(f"first briefing, new process, 1,000 memories: {in_new_processes(FIRST_BRIEFING, questions[0]) * 1e3:.0f} ms")
    memory, peer = filled(folder, "large", texts)
    for kind, queries in kinds.items():
        pairs = [(timed(memory.search, query), timed(peer.search, query)) for query in queries]
        ours, theirs = (median(times) * 1e3 for times in zip(*pairs, strict=True))
        print(f"{kind}, {count:,} memories: hive {ours:.2f} ms, FTS5 {theirs:.2f} ms ({theirs / ours:.1f}x)")
    print(f"first search in a new process, pandas loaded: {in_new_processes(FIRST_SEARCH, questions[0]) * 1e3:.0f} ms")
    cold = FIRST_SEARCH.replace(", pandas", "")
    print(f"the same with importing pandas: {in_new_processes(cold, questions[0]) * 1e3:.0f} ms")
    print(f"add, synced: {median(timed(memory.add, text) for text in questions[:30]) * 1e3:.1f} ms")
    print(f"delete: {timed(memory.delete, memory.add('to be deleted')):.1f} s, with the first copy into DuckDB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["recall", "speed"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--semantic", action="store_true")
    parser.add_argument("--memories", type=int, default=100_000)
    given = parser.parse_args()
    data = json.loads(given.data.read_text("utf-8"))
    with tempfile.TemporaryDirectory() as scratch:
        if given.measure == "recall":
            recall(Path(scratch), data, given.semantic)
        else:
            speed(Path(scratch), data, given.memories)
