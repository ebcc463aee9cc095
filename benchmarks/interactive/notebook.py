"""The magics, completion and the JupyterLab panel's requests, in a real kernel."""

import json
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil

from hive_nb.notebook.panel.target import TARGET
from tests.support.kernel import Kernel

FRAME, ANSWER = r"(?m)^\d+ .*\S", "Scripted answer"
"""A row of a DataFrame, and what the model says."""
# What is timed, what its output must match, and what runs before it. {n} is new in each round.
MEMORY = "one = hive.memory.add('The first of {n}.'); two = hive.memory.add('The second of {n}.')"
READS = [
    ("%hive --help", "Usage"),
    ("%hive_status", r"store +\S+ \(format"),
    ("%hive_trust", "nothing new"),
    ("%hive_sql SELECT model, sum(cost) FROM calls GROUP BY model", FRAME),
    ("%hive_sql FROM runs ORDER BY started_at DESC LIMIT 20", "Hello"),
    ("%hive_sql FROM memories LIMIT 20", FRAME),
    *((f"%hive_cost --by {by}", FRAME) for by in ("model", "role", "day", "project", "session", "cell", "run")),
    ("%hive_cost --by call --since 1d", FRAME),
    ("%hive_cost --by day --since 7d --here", FRAME),
    ("%hive_cost --on openai", "The same tokens"),
    ("%hive_cost --plot", "Image"),
    ("%hive_cost --by day --plot", "Image"),
    ("%hive_cost --explore", "first page"),
]
MEMORIES = [
    ("%hive_memory list", FRAME),
    ("%hive_memory list decision --limit 20", FRAME),
    ("%hive_memory list --all", FRAME),
    ("%hive_memory search revenue and churn in March", FRAME),
    ("%hive_memory add The code of the day is {n}.", "Remembered"),
    ("%hive_memory link {one} refines {two}", "Linked", MEMORY),
    ("%hive_memory unlink {one} {two}", "Unlinked", f"{MEMORY}; hive.memory.link(one, 'refines', two)"),
    ("%hive_memory graph {one}", "refines", f"{MEMORY}; hive.memory.link(one, 'refines', two)"),
    ("%hive_memory graph", "refines"),
    ("%hive_compress --dry-run", "would be summarised"),
    ("%hive_compress", "Summarised as", "if globals().pop('due', 0): hive.memory.undo_compress()\ndue = 1"),
    ("%hive_compress --undo", "is back", "if not globals().pop('due', 0): hive.memory.compress()"),
    ("%hive_memory import ../new.csv", "1", "open('../new.csv', 'w').write('text\\nImported as {n}.')"),
    ("%hive_memory export ../memories.jsonl", "Exported"),
    ("%hive_memory semantic off", "is off"),
]
SESSIONS = [
    ("%hive_session list", FRAME),
    ("%hive_session list --all", FRAME),
    ("%hive_session show topic-2", FRAME),
    ("%hive_session new new-{n}", "Started"),
    ("%hive_session resume", "Resumed", "hive.sessions.new()"),
    ("%hive_session resume topic-2", "with 5 turns"),
    ("%hive_session fork topic-2 fork-{n}", "with 5 turns"),
    *((f"%hive_session export ../{{n}}.{kind} topic-2", r"memories\.$") for kind in ("md", "ipynb", "json")),
    ("%hive_session import ../{n}.json", "Imported", "%hive Hello {n}\nhive.sessions.export('../{n}.json')"),
    ("%hive_session wrap", "Revenue fell", "%hive Hello {n}"),
    ("%hive_session catchup", "An earlier session"),
]
SCHEDULE = "%hive_schedule add --every 6h --name check Hello"
SCHEDULES = [
    (SCHEDULE, "is active", f"{SCHEDULE}\n%hive_schedule delete check"),
    ("%hive_schedule list", FRAME, SCHEDULE),
    ("%hive_schedule history", FRAME),
    ("%hive_schedule pause check", "Paused", SCHEDULE),
    ("%hive_schedule resume check", "Resumed", f"{SCHEDULE}\n%hive_schedule pause check"),
    ("%hive_schedule run check", FRAME, SCHEDULE),
    ("%hive_schedule delete check", "Deleted", SCHEDULE),
]
TASKS = "one = %hive_board add First of {n}\ntwo = %hive_board add Second of {n}"
HELD = f"{TASKS}\nhive.board.acting_as('user').claim(one)"
BOARD = [
    ("%hive_board", "."),
    *((f"%hive_board {command}", FRAME) for command in ("list", "ready", "path", "history")),
    ("%hive_board overview", "path"),
    ("%hive_board health", "."),
    ("%hive_board show t-2", "t-1"),
    ("%hive_board add Task {n}", "Added"),
    ("%hive_board report Finding {n}", "Reported"),
    ("%hive_board update {one} --priority 1", "Updated", TASKS),
    ("%hive_board depend {one} {two}", "Linked", TASKS),
    ("%hive_board undepend {one} {two}", "Unlinked", f"{TASKS}\nhive.board.depend(one, two)"),
    ("%hive_board assign {one} Ann", "Assigned", TASKS),
    ("%hive_board claim {one}", "Claimed", TASKS),
    ("%hive_board renew {one}", "Holding", HELD),
    *((f"%hive_board {verb} {{one}} Why", "First of", HELD) for verb in ("comment", "release", "block", "submit")),
    *((f"%hive_board {verb} {{one}} Why", "First of", HELD) for verb in ("close", "send-back")),
    ("%hive_board delete {one}", "Deleted", TASKS),
    ("%hive_board free-pick close", "closed"),
    ("%hive_board export ../tasks.jsonl", "Exported"),
    (
        "%hive_board import ../task.jsonl",
        "1",
        """open('../task.jsonl', 'w').write('{{"id": "i-{n}", "title": "A"}}')""",
    ),
]
SWARM = [
    *((f"%hive_swarm {command}", ".") for command in ("init", "upgrade", "status", "validate", "board", "health")),
    ("%hive_swarm session-report --dry-run", "Would add"),
    ("%hive_swarm --dry-run Tidy up", "dry run"),
]
KEEP = "%hive --fresh Change @wide, {n}. Run: keep wide['c1'] += 1"
CELLS = [
    ("%%hive\nWhat was revenue in week {n}?", ANSWER),
    ("%%hive\nWhat was revenue?  (replayed)", "(?i)replayed ", "%%hive\nWhat was revenue?  (replayed)"),
    ("%%hive\nWhat is in @wide in week {n}?", ANSWER),
    ("%%hive\nWhat is in @wide? (replayed)", "(?i)replayed ", "%%hive\nWhat is in @wide? (replayed)"),
    ("%%hive\nAdd up @wide, {n}. Run: print(wide['c1'].sum())", r"It gave \d"),
    ("%%hive\nChange @wide, {n}. Run: keep wide['c1'] += 1", "c1"),
    ("%hive_code", "^$", KEEP),
    ("%hive_undo", "Undone: wide", KEEP),
]
WIDE = """
wide = pd.DataFrame(np.random.default_rng(0).random((1000, {columns}))).add_prefix("c")
kinds = (int, str, np.arange, lambda n: list(range(n)), lambda n: {{"n": n}}, lambda n: pd.DataFrame({{"n": [n]}}))
globals().update({{f"value_{{n}}": kinds[n % 6](n) for n in range({variables})}})
"""


def time_everything(timer):
    with _notebook(timer, variables=10, columns=5) as notebook:
        notebook.time_cells(CELLS)
        notebook.time_completion()
        notebook.time_cells([*READS, *MEMORIES, *SESSIONS, *SCHEDULES, *BOARD, *SWARM])
        notebook.time_panel()
        notebook.time_long_conversation()
        notebook.time_deleting()


def time_wide_kernel(timer):
    with _notebook(timer, variables=2000, columns=5000) as notebook:
        notebook.time_cells(CELLS)
        notebook.time_completion()
        notebook.time_cells([READS[1], MEMORIES[4], *SESSIONS[7:10], ("print(1)", "1")])
        notebook.time_chat()


@contextmanager
def _notebook(timer, **sizes):
    with Kernel(Path.cwd()) as kernel:
        timer.process = psutil.Process(kernel.value("__import__('os').getpid()"))
        kernel.must(f"import numpy as np, pandas as pd\n{WIDE.format(**sizes)}")
        kernel.must("%load_ext hive_nb\nhive = __import__('hive_nb').current()")
        yield Notebook(timer, kernel)


class Notebook:
    def __init__(self, timer, kernel):
        self._timer, self._kernel, self._client = timer, kernel, kernel.client
        self._names = {}
        self._send("comm_open", comm_id="panel", target_name=TARGET, data={})

    def time_cells(self, cells, suffix="", **options):
        for code, expected, *preparation in cells:
            self._time_cell(code, expected, "".join(preparation), suffix, **options)

    def _time_cell(self, code, expected, preparation, suffix, **options):
        def prepare(n):
            if preparation:
                self._kernel.must(preparation.format(n=n), cellId=code)
            self._names = self._kernel.value("dict(one=one, two=two)") if "{one}" in code else {}

        def run(n):
            return self._kernel.must(code.format(n=n, **self._names), cellId=code).text

        self._timer.time(" ".join(code.split()) + suffix, run, expected, before=prepare, **options)

    def time_long_conversation(self):
        if self._timer.wants("%%hive, after 200 turns"):
            self._kernel.must("hive.sessions.new()")
            self._kernel.must("for n in range(200): hive.dispatch(f'Turn {n}. ' + 'Why so? ' * 20, follow_up=True)")
            self.time_cells(
                [*CELLS[:2], ("%hive_session show", FRAME), ("%hive_session fork", "with 20")], ", after 200 turns"
            )

    def time_deleting(self):
        """Once each, as they rewrite the database."""
        session = "hive.dispatch('Hello', session='gone-{n}')"
        cells = [
            ("%hive_session delete gone-{n}", "Deleted", session),
            ("%hive_memory delete {one}", "Deleted", MEMORY),
        ]
        self.time_cells(cells, once=True)
        self._time_request("delete_session", "None", session, once=True, session="gone-{n}")
        self._time_request("delete_memory", "None", MEMORY, once=True, id="{one}")

    def time_completion(self):
        for line, expected in (("%hive Plot @va", "value_1"), ("%hive --b", "--budget")):

            def complete(_, line=line):
                return self._client.complete(line, reply=True, timeout=60)["content"]["matches"]

            self._timer.time(f"Tab after {line}", complete, expected)

    def time_panel(self):
        wording, rows = {"text": "Said in the panel as {n}.", "type": "fact", "importance": 5}, r"'rows': \[\{"
        self._time_request("sessions", rows)
        self._time_request("turns", "html", session="topic-2")
        self._time_request("new_session", "None")
        self._time_request("resume_session", "None", session="topic-2")
        self._time_request("fork_session", "None", session="topic-2")
        self._time_request("open_chat", "None", name="topic-0")
        self._time_request("memories", rows, search="")
        self._time_request("memories", rows, search="revenue")
        self._time_request("add_memory", "None", **wording)
        self._time_request("edit_memory", "None", MEMORY, id="{one}", **wording)
        self._time_request("memory_graph", rows)
        for by in ("model", "role", "day", "session", "cell", "project"):
            self._time_request("costs", rows, by=by, since=None)
        self._time_request("setup", "checks")
        self.time_chat()
        self._time_explorer()

    def time_chat(self):
        """Each until its answer is on the page."""
        self._send("comm_msg", comm_id="panel", data={"do": "watch", "page": "page", "visible": True})
        self._ask(0, "open_chat", {"name": None})
        self._time_request("chat", "done", prompt="What is in @wide in week {n}?")
        self._time_request("explain", "done", source="wide.head({n})")
        self._time_request("fix", "done", source="wide.hed({n})", traceback="AttributeError", cell_id="cell")
        self._time_request("settle_fix", "None", run="", verdict="rejected")
        self._send("comm_msg", comm_id="panel", data={"do": "watch", "page": "page", "visible": False})

    def _time_request(self, request, expected, preparation="", *, once=False, **arguments):
        def prepare(n):
            self._kernel.must(preparation.format(n=n))
            self._names = self._kernel.value("dict(one=one)") if preparation == MEMORY else {}

        def ask(n):
            given = {k: v.format(n=n, **self._names) if isinstance(v, str) else v for k, v in arguments.items()}
            if expected != "done":
                return self._ask(n, request, given)
            self._send("comm_msg", comm_id="panel", data={"id": n, "ask": request, "with": given})
            return self._hear("panel", lambda data: "error" in data or '"status": "done"' in json.dumps(data))

        label = " ".join(filter(None, ("panel", request, arguments.get("by"), arguments.get("search"))))
        self._timer.time(label, ask, expected, before=prepare, once=once)

    def _time_explorer(self):
        if not self._timer.wants("explorer"):
            return
        shown = self._kernel.must("%hive_cost --explore").outputs[0]["data"]
        widget = shown["application/vnd.jupyter.widget-view+json"]["model_id"]
        run = self._timer.hive.dispatch("Hello").run_id

        def click(query, _):
            self._send("comm_msg", comm_id=widget, data={"method": "update", "state": {"query": query}})
            return self._hear(widget, lambda data: "view" in data.get("state", ()))

        for label, query in {
            "days": {},
            "search": {"search": "churn"},
            "a day": {"day": "today"},
            "a run": {"run": run},
        }.items():
            # Only a view that differs is sent.
            elsewhere = partial(click, {"run": "none"})
            self._timer.time(f"explorer, {label}", partial(click, query), "'cells'", before=elsewhere)

    def _ask(self, n, request, arguments):
        self._send("comm_msg", comm_id="panel", data={"id": n, "ask": request, "with": arguments})
        answer = self._hear("panel", lambda data: data.get("id") == n)
        assert "error" not in answer, answer
        return answer["result"]

    def _send(self, kind, **content):
        self._client.shell_channel.send(self._client.session.msg(kind, content))

    def _hear(self, comm_id, is_wanted):
        while True:
            content = self._client.get_iopub_msg(timeout=120)["content"]
            if content.get("comm_id") == comm_id and is_wanted(content["data"]):
                return content["data"]
