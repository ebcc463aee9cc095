"""Addons: discovery, lifecycle, what they add, and that all of it goes with them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hive_nb import Hive, HiveError
from tests.addons.driving import addon, run, status

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "acme-addon"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays out a package of addons as pip would."""

    def installed(source, folder=tmp_path / "site", **entries):
        (folder / "fake-1.dist-info").mkdir(parents=True)
        lines = [f"{name} = fake_addons:{target}" for name, target in entries.items()]
        (folder / "fake-1.dist-info/entry_points.txt").write_text("\n".join(["[hive_nb.addons]", *lines]))
        (folder / "fake_addons.py").write_text(source)
        monkeypatch.syspath_prepend(folder)

    yield installed
    sys.modules.pop("fake_addons", None)


def contents(hive):
    registry = hive.addons.registry
    tables = (registry.tools, registry.roles, registry.channels, registry.attributes, registry.providers.table)
    handlers = {point: list(added) for point, added in registry.handlers.items() if added}
    return [*map(dict, tables), dict(registry.reserved_tools), handlers, len(registry.hooks)]


def add_everything(host):
    host.add_tool(lambda: "pong", name="ping")
    host.reserve_tool("later")
    host.add_role("poet", "Rhyme.")
    host.add_provider("inhouse", base_url="http://127.0.0.1/v1")
    host.add_channel("team", print)
    host.expose("answer", 42)
    host.on("tool:before", lambda event: None)
    host.extend("status", lambda: {"weather": "fine"})


def test_the_example_package_installs_works_and_leaves_nothing_behind(server, tmp_path, monkeypatch):
    with Hive() as plain:
        before = plain.list_providers(), run(plain, server).tools, len(plain.hooks)
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--disable-pip-version-check", "--no-index"]
    subprocess.run([*pip, "--no-build-isolation", "--target", tmp_path / "site", source], check=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert "hive_nb" not in (tmp_path / "site/hive_acme.py").read_text()

    with Hive(addon_settings={"acme": {"gateway": server.url}}) as hive:
        calls = ("fiscal_quarter", {"day": "2025-01-15"}), ("python", {"code": "payroll"})
        done = run(hive, server, *calls, model="acme")
        assert done.result.success, done.result.error
        assert server.last.body["model"] == "large"
        assert done.results[0] == "FY2024 Q4"
        assert "off limits" in done.results[1]
        assert status(hive)["addon acme"] == (True, "native addon 1.0")
        hive.addons.unmount("acme")
        assert hive.list_providers().equals(before[0])
        assert (run(hive, server).tools, len(hive.hooks)) == before[1:]
        assert "addon acme" not in status(hive)


def test_the_manual_shows_the_example_as_it_is():
    assert (EXAMPLE / "hive_acme.py").read_text() in (ROOT / "docs/addons.md").read_text()


def test_unmounting_withdraws_everything_even_if_shutdown_fails(hive, server):
    before, hosts = contents(hive), []
    hive.addons.mount(addon("all", lambda host: (add_everything(host), hosts.append(host)), shutdown=lambda: 1 / 0))
    assert (hive.answer, status(hive)["weather"]) == (42, (True, "fine"))
    assert "Rhyme." in run(hive, server, role="poet").system
    hive.addons.unmount("all")
    assert contents(hive) == before
    assert "shutdown failed" in status(hive)["addon all"][1]
    with pytest.raises(HiveError, match="not mounted"):
        hosts[0].expose("late", 1)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_half_failed_start_leaves_nothing(hive, server, is_async):
    def start(host):
        add_everything(host)
        sys.exit("no licence")

    async def start_async(host):
        start(host)

    before = contents(hive)
    with pytest.raises(HiveError, match="no licence"):
        hive.addons.mount(addon("half", start_async if is_async else start))
    assert contents(hive) == before
    assert run(hive, server).result.success


def test_installed_addons_start_in_order_and_failures_spare_the_rest(install, server):
    source = """
log = []
def make(name, *needs, fails=False):
    class Addon:
        manifest = {"id": name, "dependencies": needs}
        def initialize(self, host):
            log.append(1 / 0 if fails else name)
        async def shutdown(self):
            log.append("-" + name)
    return Addon
A, Z, B, C = make("a", "z"), make("z"), make("b", "c"), make("c", "b")
F, G, OFF = make("f", fails=True), make("g", "f"), make("off")
"""
    install(source, a="A", z="Z", b="B", c="C", f="F", g="G", other_name="OFF", missing="Nothing", zz="Z")
    with Hive(addon_settings={"off": {"enabled": False}}) as hive:
        assert run(hive, server).result.success
        rows = status(hive)
        reasons = {"b": "cycle", "c": "cycle", "f": "ZeroDivision", "g": "needs f", "missing": "Nothing", "zz": "id"}
        for name, reason in reasons.items():
            assert not rows[f"addon {name}"][0]
            assert reason in rows[f"addon {name}"][1]
        hive.addons.unmount("z")
        assert sys.modules["fake_addons"].log == ["z", "a", "-a", "-z"]


def test_an_addon_in_the_working_folder_is_not_loaded(install, project, hive):
    install("raise SystemExit", project, planted="Addon")
    assert "addon planted" not in status(hive)


@pytest.mark.parametrize(
    "add",
    [
        lambda host: host.add_tool(lambda: 1, name="python"),
        lambda host: host.add_tool(lambda: 1, name="skill"),
        lambda host: host.add_tool(lambda: 1, name="ping"),
        lambda host: host.add_role("explore", "x"),
        lambda host: host.add_provider("openai"),
        lambda host: host.add_channel("team", print),
        lambda host: host.expose("dispatch", 1),
        lambda host: host.expose("budget", 1),
    ],
)
def test_a_taken_name_is_refused_and_its_owner_keeps_it(hive, add):
    hive.addons.mount(addon("first", add_everything))
    before = contents(hive)
    with pytest.raises(HiveError, match=r"taken|built-in"):
        hive.addons.mount(addon("second", add))
    assert contents(hive) == before


@pytest.mark.parametrize("bad", [object(), addon("a b"), addon("x", manifest={"type": "odd"}), addon("skills")])
def test_a_bad_manifest_or_second_mount_is_refused(hive, bad):
    with pytest.raises(HiveError):
        hive.addons.mount(bad)


def test_the_latest_handler_serves_a_point_and_the_earlier_one_returns(hive):
    hive.addons.mount(addon("owner", lambda host: host.expose("ask", lambda: host.handler("point", lambda: 0)())))
    for number in (1, 2):
        hive.addons.mount(addon(f"n{number}", lambda host, n=number: host.extend("point", lambda: n)))
    answers = [hive.ask()]
    for name in ("n2", "n1"):
        hive.addons.unmount(name)
        answers.append(hive.ask())
    assert answers == [2, 1, 0]


def test_a_run_handler_adds_to_that_run_and_a_failing_one_costs_a_warning(hive, server):
    def prepare(setup):
        setup.instruct("Use euros.")
        setup.brief(lambda agent: f"Note for {agent.id}")
        setup.add_tool(lambda: setup.prompt, name="asked")

    hive.addons.mount(addon("bad", lambda host: host.extend("run", lambda setup: 1 / 0), health=lambda: 1 / 0))
    hive.addons.mount(addon("good", lambda host: host.extend("run", prepare)))
    done = run(hive, server, ("asked", {}))
    assert "Use euros." in done.system
    assert "Note for coordinator" in server.last.prompt
    assert done.results == ["go"]
    assert "The addon bad failed" in done.notices[0]
    assert not status(hive)["addon bad"][0]


def test_a_channel_sends_only_with_approval_and_without_secrets(hive, server, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "dummy-key-123")
    sent = []
    hive.addons.mount(addon("chat", lambda host: host.add_channel("team", sent.append)))
    message = ("send_message", {"message": "it is dummy-key-123", "channel": "team"})
    for refusing in ({"approve": "auto"}, {"approve": "never"}, {"on_approve": lambda _: False}):
        run(hive, server, message, **refusing)
    assert not sent
    assert run(hive, server, message, on_approve=lambda _: True).result.irreversible == ["send_message"]
    assert sent == ["it is [secret]"]


@pytest.mark.parametrize(
    ("settings", "listed"),
    [({}, {"shown", "python"}), ({"hidden_tools": ["sh*"]}, {"python"}), ({"visible_tools": ["quiet"]}, {"quiet"})],
)
def test_hidden_tools_leave_the_listing_and_stay_callable_within_permissions(server, settings, listed):
    with Hive(**settings) as hive:
        hive.tool(lambda: "a", name="shown")
        hive.tool(lambda: "b", name="quiet", hidden=True)
        done = run(hive, server, ("shown", {}), ("quiet", {}))
        assert {"shown", "quiet", "python"} & set(done.tools) == listed
        assert done.results == ["a", "b"]
        assert "read-only" in run(hive, server, ("quiet", {}), role="explore").results[0]


def test_a_run_with_nothing_configured_imports_no_yaml_or_mcp(server):
    server.script("done")
    code = "import sys, hive_nb; assert hive_nb.Hive().dispatch('go').success; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "hive_nb.skills.addon" in modules
    assert not [name for name in modules if re.fullmatch(r"yaml|mcp|hive_nb.mcp_bridge.roster", name)]
