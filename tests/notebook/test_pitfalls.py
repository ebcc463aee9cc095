"""What has gone wrong for users of similar tools, tried as cells. One kernel, in an ASCII locale, serves them all."""

import json
import os
import ssl

import pytest
import trustme

from tests.support.kernel import Kernel
from tests.support.scripted import Raw, Say, ScriptedServer, call, delegate, fail, python, tool

pytestmark = pytest.mark.xdist_group("pitfalls")
WATCH_THE_NETWORK = """
import sys
reached = []
sys.addaudithook(lambda event, about: event in ("socket.connect", "socket.getaddrinfo") and reached.append(str(about)))
"""


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    home, folder = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("folder")
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "HIVE_MODEL": "custom:scripted"}
    environment |= {"HIVE_PRICES": '{"custom:scripted": [1, 2]}', "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    environment |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - environment.keys():
            patch.delenv(name)
        kernel = Kernel(folder, environment)
    with kernel:
        kernel.folder = folder
        kernel.must(WATCH_THE_NETWORK)
        kernel.must("%load_ext hive_nb\nimport os, numpy as np, pandas as pd")
        kernel.must("first_search = %hive_memory search anything")
        kernel.reached_at_first = kernel.value("reached")
        yield kernel


@pytest.fixture
def kernel(started, server):
    started.must(f"%config Hive.base_url = '{server.url}'\n%hive_session new")
    return started


def test_loading_and_a_first_search_need_no_network_or_extension(kernel, server):
    assert kernel.reached_at_first == []
    kernel.must("%hive_memory add the pipes are blue\nfound = %hive_memory search pipe\n%hive_sql FROM memories")
    assert kernel.value("[len(found), reached, os.path.exists(os.path.expanduser('~/.duckdb'))]") == [1, [], False]


def test_a_search_takes_punctuation_and_an_empty_result_has_the_usual_columns(kernel):
    kernel.must("%hive_memory add q3-total is 40\nfound = %hive_memory search what's the q3-total, roughly?")
    assert kernel.value("list(found.text)") == ["q3-total is 40"]
    for query in ('"', "%", "a/b.csv"):
        kernel.must(f"nothing = %hive_memory search {query}")
        assert kernel.value("nothing.empty and list(nothing) == list(found)")


def test_text_that_is_not_ascii_reaches_the_model_the_output_and_the_store(kernel, server):
    text = "12公斤 Zoë 🐝"
    assert kernel.value("sys.getfilesystemencoding()") == "ascii"
    kernel.must(f"label = {text!r}")
    server.script(python("print(label)"), f"It says {text}")
    assert f"It says {text}" in kernel.must(f"%hive is @label {text}").text
    assert server.last.prompt.count(text) == 2
    assert server.last.results == [text]
    kernel.must("stored = %hive_sql SELECT prompt, answer FROM runs ORDER BY started_at DESC LIMIT 1")
    assert kernel.value("list(stored.iloc[0])") == [f"is @label {text}", f"It says {text}"]


def test_a_wide_frame_makes_a_small_request_and_a_refusal_of_its_size_says_so(kernel, server):
    kernel.must("wide = pd.DataFrame(np.zeros((3, 10_000)))")
    server.otherwise = fail(400, "This model's maximum context length is 8 tokens", code="context_length_exceeded")
    assert "too large for the context" in kernel.run("%hive describe @wide").error
    prompt = server.requests[0].prompt
    assert "3 rows × 10,000 columns" in prompt
    assert "more columns left out" in prompt
    assert len(prompt) < 3000
    kernel.must("del wide")


def test_a_plot_is_shown_and_reaches_the_model_as_an_image(kernel, server):
    server.script(python("import matplotlib.pyplot as plt\nplt.plot([1, 2])"), "Here.")
    picture = kernel.must("%hive plot it").shown("image/png")
    assert server.last.messages[-1]["content"][-1]["image_url"]["url"] == f"data:image/png;base64,{picture}"
    assert json.dumps(server.last.body).count(picture[:40]) == 1


def test_a_change_in_place_does_not_reach_the_users_frame(kernel, server):
    kernel.must("df = pd.DataFrame({'day': [1, 2], 'n': [3, 5]}); _before = df.copy()")
    server.script(python("df.set_index('day', inplace=True); df.n.mean()"), "4")
    kernel.must("%hive what is the mean of df?")
    assert "4.0" in server.last.results[0]
    kernel.must("pd.testing.assert_frame_equal(df, _before)")


def test_code_for_a_new_cell_is_shown_and_the_notebooks_file_is_left_alone(kernel, server):
    notebook = kernel.folder / "open.ipynb"
    notebook.write_text('{"cells": []}')
    attempts = call(
        ("write_file", {"path": "open.ipynb", "content": "{}"}),
        ("python", {"code": "open('open.ipynb', 'w')"}),
        ("bash", {"command": "echo {} > open.ipynb"}),
    )
    server.script(tool("read_file", path="open.ipynb"), attempts, "```python\ndf.plot()\n```")
    assert "df.plot()" in kernel.run("%hive --role coder --approve auto add a cell that plots df", stdin=False).text
    assert notebook.read_text() == '{"cells": []}'


def test_endless_delegation_ends_at_the_turn_limit_or_the_budget_and_says_which(kernel, server):
    server.otherwise = lambda _: delegate(*[f"more {len(server.requests)} {n}" for n in range(5)], usage=(900, 10))
    assert "turn limit" in kernel.run("%hive --max-turns 1 go").error
    assert "budget of $0.02 is reached" in kernel.run("%hive --budget 0.02 go").error
    kernel.must("parents = %hive_sql SELECT DISTINCT parent FROM agents WHERE parent NOTNULL")
    assert kernel.value("list(parents.parent)") == ["coordinator"]


def test_the_total_covers_the_workers_on_screen_and_in_the_store(kernel, server):
    server.script(delegate("one", "two", usage=(40, 10)), Say("Both done.", usage=(40, 10)))
    for task in ("one", "two"):
        server.on(task, Say("Done.", usage=(900, 100)))
    shown = kernel.must("%hive go").text
    assert "2,100 tokens" in shown
    assert "$0.0023" in shown
    kernel.must("row = %hive_sql SELECT input_tokens + output_tokens, cost FROM runs ORDER BY started_at DESC LIMIT 1")
    assert kernel.value("row.iloc[0].tolist()") == [2100, pytest.approx(0.00232)]


def test_a_call_written_as_text_is_not_the_answer(kernel, server):
    server.script('{"name": "python", "arguments": {"code": "1 + 1"}}', "Two.")
    kernel.must("%hive --out answer add them")
    assert kernel.value("answer") == "Two."


def test_a_proxy_is_used_until_no_proxy_exempts_the_server(kernel, server):
    with ScriptedServer() as proxy:
        proxy.script("by proxy")
        server.script("directly")
        assert "by proxy" in kernel.run(f"%env HTTP_PROXY={proxy.address}\n%hive hello").text
        assert "directly" in kernel.run("%env NO_PROXY=127.0.0.1\n%hive hello again").text
    kernel.must("del os.environ['HTTP_PROXY'], os.environ['NO_PROXY']")


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_companys_ca_is_trusted_only_when_named(kernel, project, variable):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(project / "ca.pem")
    with ScriptedServer(context) as secure:
        secure.script("in confidence")
        assert "SSL_CERT_FILE" in kernel.run(f"%config Hive.base_url = '{secure.url}'\n%hive hello").error
        assert "in confidence" in kernel.run(f"%env {variable}={project / 'ca.pem'}\n%hive hello").text
    kernel.must(f"del os.environ[{variable!r}]")


def test_an_address_without_v1_is_shown_with_the_fix(kernel, server):
    server.script(Raw(b"404 page not found", 404))
    error = kernel.run(f"%config Hive.base_url = '{server.address}'\n%hive hello").error
    assert f"{server.address}/chat/completions" in error
    assert server.url in error


def test_amounts_are_stored_as_written(kernel, server):
    server.script("from $5 to $10")
    kernel.must("%hive range?\nstored = %hive_sql SELECT answer FROM runs ORDER BY started_at DESC LIMIT 1")
    assert kernel.value("stored.answer[0]") == "from $5 to $10"
