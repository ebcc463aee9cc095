"""Slack: its Events API in, its Web API out."""

from __future__ import annotations

import hmac
import html
import json
import re
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hive_nb.channels.app import IGNORED, UNSIGNED, App, is_same, mount_apps
from hive_nb.channels.inbox import Incoming, Response
from hive_nb.channels.options import ChannelOptions, encrypted_address
from hive_nb.channels.posting import json_object, messages_of, post
from hive_nb.errors import HiveError

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost

CLOCK_SECONDS = 300
# A previewed link is fetched with no click, which would carry off whatever a model put in it.
_PLAIN = {"mrkdwn": False, "parse": "none", "link_names": False, "unfurl_links": False, "unfurl_media": False}


def mount(host: AddonHost) -> dict[str, str]:
    return mount_apps(host, SlackApp)


class SlackApp(App):
    signing_setting = "signingSecret"

    def __init__(self, options: ChannelOptions) -> None:
        super().__init__(options)
        self._token = options.secret("botToken", required=True)
        self._address = encrypted_address("domain", options.text("domain") or "https://slack.com").rstrip("/")

    def read(self, headers: Mapping[str, str], body: bytes) -> Incoming | Response:
        sent_at = headers.get("x-slack-request-timestamp", "")
        if not re.fullmatch(r"[0-9]{1,12}", sent_at) or abs(time.time() - int(sent_at)) > CLOCK_SECONDS:
            return UNSIGNED
        digest = hmac.digest(self.signing_key.encode(), f"v0:{sent_at}:".encode() + body, "sha256")
        if not is_same(headers.get("x-slack-signature"), f"v0={digest.hex()}"):
            return UNSIGNED
        delivery = json_object(body)
        if delivery["type"] == "url_verification":
            return 200, {"challenge": delivery["challenge"]}
        event = delivery.get("event", {})
        is_direct = event.get("type") == "message" and event.get("channel_type") == "im"
        is_new = event.get("subtype") in (None, "file_share", "thread_broadcast") and "edited" not in event
        if event.get("bot_id") or not is_new or not (is_direct or event.get("type") == "app_mention"):
            return IGNORED
        text = html.unescape(re.sub(r"^\s*<@[^<>]*>\s*", "", event.get("text", "")))
        thread = event.get("thread_ts", "" if is_direct else event["ts"])
        # One message can come as two events, so its own id tells repeats better than theirs.
        return Incoming(event["ts"], event["channel"], thread, event["user"], text)

    async def send(self, chat: str, thread: str, text: str) -> None:
        for piece in messages_of(text):
            escaped = html.escape(piece, quote=False)
            await self._call("chat.postMessage", channel=chat, thread_ts=thread, text=escaped, **_PLAIN)

    async def send_file(self, chat: str, thread: str, name: str, content: bytes) -> None:
        slot = await self._call("files.getUploadURLExternal", filename=name, length=len(content))
        address = encrypted_address("Slack's upload_url", slot.get("upload_url", ""))
        await post("Slack", address, self.environ, content=content)
        files = json.dumps([{"id": slot.get("file_id"), "title": html.escape(name, quote=False)}])
        await self._call("files.completeUploadExternal", files=files, channel_id=chat, thread_ts=thread)

    async def _call(self, method: str, **fields: Any) -> dict[str, Any]:
        form = {name: value for name, value in fields.items() if value != ""}
        headers = {"authorization": f"Bearer {self._token}"}
        answer = await post("Slack", f"{self._address}/api/{method}", self.environ, data=form, headers=headers)
        if not answer.get("ok"):
            raise HiveError(f"Slack refused {method}: {answer.get('error')}. Check the bot's token, scopes and chats.")
        return answer
