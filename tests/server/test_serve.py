import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from hive_nb import Hive
from tests.server.serving import TOKEN, request_frame
from tests.support.scripted import Say, delegate, fail, python, tool, wait_until


def said(request):
    return [message["content"] for message in request.messages if message["role"] != "system"]


def text_of(events):
    return "".join(data["text"] for name, data in events if name == "agent.text-delta" and "workerId" not in data)


@pytest.fixture
def notebook(site):
    """Another process's Hive on the same project."""
    options = {"model": "custom:scripted", "base_url": site.model.url, "home": site.home, "project": site.project}
    with Hive(**options) as hive:
        yield hive


def status_of(notebook, prompt):
    return notebook.sql("select status from runs where prompt = ?", [prompt])["status"].tolist()


def test_only_health_and_webhooks_need_no_token(served):
    with httpx.Client(base_url=served.url, trust_env=False) as stranger:
        assert stranger.get("/health").json()["status"] == "ok"
        for path in ("/api/sessions", "/api/plugins", "/files/x", "/openapi.json", "/nothing"):
            assert stranger.get(path).status_code == 401
        wrong = stranger.post("/api/chat", json={"message": "hi"}, headers={"authorization": "Bearer wrong"})
        assert (wrong.status_code, list(wrong.json())) == (401, ["error"])
        assert stranger.get("/api/plugins", params={"apiKey": TOKEN}).status_code == 200
    for path in ("chat", "admin"):
        with pytest.raises(InvalidStatus, match="401"), connect(served.address(path) + "x", proxy=None):
            pass
    assert TOKEN not in served.log


def test_a_foreign_origin_or_host_is_refused_even_with_the_token(served):
    for headers in ({"origin": "https://other.example"}, {"origin": "null"}, {"host": "other.example"}):
        assert served.http.get("/api/plugins", headers=headers).status_code == 403
    assert served.http.get("/api/plugins", headers={"origin": served.url}).status_code == 200
    with pytest.raises(InvalidStatus, match="403"):
        served.socket(origin="https://other.example")


def test_a_session_is_continued_listed_read_and_erased(served, site):
    assert served.chat("first", "a/b").json() == {"response": "Hello there.", "sessionId": "a/b"}
    served.chat("second", "a/b")
    assert said(site.model.last) == ["first", "Hello there.", "second"]
    assert {"id": "a/b", "messageCount": 4} in served.http.get("/api/sessions").json()["sessions"]
    messages = served.http.get("/api/sessions/a%2Fb").json()["session"]["messages"]
    assert messages[1:3] == [{"role": "assistant", "content": "Hello there."}, {"role": "user", "content": "second"}]
    assert [served.http.delete("/api/sessions/a%2Fb").json()["success"] for _ in range(2)] == [True, False]
    assert served.http.get("/api/sessions/a%2Fb").status_code == 404
    served.chat("third", "a/b")
    assert said(site.model.last) == ["third"]
    assert served.chat("hi").json()["sessionId"] == "default"


def test_a_notebooks_turns_and_deletions_on_the_same_session_are_seen(served, site, notebook):
    served.chat("one", "both")
    notebook.dispatch("two", session="both")
    served.chat("three", "both")
    assert said(site.model.last)[::2] == ["one", "two", "three"]
    notebook.sessions.delete("both")
    served.chat("four", "both")
    assert said(site.model.last) == ["four"]
    assert notebook.sessions.show("both")["prompt"].tolist() == ["four"]


def test_an_addons_turns_on_the_same_session_are_seen(served, site):
    for prompt in ("one", "three"):
        served.http.post("/webhook/sample/channel", content=prompt)
        served.chat("mine", "channel")
    assert said(site.model.last)[::2] == ["one", "mine", "three", "mine"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"[]", 400),
        (b"[" * 100_000, 400),
        (b'{"message": " "}', 400),
        (b'{"message": 3}', 400),
        (b'{"message": "hi", "sessionId": "a\\nb"}', 400),
        (b'{"message": "half \\ud800 a pair"}', 200),
        (json.dumps({"message": "x" * 100_001}).encode(), 413),
        (b" " * 2_200_000, 413),
    ],
    ids=range(9),
)
def test_bad_bodies_get_one_clear_error(served, body, status):
    for content in (body, iter([body])):
        response = served.http.post("/api/chat", content=content)
        assert response.status_code == status
        assert ("error" in response.json()) == (status != 200)


def test_a_failed_run_is_an_error_and_http_approves_nothing(served, site):
    site.model.on("break", fail(400, "no such model"))
    response = served.chat("break", "failing")
    assert response.status_code == 502
    assert "no such model" in response.json()["error"]
    site.model.on("save", delegate("write it", role="general"), "Not saved.")
    site.model.on("write it", tool("write_file", path="unasked.txt", content="x"), "Refused.")
    assert "--approve auto" in served.chat("save", "failing").json()["error"]
    assert not (site.project / "unasked.txt").exists()


def test_one_session_queues_while_another_runs_and_a_full_queue_refuses(served, site):
    release = threading.Event()
    site.model.on("hold on", Say("Held.", wait=release))
    with served.socket() as client:
        for prompt in ("hold on", *(f"queued {n}" for n in range(31))):
            client.result("chat.send", prompt=prompt, threadId="queue")
        assert served.chat("one too many", "queue").status_code == 429
        assert served.chat("elsewhere", "not-queued").status_code == 200
        assert not any(request.prompt.startswith("queued") for request in site.model.requests)
        release.set()
        assert all(client.until()[-1][1]["success"] for _ in range(32))
    assert said(site.model.last)[::2] == ["hold on", *(f"queued {n}" for n in range(31))]


def test_events_have_the_sdks_names_and_fields(served, site):
    site.model.on("lead", delegate("look around"), Say("It is 4.", reasoning="Hm."))
    site.model.on("look around", tool("double", number=2), "Four.")
    with served.socket() as client:
        thread = client.result("chat.send", prompt="lead", unknown=1)["threadId"]
        events = client.until()
    named = dict(events)
    assert events[0] == ("agent.start", {"threadId": thread, "agentType": "coordinator"})
    assert all(data["threadId"] == thread for _, data in events)
    assert text_of(events) == "It is 4."
    numbers = [data["seq"] for _, data in events if "seq" in data]
    assert numbers == list(range(1, len(numbers) + 1))
    assert named["agent.reasoning"]["text"] == "Hm."
    assert named["agent.worker-start"].items() >= {"description": "look around", "workerType": "explore"}.items()
    assert named["agent.worker-complete"]["success"]
    assert (named["agent.tool-call"]["args"], named["agent.tool-call"]["workerId"]) == ({"number": 2}, "w1")
    assert next(data["result"] for name, data in events if name == "agent.tool-result") == "4"
    assert named["agent.complete"]["usage"] == {"input": 400, "output": 40}


def test_a_retried_reply_is_not_doubled(served, site):
    site.model.on("again", Say("one two", cut=True), "one two three")
    with served.socket() as client:
        client.result("chat.send", prompt="again")
        assert text_of(client.until()) == "one two three"


@pytest.mark.parametrize("answer", ["Yes", "no", "perhaps"])
def test_questions_and_approvals_are_answered_on_the_socket(served, site, answer):
    name = f"{answer}.html"
    site.model.on(f"{answer}?", tool("ask_user", question="Which?", options=["a"]), delegate(name, role="general"), ".")
    site.model.on(name, tool("write_file", path=name, content="<b>"), tool("send_file", path=name), "Done.")
    with served.socket() as client, served.socket() as other:
        client.result("chat.send", prompt=f"{answer}?")
        question = client.until("agent.ask-user")[-1][1]
        assert (question["question"], question["options"]) == ("Which?", [{"label": "a"}])
        assert other.request("chat.answerAskUser", askId=question["askId"], answer="b")["error"]["code"] == "NOT_FOUND"
        client.result("chat.answerAskUser", askId=question["askId"], answer="a")
        approval = client.until("agent.ask-user")[-1][1]
        assert name in approval["question"]
        client.result("chat.answerAskUser", askId=approval["askId"], answer=answer)
        events = dict(client.until())
    assert site.model.last.results[0] == "a"
    assert (site.project / name).exists() == (answer == "Yes")
    if answer == "Yes":
        file = served.http.get(events["agent.file"]["src"])
        assert (file.text, file.headers["content-security-policy"]) == ("<b>", "sandbox")


def test_code_never_runs_in_the_server_itself(served, site):
    site.model.on("in kernel", python("open('escaped', 'w')", in_kernel=True), "No.")
    with served.socket() as client:
        client.result("chat.send", prompt="in kernel")
        assert "agent.ask-user" not in dict(client.until())
    assert not (site.project / "escaped").exists()


def test_an_addons_blocking_tool_holds_up_nobody(served, site):
    site.model.on("be slow", Say(calls=[("dawdle", {})], wait=0.3), "Done.")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(served.chat, "be slow", "slow")
        wait_until((site.project / "dawdling").exists)
        assert served.http.post("/api/chat", json={"message": "quick"}, timeout=20).status_code == 200
        (site.project / "go").touch()
        assert slow.result().json()["response"] == "Done."


def test_cancel_ends_the_run_and_its_queue(served, site):
    site.model.on("endless", Say("word " * 2000, pause=0.02))
    with served.socket() as client:
        client.result("chat.send", prompt="endless", threadId="cancelled")
        client.result("chat.send", prompt="never sent", threadId="cancelled")
        client.until("agent.text-delta")
        assert client.result("chat.cancel", threadId="cancelled") == {"threadId": "cancelled", "cancelled": True}
        assert [client.until()[-1][1]["cancelled"] for _ in range(2)] == [True, True]
    assert all(request.prompt != "never sent" for request in site.model.requests)


def test_a_client_that_leaves_stops_its_run(served, site, notebook):
    for prompt in ("leave socket", "leave http"):
        site.model.on(prompt, Say("word " * 3000, pause=0.02))
    with served.socket() as client:
        client.result("chat.send", prompt="leave socket")
        client.until("agent.text-delta")
    body = b'{"message": "leave http", "sessionId": "leaving"}'
    with socket.create_connection(("127.0.0.1", httpx.URL(served.url).port)) as plain:
        head = f"POST /api/chat?token={TOKEN} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n"
        plain.sendall(head.encode() + body)
        wait_until(lambda: site.model.last.prompt == "leave http")
    wait_until(lambda: status_of(notebook, "leave socket") == status_of(notebook, "leave http") == ["stopped"])


def test_a_client_that_reads_nothing_holds_up_nobody_and_is_dropped(served):
    frame = json.dumps({"id": "x" * 1_000_000, "type": "req", "method": "none"})

    def send_until_dropped():
        with suppress(ConnectionClosed):
            for _ in range(40):
                deaf.connection.send(frame)

    with served.socket(max_queue=1, close_timeout=0.1) as deaf:
        threading.Thread(target=send_until_dropped, daemon=True).start()
        try:
            wait_until(lambda: "was dropped" in served.log)
            assert served.chat("still there?", "not-deaf").status_code == 200
        finally:
            with suppress(OSError):
                deaf.connection.socket.shutdown(socket.SHUT_RDWR)  # The thread may be stuck in its send.


def test_bad_frames_are_ignored_or_refused_and_the_socket_lives_on(served):
    values = st.recursive(st.none() | st.integers() | st.text(max_size=5), lambda inner: st.lists(inner, max_size=2))
    names = ["id", "limit", "level", "sinceId", "date", "provider", "threadId", "askId", "answer", "attachments"]
    methods = ["chat.send", "chat.cancel", "chat.answerAskUser", "log.tail", "log.getHistory", "config.update"]
    with served.socket() as chat, served.socket("admin") as admin:
        for frame in ("", "{", "[]", '{"type": "req"}', b"\xff"):
            chat.connection.send(frame)
        assert chat.request("chat.sned")["error"]["code"] == "NOT_FOUND"
        assert chat.request("chat.send", prompt="")["error"]["code"] == "VALIDATION"

        @settings(max_examples=60)
        @given(st.sampled_from(methods), st.dictionaries(st.sampled_from(names), values))
        def never_an_internal_error(method, params):
            response = (chat if method.startswith("chat") else admin).request(method, **params)
            assert response["success"] or response["error"]["code"] != "INTERNAL"

        never_an_internal_error()


def test_a_flood_of_frames_is_refused(served):
    with served.socket(max_queue=None) as client:
        for _ in range(20):
            for _ in range(1000):
                client.connection.send(request_frame("chat.cancel", threadId="none"))
            if any("Slow down" in reply for reply in [client.connection.recv(30) for _ in range(1000)]):
                return
    pytest.fail("never refused")


def test_an_upload_stays_in_its_folder_and_can_be_attached(served, site):
    saved = served.http.post("/api/upload", files={"file": ("../../sales.csv", b"a,b\n")}).json()
    assert (site.project / "uploads" / saved["savedName"]).read_bytes() == served.http.get(saved["src"]).content
    assert (saved["size"], saved["mimeType"], saved["type"]) == (4, "text/csv", "file")
    assert served.http.post("/api/upload", files={"file": ("big", bytes(10 * 2**20 + 1))}).status_code == 413
    (site.project / "private.txt").write_text("private")
    (site.project / "uploads" / f"{'0' * 16}-link").symlink_to(site.project / "private.txt")
    for name in ("..%2Fprivate.txt", f"{'0' * 16}-link"):
        assert served.http.get(f"/files/{name}").status_code == 404
    with served.socket() as client:
        assert not client.request("chat.send", prompt="read", attachments=[{"path": "private.txt"}])["success"]
        client.result("chat.send", prompt="read", attachments=[saved])
        client.until()
    assert saved["path"] in site.model.last.prompt


def test_webhooks_reach_their_addon_with_no_token(served):
    def post(path, **headers):
        return httpx.post(f"{served.url}/webhook/{path}", content=b"abc", headers=headers, trust_env=False)

    signed = post("sample/shop", **{"X-Signature": "right", "host": "tunnel.example"})
    assert signed.json() == {"app": "shop", "size": 3, "config": {}}
    assert [post(path).status_code for path in ("sample/shop", "other/shop", "sample/broken")] == [401, 404, 500]
    assert "inner detail" not in post("sample/broken").text


def test_admin_methods(served, site):
    served.chat("hi", "administered")
    with served.socket("admin") as admin:
        status = admin.result("status.get")
        assert (status["agent"]["currentProvider"], status["server"]["port"]) == ("custom", httpx.URL(served.url).port)
        assert admin.result("config.get")["auth"]["apiKey"] == "***sts"
        assert {"id": "sample", "name": "sample", "version": "1.2"} in admin.result("plugin.list")
        assert "anthropic" in [provider["id"] for provider in admin.result("provider.list")]
        assert [model["id"] for model in admin.result("provider.getModels", providerId="custom")] == ["scripted"]
        assert len(admin.result("session.get", id="administered")["messages"]) == 2
        assert admin.result("session.delete", id="administered") == {"success": True}
        assert "pip" in admin.request("plugin.install", source="anything")["error"]["message"]

        assert admin.result("provider.testKey", providerId="custom", apiKey="dummy-trial")["valid"]
        assert site.model.last.headers["authorization"] == "Bearer dummy-trial"
        assert not admin.request("config.update", provider={"baseUrl": f"{site.model.address}/other"})["success"]
        admin.result("config.update", provider={"model": "other"})
        assert admin.until("config.changed")[-1][1] == {"keys": ["provider"]}
        served.chat("which model?", "administered")
        assert site.model.last.body["model"] == "other"
        admin.result("config.update", provider={"model": "scripted"})

        admin.result("log.subscribe")
        site.model.on("log this", fail(400, "bad key dummy-shop-key-123456"))
        served.chat("log this", "logged")
        entry = admin.until("log")[-1][1]
        assert "bad key [secret]" in entry["message"]
        assert admin.result("log.getHistory", level="warn", query="LOGGED") == admin.result("log.tail", limit=1)
        assert admin.result("log.tail", sinceId=entry["id"]) == []
        assert entry in admin.result("log.getByDate", date=admin.result("log.listDates")[0])


def test_schemathesis_finds_no_server_error(served):
    schema = schemathesis.openapi.from_dict(served.http.get("/openapi.json").json())
    operations = [result.ok() for result in schema.get_all_operations()]
    checks = [schemathesis.checks.not_a_server_error, schemathesis.checks.response_schema_conformance]
    assert len(operations) == 9
    for operation in operations:
        modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

        @settings(max_examples=12)
        @given(st.one_of(modes))
        def holds(case):
            case.call_and_validate(served.url, headers={"Authorization": f"Bearer {TOKEN}"}, checks=checks)

        holds()


def test_a_flood_with_no_token_is_refused_and_costs_the_tokens_holder_nothing(served):
    with socket.create_connection(("127.0.0.1", httpx.URL(served.url).port), 30) as plain:
        request = b"GET /health HTTP/1.1\r\nhost: localhost\r\n"
        plain.sendall((request + b"\r\n") * 800 + request + b"connection: close\r\n\r\n")
        assert b"HTTP/1.1 429" in plain.makefile("rb").read()
    assert served.http.get("/health").status_code == 200
    time.sleep(0.3)  # The allowance refills for other tests.
