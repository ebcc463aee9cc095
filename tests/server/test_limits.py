"""A real server whose limits are lowered, so that they are quick to reach."""

import socket
import threading
from contextlib import ExitStack

import httpx
import pytest

from tests.server.conftest import make_site
from tests.server.serving import TOKEN, Served
from tests.support.scripted import Say, ScriptedServer, wait_until

pytestmark = pytest.mark.xdist_group("server-limits")
LOWERED = """
from hive_nb.server import chats, guard
guard.MOST_CONNECTIONS, guard.MOST_ANONYMOUS_CONNECTIONS, guard.BODY_SECONDS, chats.MOST_CHATS = 8, 2, 1, 3
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with ScriptedServer() as model:
        site = make_site(folder := tmp_path_factory.mktemp("site"), model)
        (folder / "packages" / "sitecustomize.py").write_text(LOWERED)
        with Served("serve", **site.options) as started:
            started.site, model.otherwise = site, "Hello."
            yield started
            assert "Traceback" not in started.log


def half_a_request(served, path, headers=""):
    link = socket.create_connection(("127.0.0.1", httpx.URL(served.url).port), timeout=30)
    link.sendall(f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 100\r\n{headers}\r\n{{".encode())
    return link


def test_past_the_most_connections_one_must_close_first(served):
    with ExitStack() as open_sockets:
        for _ in range(8):
            open_sockets.enter_context(served.socket())
        refused = served.http.get("/health")
        assert (refused.status_code, "8 connections" in refused.text) == (503, True)
    wait_until(lambda: served.http.get("/health").status_code == 200)


def test_callers_with_no_token_fill_only_their_own_share(served):
    with httpx.Client(trust_env=False) as stranger:
        with half_a_request(served, "/webhook/sample"), half_a_request(served, "/webhook/sample"):
            wait_until(lambda: stranger.get(f"{served.url}/health").status_code == 503, 5)
            assert served.http.get("/health").status_code == 200
        wait_until(lambda: stranger.get(f"{served.url}/health").status_code == 200)


def test_a_body_that_never_ends_is_given_up(served):
    with half_a_request(served, "/api/chat", f"Authorization: Bearer {TOKEN}\r\n") as link:
        assert link.recv(100).startswith(b"HTTP/1.1 408")


def test_past_the_most_chats_one_must_end_first(served):
    release = threading.Event()
    served.site.model.on("hold on", *[Say("Held.", wait=release)] * 3)
    with served.socket() as client:
        for session in "abc":
            client.result("chat.send", prompt="hold on", threadId=session)
        refused = served.chat("one too many", "d")
        assert (refused.status_code, "3 chats" in refused.text) == (503, True)
        release.set()
        assert all(client.until()[-1][1]["success"] for _ in range(3))
    assert served.chat("now there is room", "d").status_code == 200


def test_an_upload_may_reach_its_limit_and_the_folders_but_not_pass_them(served):
    def upload(size):
        return served.http.post("/api/upload", files={"file": ("data", bytes(size))}).status_code

    assert (upload(10 * 2**20), upload(10 * 2**20 + 1)) == (200, 413)
    with (served.site.project / "uploads" / "sparse").open("wb") as file:
        file.truncate(2**30 - 10 * 2**20 - 5)
    assert (upload(6), upload(5), upload(1)) == (409, 200, 409)


def test_a_body_of_no_stated_length_is_held_to_the_limit(served):
    assert served.http.post("/api/chat", content=iter([b" " * 2**20] * 2 + [b"{}"])).status_code == 413
