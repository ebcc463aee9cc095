"""Proxies, certificates and connections."""

import asyncio
import gc
import select
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import pytest
import trustme

from hive_nb import Hive
from hive_nb.providers.sockets import Socket
from tests.support.scripted import Raw, Say, ScriptedServer, wait_until


@pytest.fixture
def secure(server, tmp_path, monkeypatch):
    """A TLS server whose CA is in the file `secure.authority`."""
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with ScriptedServer(context) as scripted:
        scripted.authority, scripted.tls = tmp_path / "ca.pem", context
        authority.cert_pem.write_to_path(scripted.authority)
        scripted.script("secure")
        monkeypatch.setenv("HIVE_BASE_URL", scripted.url)
        yield scripted


def greet_in_http(client):
    request = client.recv(65536).decode()
    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    return request


def greet_in_socks(client, verdicts=(b"\x05\x02", b"\x01\x00", b"\x05\x00\x00\x01" + bytes(6))):
    """RFC 1928 and 1929: the method, the login, the destination."""
    heard = []
    for verdict in verdicts:
        heard.append(client.recv(65536))
        client.sendall(verdict)
    return heard


@contextmanager
def tunnel(port, tls=None, greet=greet_in_http):
    """A proxy to one port on loopback. Yields its address, and the requests that it was sent."""
    requests = []

    def relay(client, *_):
        client = tls.wrap_socket(client, server_side=True) if tls else client
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", port)) as far:
            requests.append(greet(client))
            other = {client: far, far: client}
            while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                other[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield f"{'https' if tls else 'http'}://me:sword%40fish@127.0.0.1:{proxy.server_address[1]}", requests
        proxy.shutdown()


@pytest.mark.parametrize("proxy_has_tls", [False, True])
def test_https_goes_through_a_proxys_tunnel_and_the_key_only_inside_it(secure, monkeypatch, proxy_has_tls):
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.authority))
    with tunnel(secure.server_port, secure.tls if proxy_has_tls else None) as (address, requests):
        monkeypatch.setenv("HTTPS_PROXY", address)
        with Hive(api_key="dummy-key") as hive:
            assert hive.dispatch("Hello").text == "secure"
    assert requests[0].startswith(f"CONNECT 127.0.0.1:{secure.server_port} ")
    assert "Basic bWU6c3dvcmRAZmlzaA==" in requests[0]  # me:sword@fish
    assert "dummy-key" not in requests[0]
    assert secure.last.headers["authorization"] == "Bearer dummy-key"
    assert "proxy-authorization" not in secure.last.headers


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_socks_proxy_gets_the_login_and_the_destination(secure, server, monkeypatch, scheme):
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.authority))
    far = secure if scheme == "https" else server
    server.script("secure")
    with tunnel(far.server_port, greet=greet_in_socks) as (address, requests), Hive(base_url=far.url) as hive:
        monkeypatch.setenv("ALL_PROXY", address.replace("http", "socks5"))
        assert hive.dispatch("Hello").text == "secure"
    destination = b"\x05\x01\x00\x01\x7f\x00\x00\x01" + far.server_port.to_bytes(2)
    assert requests == [[b"\x05\x01\x02", b"\x01\x02me\x0asword@fish", destination]]
    assert far.last.path == "/v1/chat/completions"
    assert "proxy-authorization" not in far.last.headers


@pytest.mark.parametrize(
    ("verdicts", "reason"),
    [
        ([b"\x05\x02", b"\x01\x01"], "refused the password"),
        ([b"\x05\x02", b"\x01\x00", b"\x05\x04\x00\x01" + bytes(6)], "HOST_UNREACHABLE"),
        ([b"HTTP/1.1 400 Bad Request\r\n\r\n"], "does not speak SOCKS"),
    ],
)
def test_a_socks_proxy_that_refuses_is_explained(hive, server, monkeypatch, verdicts, reason):
    hive.max_retries = 0
    with tunnel(server.server_port, greet=partial(greet_in_socks, verdicts=verdicts)) as (address, _):
        monkeypatch.setenv("ALL_PROXY", address.replace("http", "socks5"))
        result = hive.dispatch("Hello")
    assert reason in result.error
    assert "fish" not in result.error
    assert (result.cost.total, server.requests) == (0, [])


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
def test_a_proxy_is_used_until_no_proxy_exempts_the_server(hive, server, monkeypatch, variable):
    with ScriptedServer() as proxy:
        proxy.script("by proxy")
        server.script("directly")
        monkeypatch.setenv(variable, proxy.address.replace("://", "://me:swordfish@"))
        assert hive.dispatch("Hello").text == "by proxy"
        assert proxy.last.path == f"{server.url}/chat/completions"
        assert proxy.last.headers["proxy-authorization"].startswith("Basic ")
        monkeypatch.setenv("NO_PROXY", "example.invalid, 127.0.0.1")
        assert hive.dispatch("Hello").text == "directly"


def test_a_proxy_that_refuses_the_tunnel_is_named_without_its_password(secure, server, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", server.address.replace("://", "://me:swordfish@"))
    with Hive(max_retries=0) as hive:
        result = hive.dispatch("Hello")
    assert f"through the proxy {server.address}" in result.error
    assert "swordfish" not in result.error
    assert result.cost.total == 0


def test_a_proxy_that_wants_a_login_for_its_tunnel_is_asked_once(secure, monkeypatch):
    def refuse(client):
        client.recv(65536)
        client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")

    with tunnel(secure.server_port, greet=refuse) as (address, requests), Hive() as hive:
        monkeypatch.setenv("HTTPS_PROXY", address)
        result = hive.dispatch("Hello")
        wait_until(lambda: requests)
    assert "The proxy wants a login" in result.error
    assert (len(requests), result.cost.total) == (1, 0)


def test_a_bad_proxy_address_gets_one_line(hive, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "ftp://127.0.0.1")
    assert "proxy's address is not valid" in hive.dispatch("Hello").error


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_companys_ca_is_trusted_only_when_named(secure, hive, monkeypatch, variable):
    assert "name its PEM file in SSL_CERT_FILE" in hive.dispatch("Hello").error
    assert not secure.requests
    monkeypatch.setenv(variable, str(secure.authority))
    assert hive.dispatch("Hello").text == "secure"


def test_a_missing_ca_file_is_named_and_matters_only_for_https(secure, server, hive, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "absent.pem")
    assert "SSL_CERT_FILE names absent.pem" in hive.dispatch("Hello").error
    server.script("plain")
    hive.base_url = server.url
    assert hive.dispatch("Hello").text == "plain"


def test_an_agent_keeps_one_connection(bench, monkeypatch):
    accepted, accept = [], bench.server.get_request
    monkeypatch.setattr(bench.server, "get_request", lambda: accepted.append(1) or accept())
    model = bench.open("chat")
    for _ in range(3):
        bench.ask(model, "ok")
    assert len(accepted) == 1


def test_a_connection_that_the_server_closed_meanwhile_costs_no_failed_attempt(hive, server, monkeypatch):
    accepted, accept = [], server.get_request
    monkeypatch.setattr(server, "get_request", lambda: accepted.append(accept()) or accepted[-1])

    @hive.tool
    def hang_up() -> str:
        accepted[0][0].shutdown(socket.SHUT_RDWR)
        wait_until(lambda: accepted[0][0].fileno() < 0)
        return "done"

    server.script(Say(calls=[("hang_up", {})]), "fine")
    hive.max_retries = 0
    result = hive.dispatch("Go")
    assert (result.error, result.text) == (None, "fine")
    assert len(accepted) == 2


def test_megabytes_cross_both_ways_over_tls(secure, hive, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.authority))
    words = "word " * 200_000
    secure.on("Echo", Say(reasoning=words, text="echoed"))
    thought = []
    assert hive.dispatch(f"{words}Echo", on_reasoning=thought.append).text == "echoed"
    assert thought == [words]
    assert secure.last.prompt.endswith(f"{words}Echo")


def test_an_address_with_spaces_and_accents_is_escaped_once(hive, server):
    server.script("found")
    hive.base_url = f"{server.address}/caf\u00e9 a%20b/v1?v=1 2"
    assert hive.dispatch("Hello").text == "found"
    assert server.last.path == "/caf%C3%A9%20a%20b/v1/chat/completions?v=1%202"
    assert server.last.headers["host"] == server.address.removeprefix("http://")


def test_a_damaged_compressed_reply_is_tried_again(hive, server):
    server.script(Raw(b"not gzip", headers={"content-encoding": "gzip"}), "fine")
    assert hive.dispatch("Hello").text == "fine"


def test_stop_in_mid_stream_hangs_up(hive, server):
    server.script(Say("one two three", pause=30), "fine")
    for event in hive.stream("Count"):
        if type(event).__name__ == "TextDelta":
            break
    assert (hive.last.status, hive.last.estimated) == ("stopped", True)
    assert hive.dispatch("Again").text == "fine"


def test_any_text_crosses_in_an_ascii_locale_and_only_what_is_used_is_imported(server, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    text = "12公斤 Zoë 😀"
    server.script(text)
    code = f"""
import sys
from hive_nb import Hive
with Hive() as hive:
    assert hive.dispatch({text!a}).text == {text!a}
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=30)
    assert server.last.prompt.endswith(text)
    unused = {"genai_prices", "httpx", "httpcore", "hive_nb.providers.wire.gemini", "hive_nb.providers.local"}
    assert unused.isdisjoint(loaded.split())


def test_stop_at_any_step_of_connecting_leaves_no_socket():
    async def stop_after(steps):
        opened = Socket()
        connecting = asyncio.create_task(opened.connect(*listener.getsockname()))
        for _ in range(steps):
            await asyncio.sleep(0)
        connecting.cancel()
        await asyncio.wait([connecting])
        opened.abort()
        await asyncio.sleep(0.03)

    gc.disable()  # A collection would close it, some day.
    try:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            for steps in range(1, 15):
                asyncio.run(stop_after(steps))
            assert [c for c in psutil.Process().net_connections() if c.raddr == listener.getsockname()] == []
    finally:
        gc.enable()
