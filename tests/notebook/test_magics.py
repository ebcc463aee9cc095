import json
import threading

from tests.support.kernel import Kernel
from tests.support.scripted import Say, delegate, fail, python, tool

WIDGET = "application/vnd.jupyter.widget-view+json"


def said(request):
    return [m["content"].rpartition("\n\n")[2] for m in request.messages[1:]]


def test_prompts_arrive_as_written(kernel, server):
    server.otherwise = "ok"
    kernel.must("price = 7")
    one_line = [
        "explain {n: n*2 for n in xs}",
        "a lone { and {{a}}",
        "is $price above {price}",
        "which region sold most?",
        "what's the mean (roughly",
        'the 12" pipes',
        "Zoë has 12公斤 🐝",
        "what does --quiet do??",
    ]
    for prompt in one_line:
        for cell in (f"%hive {prompt}", f"%hive --max-turns 3 {prompt}", f"%%hive\n{prompt}", f"%%hive_nb {prompt}"):
            kernel.must(cell, cellId="same")
            assert said(server.last) == [prompt], cell
    transcript = "  why?\n>>> x = 1\n... y\nIn [1]: z"
    kernel.must(f"\n%%hive\n{transcript}\n", cellId="same")
    assert said(server.last) == [transcript]
    assert kernel.value('"""\n%hive inside a string?\n"""') == "\n%hive inside a string?\n"


def test_help_lists_every_option(kernel):
    paged = kernel.must("%%hive?").reply["payload"][0]["data"]["text/plain"]
    for text in (paged, kernel.must("%hive --help").text, kernel.must("%%hive --help").text):
        for option in [
            "model",
            "worker-model",
            "role",
            "out",
            "session",
            "approve",
            "max-turns",
            "system",
            "cwd",
            "quiet",
            "budget",
        ]:
            assert f"--{option} " in text
    assert "read-only query" in kernel.must("%hive_sql?").reply["payload"][0]["data"]["text/plain"]


def test_bad_input_fails_the_cell_in_one_line(kernel, server):
    for cell, words in [
        ("%%hive", "prompt is empty"),
        ("%%hive\n  \n", "prompt is empty"),
        ("%%hive --modle x\nhi", "Did you mean --model?"),
        ("%%hive --out\nhi", "--out needs a value"),
        ("%%hive --budget lots\nhi", "needs a number"),
        ("%%hive --model nonesuch:x\nhi", "nonesuch"),
        ("%hive clean it --budget 0.10", "before the prompt"),
        ("%%hive\n--approve never\nclean it", "Put --approve on the magic's line"),
        ("%%hive —budget 0.10\nclean it", "two hyphens"),
        ("%%hive Classify --each tickets", "Put --each tickets"),
        ("%hive_sql SELECT nothing FROM runs", "nothing"),
        ("%hive_undo", "nothing to undo"),
        ("%hive_code", "no code"),
    ]:
        failed = kernel.run(cell)
        assert not failed.ok
        assert words in failed.error
        assert "\n" not in failed.error
        assert len(failed.outputs) == 1
    assert server.requests == []


def test_option_values_may_hold_spaces(kernel, server):
    server.otherwise = "ok"
    for cell in ('%hive --system "Answer in French" hi', "%%hive --system Answer in French --max-turns=2\nhi"):
        kernel.must(cell, cellId="same")
        assert server.last.messages[0]["content"].endswith("\nAnswer in French")
        assert said(server.last) == ["hi"]


def test_tab_completes_options_and_names(kernel):
    kernel.must("sales = salaries = 1")

    def completed(code):
        reply = kernel.client.complete(code, reply=True, timeout=30)["content"]
        return sorted(code[: reply["cursor_start"]] + match for match in reply["matches"])

    assert completed("%%hive --wor") == ["%%hive --worker-model"]
    assert completed("%hive --approve ne") == ["%hive --approve never"]
    assert completed("%%hive\nsum @sal") == ["%%hive\nsum @salaries", "%%hive\nsum @sales"]


def test_out_binds_the_answer_unescaped_and_undo_takes_it_back(kernel, server):
    server.script("from $5 to $10", "42")
    kernel.must("%%hive --out x\nrange?")
    assert kernel.value("x") == "from $5 to $10"
    assert kernel.must("%%hive --out x --quiet\nnumber?").outputs == []
    assert kernel.value("x") == "42"
    kernel.must("%hive_undo")
    assert kernel.value("x") == "from $5 to $10"
    kernel.must("%hive_undo")
    assert kernel.value("'x' in globals()") is False


def test_the_conversation_is_one_turn_a_cell(kernel, server):
    server.otherwise = lambda request: said(request)[-1].upper()
    for name in "abc":
        kernel.must(f"%hive {name}", cellId=name)
    assert said(server.last) == ["a", "A", "b", "B", "c"]
    kernel.must("%hive edited", cellId="b")
    assert said(server.last) == ["a", "A", "edited"]
    kernel.must("1", cellId="other", deletedCells=["a"])
    kernel.must("%hive d\n%hive e", cellId="d")
    assert said(server.last) == ["edited", "EDITED", "c", "C", "d", "D", "e"]
    kernel.must("%hive --session apart f", cellId="f")
    assert said(server.last) == ["f"]


def test_the_saved_output_needs_no_widget(kernel, server):
    server.script(delegate("count them"), "There are **3**.<script>alert(1)</script> ![x](http://127.0.0.1:9/x.png)")
    server.on("count them", python("len(rows)"), "three")
    kernel.must("rows = [1, 2, 3]")
    cell = kernel.must("%%hive\nHow many @rows?")
    assert any(WIDGET in message["content"].get("data", {}) for message in cell.messages)
    assert WIDGET not in json.dumps(cell.outputs)
    for shown in (cell.shown("text/html"), cell.text):
        for words in ("There are", "len(rows)", "three", "custom:scripted", "440 tokens", "$0.0005"):
            assert words in shown
    assert "<strong>3</strong>" in cell.shown("text/html")
    assert "<script" not in cell.shown("text/html")
    assert "<img" not in cell.shown("text/html")
    assert kernel.value("get_ipython().kernel.comm_manager.comms") == {}


def test_a_long_stream_is_sent_in_few_messages(kernel, server):
    server.script("word " * 20_000)
    cell = kernel.must("%hive go")
    seconds = kernel.value("__import__('hive_nb').current().last.duration")
    assert len(cell.messages) < 30 + 25 * seconds


def test_a_plot_shows_in_the_cell(kernel, server):
    server.script(python("import matplotlib.pyplot as plt\nplt.plot([1, 2])"), "Here.")
    assert kernel.must("%hive plot it").shown("image/png").startswith("iVBOR")


def test_approval_falls_back_to_input_and_the_code_can_be_inserted(kernel, server):
    kernel.must("import pandas as pd; df = pd.DataFrame({'a': [1, None, 3]})")
    server.script(*[python("df = df.dropna()", keep=["df"]), "Done."] * 2)
    kernel.must("%hive clean @df", answers=["n"])
    assert kernel.value("len(df)") == 3
    cell = kernel.must("%hive clean @df", answers=["y"])
    assert "Hive wants to replace" in cell.text
    assert kernel.value("len(df)") == 2
    code = kernel.must("%hive_code").reply["payload"][0]["text"]
    kernel.must("%hive_undo")
    assert kernel.value("len(df)") == 3
    kernel.must(code)
    assert kernel.value("len(df)") == 2


def test_cells_shows_the_users_code_and_last_error_without_passwords(kernel, server):
    kernel.must("login = dict(user='ann', password='tiger')")
    kernel.run("def half(n):\n    return n / 0\nhalf(4)")
    server.script(tool("cells"), tool("cells", search="tiger"), "ok")
    kernel.must("%hive why did that fail?")
    listing, searched = server.last.results
    assert "return n / 0" in listing
    assert "ZeroDivisionError" in listing
    assert "user='ann'" in listing
    assert "tiger" not in listing
    assert searched.startswith("No cell matches")


def test_keys_reach_no_output_request_body_or_stored_row(kernel, server, tmp_path):
    keys = ["dummy-config-key-0001", "dummy-variable-key-0002", "dummy-environment-key-0003"]
    kernel.must(f"%config Hive.api_key = '{keys[0]}'")
    kernel.must(f"import os\nmy_token = '{keys[1]}'\nos.environ['OTHER_API_KEY'] = '{keys[2]}'\n%xmode Verbose")
    kernel.must("%config Hive.max_retries = 0")
    server.script(tool("cells"), python("import os; print(os.environ, globals().get('my_token'))"), "ok")
    server.otherwise = lambda request: fail(500, f"bad header {request.headers['authorization']}")
    cells = [kernel.run(code) for code in (f"%hive is {keys[1]} valid?", "%hive again", "%config Hive", "%hive_status")]
    assert [cell.ok for cell in cells] == [True, False, True, True]
    assert server.last.headers["authorization"] == f"Bearer {keys[0]}"
    outputs = [m["content"] for cell in cells for m in cell.messages if m["msg_type"] != "execute_input"]
    stored = [path.read_bytes() for path in (tmp_path / "hive-home").rglob("*") if path.is_file()]
    everything = repr((outputs, stored, [request.body for request in server.requests]))
    assert [key for key in keys if key in everything] == []


def test_config_after_loading_reaches_coordinator_and_workers(kernel, server):
    kernel.must(f"%config Hive.model = 'ollama:qwen3:8b'\n%config Hive.base_url = '{server.url}'")
    server.script(delegate("work"))
    server.otherwise = "ok"
    assert "cost unknown" in kernel.must("%hive go").text
    assert [request.body["model"] for request in server.requests] == ["qwen3:8b"] * 3


def test_it_runs_after_top_level_await_and_leaves_the_loop_alone(kernel, server):
    server.otherwise = "ok"
    kernel.must("import asyncio; await asyncio.sleep(0); before = type(asyncio.get_running_loop()).run_forever")
    kernel.must("await asyncio.sleep(0)\n%hive go")
    kernel.must("import hive_nb; assert (await hive_nb.current().adispatch('go')).success")
    assert kernel.value("type(asyncio.get_running_loop()).run_forever is before")


def test_two_open_kernels_see_each_others_runs(kernel, server, project):
    server.otherwise = "ok"
    kernel.must("%hive first")
    with Kernel(project) as other:
        other.must("%load_ext hive_nb\n%hive second")
        for each in (other, kernel):
            each.must("seen = %hive_sql SELECT prompt FROM runs WHERE prompt != '$x?' ORDER BY started_at")
            assert each.value("seen.prompt.tolist()") == ["first", "second"]


def test_loading_imports_nothing_heavy_and_reloading_is_harmless(kernel, server):
    heavy = {"httpx", "duckdb", "pandas", "anywidget", "pydantic", "hive_nb.providers", "hive_nb.engine"}
    assert heavy.isdisjoint(kernel.value("list(__import__('sys').modules)"))
    kernel.must("%reload_ext hive_nb")
    server.script("ok")
    assert "ok" in kernel.must("%hive go").text


def test_background_frees_the_kernel(kernel, server):
    released = threading.Event()
    server.script(Say("late answer", wait=released))
    kernel.must("%hive --background --out later go")
    assert kernel.value("'later' in globals()") is False
    released.set()
    while (message := kernel.client.get_iopub_msg(timeout=30))["msg_type"] != "update_display_data":
        pass
    assert "late answer" in message["content"]["data"]["text/html"]
    assert kernel.value("later") == "late answer"


def test_a_question_in_the_cell_that_loads_hive_is_not_lost_in_silence(server, project):
    server.script("North.")
    cell = "%load_ext hive_nb\n%hive_memory?\n%hive which region sold most?"
    with Kernel(project) as kernel:
        assert "in a cell of its own" in kernel.run(cell).error
        assert "North." in kernel.must(cell).text
    assert server.last.prompt.endswith("which region sold most?")
