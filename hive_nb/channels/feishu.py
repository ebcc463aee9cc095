"""Feishu and Lark: encrypted event callbacks in, the messaging API out."""

from __future__ import annotations

import base64
import hashlib
import json
import re
import time
import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from hive_nb.channels.app import IGNORED, UNSIGNED, App, is_same, mount_apps
from hive_nb.channels.inbox import REMEMBERED_SECONDS, Incoming, Response
from hive_nb.channels.options import ChannelOptions, encrypted_address
from hive_nb.channels.posting import json_object, messages_of, post
from hive_nb.errors import HiveError

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost

_DOMAINS = {"feishu": "https://open.feishu.cn", "lark": "https://open.larksuite.com"}
# A text message has no escape for its mentions, styles and named links, so they are broken up.
_TAG = re.compile(r"<(?=\s*/?\s*(?:at|[abius])\b)", re.IGNORECASE)
_NAMED_LINK = re.compile(r"\](?=\()")


def mount(host: AddonHost) -> dict[str, str]:
    return mount_apps(host, FeishuApp)


class FeishuApp(App):
    signing_setting = "encryptKey"

    def __init__(self, options: ChannelOptions) -> None:
        super().__init__(options)
        self._secret = options.secret("appSecret", required=True)
        self._verification_token = options.secret("verificationToken")
        domain = options.text("domain") or "feishu"
        self._address = encrypted_address("domain", _DOMAINS.get(domain.lower(), domain)).rstrip("/")
        self._token, self._token_good_until = "", 0.0

    def read(self, headers: Mapping[str, str], body: bytes) -> Incoming | Response:
        delivery = self._decrypted(body)
        # Feishu signs no challenge. That it decrypts shows who sent it.
        if delivery.get("type") == "url_verification" and self._has_token(delivery):
            return 200, {"challenge": delivery["challenge"]}
        if not (self._is_signed(headers, body) and self._has_token(delivery.get("header", delivery))):
            return UNSIGNED
        header = delivery["header"]
        if header["event_type"] != "im.message.receive_v1":
            return IGNORED
        # A copy of a delivery stays validly signed after we have forgotten it.
        if int(header["create_time"]) / 1000 < time.time() - REMEMBERED_SECONDS / 2:
            return IGNORED
        sender, message = delivery["event"]["sender"], delivery["event"]["message"]
        mentions = message.get("mentions") or []
        is_for_us = message["chat_type"] == "p2p" or any(each.get("mentioned_type") != "user" for each in mentions)
        if sender["sender_type"] != "user" or not is_for_us:
            return IGNORED
        names = {mention["key"]: f"@{mention['name']}" for mention in mentions}
        text = re.sub(r"^\s*@_user_\d+\s*", "", _text_of(json_object(message["content"])))
        text = re.sub(r"@_user_\d+", lambda found: names.get(found[0], found[0]), text)
        message_id = message["message_id"]
        return Incoming(message_id, message["chat_id"], message_id, sender["sender_id"]["open_id"], text)

    async def send(self, chat: str, thread: str, text: str) -> None:
        for piece in messages_of(text):
            await self._send(chat, thread, "text", {"text": _NAMED_LINK.sub("] ", _TAG.sub("＜", piece))})

    async def send_file(self, chat: str, thread: str, name: str, content: bytes) -> None:
        fields = {"file_type": "stream", "file_name": name}
        uploaded = await self._call_as_bot("im/v1/files", data=fields, files={"file": (name, content)})
        await self._send(chat, thread, "file", {"file_key": uploaded.get("data", {}).get("file_key")})

    def _decrypted(self, body: bytes) -> dict[str, Any]:
        """Empty for every kind of fault: telling them apart would let a stranger decrypt by trial."""
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
        from cryptography.hazmat.primitives.padding import PKCS7

        key, unpadder = hashlib.sha256(self.signing_key.encode()).digest(), PKCS7(128).unpadder()
        try:
            data = base64.b64decode(json_object(body)["encrypt"])
            decryptor = Cipher(algorithms.AES(key), modes.CBC(data[:16])).decryptor()
            padded = decryptor.update(data[16:]) + decryptor.finalize()
            return json_object(unpadder.update(padded) + unpadder.finalize())
        except (KeyError, TypeError, ValueError):
            return {}

    def _is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        sent_at, nonce, signature = (
            headers.get(f"x-lark-{name}") or headers.get(f"x-feishu-{name.removeprefix('request-')}", "")
            for name in ("request-timestamp", "request-nonce", "signature")
        )
        signed = f"{sent_at}{nonce}{self.signing_key}".encode(errors="replace") + body
        return is_same(signature, hashlib.sha256(signed).hexdigest())

    def _has_token(self, fields: Mapping[str, Any]) -> bool:
        return not self._verification_token or is_same(fields.get("token"), self._verification_token)

    async def _send(self, chat: str, thread: str, kind: str, content: dict[str, Any]) -> None:
        message = {"msg_type": kind, "content": json.dumps(content, ensure_ascii=False), "uuid": uuid.uuid4().hex}
        if thread:
            await self._call_as_bot(f"im/v1/messages/{quote(thread, safe='')}/reply", json=message)
        else:
            await self._call_as_bot("im/v1/messages?receive_id_type=chat_id", json=message | {"receive_id": chat})

    async def _call_as_bot(self, path: str, **request: Any) -> dict[str, Any]:
        if time.time() > self._token_good_until:
            identity = {"app_id": self.id, "app_secret": self._secret}
            granted = await self._call("auth/v3/tenant_access_token/internal", json=identity)
            self._token = granted.get("tenant_access_token", "")
            self._token_good_until = time.time() + granted.get("expire", 0) - 300
        try:
            return await self._call(path, headers={"authorization": f"Bearer {self._token}"}, **request)
        except HiveError:
            self._token_good_until = 0  # It may have been revoked.
            raise

    async def _call(self, path: str, **request: Any) -> dict[str, Any]:
        answer = await post("Feishu", f"{self._address}/open-apis/{path}", self.environ, **request)
        if answer.get("code") != 0:
            raise HiveError(
                f"Feishu refused: {answer.get('msg')} (code {answer.get('code')}). Check the app's secret, "
                "permissions and chats."
            )
        return answer


def _text_of(content: Mapping[str, Any]) -> str:
    """Of a plain message, or of a rich one, which is a title and lines of pieces."""
    lines = ["".join(piece.get("text", "") for piece in line) for line in content.get("content") or []]
    return str(content.get("text") or "\n".join([content.get("title") or "", *lines]).strip())
