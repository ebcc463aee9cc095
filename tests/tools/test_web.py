"""Names resolve from a table and every connection is turned to the test's own server, guard or no guard."""

import gzip
import json
import socket
import ssl
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
import trustme

from hive_nb.tools import downloads
from tests.support.scripted import Raw, ScriptedServer, call, tool

PUBLIC = "11.0.0.1"
PAGE = """<html><head><meta charset="windows-1252"><title>Café</title><script>noise()</script></head>
<body><nav>noise</nav><h1>Prices</h1><p hidden>noise</p><p>See <a href="/more">more</a> &amp; pay_now.</p>"""


def page(body, kind="text/plain", **headers):
    return Raw(body, 200, {"content-type": kind} | {k.replace("_", "-"): v for k, v in headers.items()})


def redirect(to):
    return Raw(b"", 302, {"location": to})


@pytest.fixture
def web(server, monkeypatch):
    real_connect, real_lookup = socket.socket.connect, socket.getaddrinfo

    def look_up(host, port, *args, **options):
        host = host.decode() if isinstance(host, bytes) else host
        if host == "127.0.0.1":
            return real_lookup(host, port, *args, **options)
        world.lookups.append(host)
        found = world.names.get(host, [PUBLIC])
        found = found.pop(0) if found and isinstance(found[0], list) else found
        if not found:
            raise socket.gaierror(socket.EAI_NONAME, "unknown name")
        return [
            (socket.AF_INET6, 1, 6, "", (ip, 0, 0, 0)) if ":" in ip else (socket.AF_INET, 1, 6, "", (ip, 0))
            for ip in found
        ]

    def connect(self, address):
        if address == ("127.0.0.1", server.server_port):
            return real_connect(self, address)
        world.connections.append(address[0])
        if self.family != socket.AF_INET:
            raise ConnectionRefusedError
        return real_connect(self, ("127.0.0.1", world.site.server_port))

    with ScriptedServer() as site:
        world = SimpleNamespace(site=site, names={}, lookups=[], connections=[])
        monkeypatch.setattr(socket, "getaddrinfo", look_up)
        monkeypatch.setattr(socket.socket, "connect", connect)
        monkeypatch.delenv("SEARXNG_URL", raising=False)
        yield world


def fetch(use, url="http://a.test/", **arguments):
    return use("web_fetch", url=url, answer=True, **arguments)


def test_a_page_comes_as_readable_untrusted_text(use, web):
    web.site.script(page(gzip.compress(PAGE.encode("cp1252")), "text/html", content_encoding="gzip"))
    warning, text = fetch(use).split("\n", 1)
    assert "Untrusted" in warning
    assert text == "http://a.test/\n\nCafé\n\n# Prices\n\nSee [more](http://a.test/more) & pay_now."


def test_each_host_asks_once_a_run_redirects_included(use, web):
    web.site.script(page(b"1"), page(b"2"), redirect("http://b.test/x"), page(b"3"))
    together = call(("web_fetch", {"url": "http://a.test/1"}), ("web_fetch", {"url": "http://A.test/2"}))
    results = use.run(together, tool("web_fetch", url="http://a.test/3"), answer=True)
    assert results[-1].endswith("http://b.test/x\n\n3")
    assert [(a.kind, a.contained) for a in use.asked] == [("fetch:a.test", False), ("fetch:b.test", False)]


def test_without_approval_not_even_the_name_is_looked_up(use, web):
    assert "nobody is there" in use("web_fetch", url="http://a.test/")
    assert "declined" in use("web_fetch", url="http://a.test/", answer=False)
    assert web.lookups == web.connections == []


def test_names_that_resolve_to_private_addresses_are_refused(use, web):
    private = "127.0.0.1 10.1.2.3 172.16.5.5 192.168.7.7 169.254.7.7 100.64.7.7 0.0.0.0 224.0.7.7"
    private += " ::1 fe80::7 fd00::7 fec0::7 ::ffff:127.0.0.1 64:ff9b::a01:203 2002:7f00:1::"
    web.names = {f"h{n}.test": [PUBLIC, address] for n, address in enumerate(private.split())}
    use.run(call(*[("web_fetch", {"url": f"http://{name}/"}) for name in web.names]), answer=True)
    assert ["private, loopback" in result for result in use.server.last.results] == [True] * len(web.names)
    assert web.connections == []


def test_loopback_is_refused_after_a_redirect_too(use, web):
    assert "web_hosts" in fetch(use, web.site.address)
    assert not use.asked
    web.site.script(redirect(web.site.address))
    assert "web_hosts" in fetch(use)
    assert web.connections == [PUBLIC]


def test_a_listed_host_needs_no_approval_and_lends_its_right_to_no_other(use, web, monkeypatch):
    monkeypatch.setenv("HIVE_WEB_HOSTS", '["127.0.0.1"]')
    web.names["inner.test"] = ["127.0.0.1"]
    web.site.script(page(b"hello"), redirect(f"http://inner.test:{web.site.server_port}/"))
    assert use("web_fetch", url=web.site.address).endswith("hello")
    assert "inner.test is a private" in fetch(use, web.site.address)


def test_the_connection_goes_to_the_address_that_was_checked(use, web):
    web.names["a.test"] = [[PUBLIC], ["127.0.0.1"]]
    web.site.script(page(b"hello"))
    assert fetch(use).endswith("hello")
    assert (web.connections, web.site.last.headers["host"]) == ([PUBLIC], "a.test")


def test_the_certificate_is_checked_against_the_name(use, web, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("a.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with ScriptedServer(context) as web.site:
        web.site.script(page(b"hello"))
        assert fetch(use, "https://a.test/").endswith("hello")
        assert "certificate" in fetch(use, "https://b.test/")


def test_a_proxy_is_used_but_not_for_private_names(use, web, monkeypatch):
    monkeypatch.setenv("http_proxy", web.site.address)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    web.names["inner.test"] = ["10.1.2.3"]
    web.site.script(page(b"hello"))
    assert fetch(use).endswith("hello")
    assert "private" in fetch(use, "http://inner.test/")
    assert [request.path for request in web.site.requests] == ["http://a.test/"]


@pytest.mark.parametrize(
    "url",
    [
        "ftp://a.test/",
        "a.test",
        "http://",
        "http://a.test:99999/",
        "http://me@a.test/",
        "http://a.test/\r\nx",
    ],
)
def test_a_bad_address_is_explained(use, web, url):
    assert "must be an http" in fetch(use, url)
    assert web.connections == []


def test_a_secret_never_leaves_in_an_address_or_query(use, web, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "dummy pass+1")
    monkeypatch.setenv("SEARXNG_BASE_URL", web.site.address)
    for form in ("dummy pass+1", "dummy%20pass+1", "dummy+pass%2B1"):
        assert "key or password" in fetch(use, f"http://a.test/?q={form}")
    assert "key or password" in use("web_search", query="is dummy pass+1 strong")
    assert web.connections == []


def test_downloads_are_bounded_and_paged(use, web):
    bomb = page(gzip.compress(b"a" * (64 << 20), 1), content_encoding="gzip")
    web.site.script(bomb, bomb)
    assert fetch(use).endswith("5,212,880 more characters: continue with offset=30000.]")
    assert fetch(use, offset=5_242_870).endswith("\naaaaaaaaaa\n[Only the first 5 MB of the page were read.]")


def test_failures_are_one_line(use, web, monkeypatch):
    web.site.script(Raw(b"", 404), page(b"%PDF", "application/pdf"), page(b"xx", content_encoding="gzip"))
    web.site.script(*[redirect("/again")] * 6)
    for cause in ("404 Not Found", "application/pdf, not text", "failed", "5 redirects"):
        assert cause in fetch(use)
    web.names["gone.test"] = []
    assert "unknown name" in fetch(use, "http://gone.test/")
    monkeypatch.setattr(downloads, "SECONDS", 0.3)
    web.site.script(lambda _: web.site.closing.wait(30) and page(b"late"))
    assert "did not answer" in fetch(use)


def test_search_is_offered_only_when_set_up(use, web):
    use("env")
    assert "web_fetch" in use.server.last.tools
    assert "web_search" not in use.server.last.tools


@pytest.mark.parametrize("service", ["TAVILY", "BRAVE", "SEARXNG"])
def test_each_search_service(use, web, monkeypatch, service):
    monkeypatch.setenv(f"{service}_BASE_URL", web.site.address + "/")
    monkeypatch.setenv(f"{service}_API_KEY", "dummy-key")
    results = [{"title": "Q&A", "url": "http://a.test/", "content": "a < b"}] * 3
    brave = [{"title": "Q&amp;A", "url": "http://a.test/", "description": "<strong>a</strong> &lt; b"}] * 3
    answer = {"web": {"results": brave}} if service == "BRAVE" else {"results": results}
    web.site.script(page(json.dumps(answer).encode()), Raw(b"", 403), page(b"<html>"))
    assert use("web_search", query="a&b=c", count=1).endswith("in it.]\nQ&A\nhttp://a.test/\na < b")
    request = web.site.last
    address = urlsplit(request.path)
    sent = (address.path, request.body or parse_qs(address.query))
    key = request.headers.get("authorization") or request.headers.get("x-subscription-token")
    assert (*sent, key) == {
        "TAVILY": ("/search", {"query": "a&b=c", "max_results": 1}, "Bearer dummy-key"),
        "BRAVE": ("/res/v1/web/search", {"q": ["a&b=c"], "count": ["1"]}, "dummy-key"),
        "SEARXNG": ("/search", {"q": ["a&b=c"], "format": ["json"]}, None),
    }[service]
    assert f"403: tell the user to check {service}_" in use("web_search", query="x")
    assert "not a list of results" in use("web_search", query="x")
