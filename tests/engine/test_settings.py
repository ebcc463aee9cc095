from concurrent.futures import ThreadPoolExecutor

import pytest

from hive_nb import Hive
from hive_nb.engine.events import Notice


@pytest.fixture
def home(tmp_path):
    (tmp_path / "hive-home").mkdir()
    return tmp_path / "hive-home"


def test_later_sources_win(home, project, monkeypatch):
    hive = Hive()

    def budget(**overrides):
        return hive.configuration(overrides=overrides).settings.budget

    assert budget() == 2
    (home / "hive.toml").write_text("budget = 3")
    assert budget() == 3
    (project / "hive.toml").write_text("budget = 4")
    assert hive.trust() == ["hive.toml"]
    assert budget() == 4
    monkeypatch.setenv("HIVE_BUDGET", "5")
    assert budget() == Hive().budget == 5
    hive.budget = 2.0
    assert budget() == 2
    assert budget(budget=7) == 7


def test_a_projects_configuration_is_ignored_until_trusted_and_again_once_edited(hive, server, project):
    server.otherwise = "ok"

    def notices():
        return [event.text for event in hive.stream("go") if isinstance(event, Notice)]

    (project / "hive.toml").write_text('approve = "auto"')
    (project / ".env").write_text("HIVE_MAX_WORKERS=3")
    assert ["%hive_trust" in notice for notice in notices()] == [True]
    assert (Hive().approve, Hive().max_workers) == ("ask", 16)
    hive.trust()
    assert (notices(), Hive().approve, Hive().max_workers) == ([], "auto", 3)
    (project / "hive.toml").write_text('approve = "auto"\nbudget = 99')
    assert (len(notices()), Hive().approve) == (1, "ask")


def test_the_project_is_the_nearest_marked_folder(project):
    (project / ".git").mkdir()
    (project / "a" / "b").mkdir(parents=True)
    assert Hive().configuration(cwd="a/b").project == project


def test_an_apache_hive_installation_is_not_taken_for_home(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (home / "bin").mkdir()
    (home / "bin" / "beeline").touch()
    assert Hive().configuration().home == tmp_path / ".hive"


@pytest.mark.parametrize(
    ("toml", "words"),
    [("budget = ", "hive.toml"), ("bugdet = 1", "Did you mean budget?"), ("prices = {m = 3}", "[input, output]")],
)
def test_a_faulty_file_is_named(home, toml, words):
    (home / "hive.toml").write_text(toml)
    assert words in Hive().dispatch("go").error


def test_a_faulty_variable_is_named(monkeypatch):
    monkeypatch.setenv("HIVE_PRICES", "cheap")
    assert "HIVE_PRICES" in Hive().dispatch("go").error


def test_a_table_edited_in_place_counts(hive, server):
    hive.prices["custom:scripted"] = [0, 0]
    server.script("ok")
    assert hive.dispatch("go").cost.total == 0


def test_switching_provider_leaves_the_old_key_and_address_behind(hive, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "dummy-deepseek-key")
    hive.api_key = "dummy-custom-key"
    assert hive.use_provider("deepseek").startswith("deepseek:")
    settings = hive.configuration().settings
    assert (settings.api_key, settings.base_url) == ("", "")
    assert "deepseek" in hive.list_providers()["id"].tolist()
    assert len(hive.list_models("anthropic")) > 3


def test_an_overlay_does_not_reach_what_another_thread_starts(project):
    hive = Hive(budget=1)
    with hive.overlaid({"budget": 50}, {"ONLY_HERE": "1"}), ThreadPoolExecutor() as pool:
        inside, elsewhere = hive.configuration(), pool.submit(hive.configuration).result()
    found = [(each.settings.budget, "ONLY_HERE" in each.environ) for each in (inside, elsewhere, hive.configuration())]
    assert found == [(50, True), (1, False), (1, False)]
