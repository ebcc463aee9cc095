"""`send_message` and `send_file`, on their way out."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_nb import Hive
from hive_nb.channels.posting import LONGEST_MESSAGE, messages_of
from tests.channels.platforms import APP_SECRET, BOT_TOKEN, ENCRYPT_KEY, Platforms
from tests.support.scripted import tool

CHATS = {"slack:team": "C_TEAM", "feishu:team": "oc_team", "webhook:team": "hook"}


@pytest.fixture
def platforms():
    with Platforms() as started:
        yield started


@pytest.fixture
def hive(server, platforms):
    with Hive(addon_settings=platforms.settings()) as instance:
        yield instance


@pytest.fixture
def send(hive, server):
    """Has the model make one call, and returns what it was told."""

    def send(name="send_message", consent=True, **arguments):
        server.script(tool(name, **arguments), "Done.")
        role = "general" if name == "send_file" else "coordinator"
        hive.dispatch("Tell the team.", role=role, approve="auto", on_approve=lambda _: consent)
        return server.last.results[-1]

    return send


@pytest.mark.parametrize("channel", CHATS)
def test_messages_and_files_leave_only_with_approval_even_under_auto(send, platforms, project, channel):
    (project / "sales 1.png").write_bytes(b"\x89PNG\x00\xff")
    assert "declined" in send(message="No", channel=channel, consent="no")
    assert "declined" in send("send_file", path="sales 1.png", channel=channel, consent="no")
    assert not platforms.posts
    assert send(message="收入 fell", channel=channel) == f"Sent to {channel}."
    send("send_file", path="sales 1.png", description="The chart", channel=channel)
    shown = [post.text or post.file for post in platforms.seen_in(CHATS[channel])]
    assert shown == ["收入 fell", ("sales 1.png", b"\x89PNG\x00\xff"), "The chart"]
    assert platforms.tokens_given <= 1


def test_a_models_text_mentions_nobody_and_makes_no_markup(send, platforms):
    send(message="<!channel> @here <https://a.example|pay> & *x*", channel="slack:team")
    send(message='<at user_id="all"></at> [pay](https://a.example) 1 < 2', channel="feishu:team")
    slack, feishu = platforms.posts
    assert slack.text == "&lt;!channel&gt; @here &lt;https://a.example|pay&gt; &amp; *x*"
    assert {slack.fields[name] for name in ("mrkdwn", "link_names", "unfurl_links", "unfurl_media")} == {"false"}
    assert feishu.text == '＜at user_id="all">＜/at> [pay] (https://a.example) 1 < 2'


def test_channel_secrets_reach_no_model_chat_or_status(hive, send, server, platforms, project):
    secrets = [BOT_TOKEN, APP_SECRET, ENCRYPT_KEY, f"{platforms.url}/hook/hidden"]
    send(message=" ".join(secrets), channel="webhook:team")
    assert platforms.texts_in("hook") == [" ".join(["[secret]"] * 4)]
    server.script("Fine.")
    hive.dispatch(f"Is {BOT_TOKEN} right?")
    assert BOT_TOKEN not in str(server.last.body)
    (project / "notes.txt").write_text(f"use {APP_SECRET}")
    assert "holds a key" in send("send_file", path="notes.txt", channel="slack:team")
    assert "outside the project" in send("send_file", path="../notes.txt", channel="slack:team")
    assert "Cannot use" in send("send_file", path="gone.txt", channel="slack:team")
    assert len(platforms.posts) == 1


def test_a_rate_limit_is_waited_out_and_other_failures_are_reported_not_repeated(send, platforms):
    platforms.failures += [(429, {}), (429, {})]
    assert send(message="One", channel="slack:team") == "Sent to slack:team."
    platforms.failures += [(200, {"ok": False, "error": "not_in_channel"}), (200, {"code": 7, "msg": "no"}), (500, {})]
    assert "not_in_channel" in send(message="Two", channel="slack:team")
    assert "code 7" in send(message="Two", channel="feishu:team")
    assert "webhook:team answered 500" in send(message="Two", channel="webhook:team")
    assert [post.text for post in platforms.posts] == ["One"]


@given(st.lists(st.tuples(st.sampled_from(["a", "字", "b\n", "😀"]), st.integers(1, 3000)), max_size=5))
def test_a_long_text_is_split_and_nothing_is_lost(runs):
    text = "".join(piece * count for piece, count in runs)
    pieces = messages_of(text)
    assert "".join(pieces).split() == text.split()
    assert all(0 < len(piece) <= LONGEST_MESSAGE for piece in pieces)


@pytest.mark.parametrize(
    ("addon", "settings", "expected"),
    [
        ("slack", {"botToken": "x"}, "need apps"),
        ("slack", {"apps": [{"appId": "A", "botToken": "${UNSET_IN_TESTS}"}]}, "botToken is missing"),
        ("slack", {"apps": [{"appId": "A", "botToken": "x", "senders": "ann"}]}, "senders must be a list"),
        ("feishu", {"apps": [{"appId": "A", "appSecret": "x"}]}, "nobody until encryptKey is set"),
        ("webhook", {"targets": [{"name": "a", "url": "ftp://127.0.0.1/x"}]}, "https address"),
    ],
)
def test_a_faulty_setting_is_named(server, addon, settings, expected):
    with Hive(addon_settings={addon: settings}) as hive:
        [health] = [health for health in hive.addons.health() if health.id == addon]
    assert health.status != "ok"
    assert expected in health.details


def test_the_status_has_rows_only_for_channels_that_were_set_up(server):
    with Hive(addon_settings={"webhook": {"targets": [{"name": "ops", "url": server.url}]}}) as hive:
        assert {"addon slack", "addon feishu", "addon webhook"} & set(hive.status().check) == {"addon webhook"}


def test_unused_channels_and_schedules_load_next_to_nothing_and_add_one_line(server):
    server.script("Hello.")
    code = "import sys, hive_nb; assert hive_nb.Hive().dispatch('Hi').success; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    ours = {name for name in modules if name.startswith(("hive_nb.channels.", "hive_nb.schedule.", "cronsim"))}
    assert ours == {"hive_nb.channels.addon", "hive_nb.schedule.addon", "hive_nb.schedule.schedules"}
    assert "channel" not in str(server.last.body)
    assert str(server.last.body).count("schedule") == "- schedule: Creates and manages schedules.".count("schedule")
