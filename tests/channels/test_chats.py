"""Chat messages, through a real `hive-nb serve` that reads hive.config.json."""

import json
import os
import threading
import time
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.channels.platforms import (
    VERIFICATION,
    Platforms,
    feishu_delivery,
    feishu_message,
    slack_delivery,
    slack_message,
)
from tests.server.serving import Served
from tests.support.scripted import Say, ScriptedServer, delegate, fail, tool, wait_until

on_both = pytest.mark.parametrize("message", [slack_message, feishu_message])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home, work = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("work")
    with ScriptedServer() as model, Platforms() as platforms:
        (home / "hive.config.json").write_text(json.dumps({"plugins": platforms.settings()}))
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "HIVE_HOME": str(home)}
        env |= {"HIVE_MODEL": "custom:scripted", "HIVE_BASE_URL": model.url}
        model.otherwise = lambda request: f"Heard: {request.prompt.splitlines()[-1]}"

        @contextmanager
        def serve():
            with Served("serve", env=env, cwd=work) as served:
                del served.http.headers["authorization"]
                yield lambda delivery: served.http.post(**delivery)
                assert "Traceback" not in served.log

        with serve() as deliver:
            yield SimpleNamespace(
                model=model, platforms=platforms, texts=platforms.texts_in, work=work, serve=serve, deliver=deliver
            )


@pytest.fixture
def chat():
    return uuid.uuid4().hex


def test_challenges_are_answered_only_for_the_platform(site):
    challenge = {"type": "url_verification", "challenge": 'a"b', "token": VERIFICATION}
    assert site.deliver(slack_delivery(challenge)).json() == {"challenge": 'a"b'}
    assert site.deliver(feishu_delivery(challenge) | {"headers": {}}).json() == {"challenge": 'a"b'}
    refused = [
        slack_delivery(challenge, key="wrong"),
        feishu_delivery(challenge, key="wrong"),
        feishu_delivery(challenge | {"token": "wrong"}),
        feishu_delivery({}) | {"content": json.dumps(challenge)},
    ]
    assert [site.deliver(delivery).status_code for delivery in refused] == [401] * 4


@on_both
def test_only_signed_fresh_messages_of_listed_senders_are_served(site, chat, message):
    assert site.deliver(message(chat, "wrong key", key="wrong")).status_code == 401
    assert site.deliver(message(chat, "unsigned") | {"headers": {}}).status_code == 401
    assert site.deliver(message(chat, "stranger", sender="eve")).status_code == 200
    site.deliver(message(chat, "two days old", age=2 * 86_400))
    site.deliver(message(chat, "right"))
    assert site.texts(chat, 1) == ["Heard: right"]


def test_feishu_is_not_served_without_its_key_and_token(site, chat):
    response = site.deliver(feishu_message(chat, "Hi") | {"url": "/webhook/feishu/cli_2"})
    assert (response.status_code, "encryptKey" in response.text) == (403, True)
    assert site.deliver(feishu_message(chat, "Hi") | {"url": "/webhook/feishu/cli_3"}).status_code == 404
    assert site.deliver(feishu_message(chat, "Hi", token="wrong")).status_code == 401


@on_both
def test_a_chat_is_acknowledged_at_once_and_answered_once_in_order_in_its_own_session(site, chat, message):
    release = threading.Event()
    site.model.on(f"first {chat}", Say("One", wait=release))
    first, second = message(chat, f"first {chat}"), message(chat, "second", sender="bob")
    assert [site.deliver(each).status_code for each in (first, first, second, first, second)] == [200] * 5
    site.deliver(message(f"{chat}x", f"other {chat}"))
    assert site.texts(f"{chat}x", 1) == [f"Heard: other {chat}"]
    [other] = [request for request in site.model.requests if request.prompt.endswith(f"other {chat}")]
    assert f"first {chat}" not in str(other.messages)
    assert site.texts(chat) == []
    release.set()
    site.deliver(message(chat, "third"))
    assert site.texts(chat, 3) == ["One", "Heard: second", "Heard: third"]
    assert [m["content"] for m in site.model.last.messages if m["role"] == "assistant"] == ["One", "Heard: second"]


def test_in_groups_only_mentions_by_people_are_answered(site, chat):
    site.deliver(slack_message(chat, "chatter", channel_type="channel"))
    site.deliver(slack_message(chat, "my own reply", bot_id="B1"))
    site.deliver(slack_message(chat, "an edit", subtype="message_changed"))
    site.deliver(slack_message(chat, "<@UBOT> is a &lt; b", type="app_mention", ts="1.5"))
    [reply] = site.platforms.seen_in(chat, 1)
    assert (reply.text, reply.fields["thread_ts"]) == ("Heard: is a &lt; b", "1.5")
    mentions = [{"key": "@_user_1", "name": "Hive"}, {"key": "@_user_2", "name": "Bob"}]
    site.deliver(feishu_message(chat, "chatter", chat_type="group"))
    site.deliver(feishu_message(chat, "@_user_1 ask @_user_2", chat_type="group", mentions=mentions))
    site.deliver(feishu_message(chat, "", content=json.dumps({"content": [[{"tag": "text", "text": "rich"}]]})))
    site.deliver(feishu_message(chat, "", message_type="image", content='{"image_key": "i"}'))
    assert site.texts(chat, 4)[1:] == ["Heard: ask @Bob", "Heard: rich", "Hive reads only text. Write what you need."]


@on_both
def test_notes_and_files_go_to_the_chat_that_asked_without_approval(site, chat, message):
    (site.work / "report.csv").write_text("a,b\n")
    site.model.on(chat, tool("send_message", message="Working"), delegate(f"{chat} file", role="general"), "Done")
    site.model.on(f"{chat} file", tool("send_file", path="report.csv"), "Sent")
    site.deliver(message(chat, chat))
    shown = [post.text or post.file for post in site.platforms.seen_in(chat, 3)]
    assert shown == ["Working", ("report.csv", b"a,b\n"), "Done"]


@pytest.mark.parametrize("answer", ["Yes", "yes, but not that"])
def test_another_channel_needs_a_plain_yes_from_whoever_asked(site, chat, answer):
    site.model.on(chat, tool("send_message", message=chat, channel="webhook:team"), "Finished")
    site.deliver(slack_message(chat, chat))
    assert site.texts(chat, 1)[0].startswith(f"Hive wants to send a message to webhook:team.\n{chat}")
    time.sleep(0.5)  # What comes before Slack has confirmed the question is no answer to it.
    site.deliver(slack_message(chat, "yes", sender="bob"))
    site.deliver(slack_message(chat, answer))
    wait_until(lambda: "Heard: yes" in site.texts(chat))
    assert (chat in site.texts("hook")) == (answer == "Yes")


def test_a_failed_run_says_so_and_the_chat_goes_on(site, chat):
    site.model.on(chat, fail(400, "bad request"))
    site.deliver(slack_message(chat, chat))
    site.deliver(slack_message(chat, "again"))
    failure, after = site.texts(chat, 2)
    assert ("Hive did not finish" in failure, after) == (True, "Heard: again")


def test_a_flood_is_refused_shutdown_tells_the_chat_and_no_other_server_answers_twice(site, chat):
    site.model.on(chat, Say("Never", wait=60))
    first = slack_message(chat, chat)
    with site.serve() as deliver:
        deliver(first)
        assert [deliver(slack_message(chat, "more")).status_code for _ in range(21)] == [200] * 20 + [429]
    assert "shut down" in site.texts(chat, 1)[0]
    site.deliver(first)
    site.deliver(slack_message(chat, "later"))
    wait_until(lambda: "Heard: later" in site.texts(chat))
    assert all("shut down" in text for text in site.texts(chat)[:-1])


_KEYS = st.sampled_from(["type", "event", "header", "challenge", "token", "text", "ts", "user", "channel"])
_LEAVES = st.none() | st.integers() | st.sampled_from(["url_verification", "app_mention", "ann", VERIFICATION])


@settings(max_examples=40)
@given(st.recursive(_LEAVES, lambda inner: st.lists(inner) | st.dictionaries(_KEYS, inner)), st.binary())
def test_no_body_causes_a_server_error(site, payload, noise):
    for delivery in (slack_delivery(payload), feishu_delivery(payload)):
        assert site.deliver(delivery).status_code in (200, 400, 401)
        assert site.deliver(delivery | {"content": noise}).status_code == 401
