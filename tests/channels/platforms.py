"""Loopback stand-ins for Slack, Feishu and a webhook's receiver, after the requests of slack_sdk and lark-oapi."""

import base64
import hashlib
import hmac
import json
import os
import threading
import time
import uuid
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.support.scripted import wait_until

BOT_TOKEN, SIGNING_SECRET = "dummy-bot-pass", "dummy-signing"
APP_SECRET, ENCRYPT_KEY, VERIFICATION = "dummy-app-pass", "dummy-encrypting", "dummy-verifying"
HOOK_SECRET = "dummy-hook-pass"


class Platforms(ThreadingHTTPServer):
    """`posts` holds what people would see. `failures` are (status, body) pairs to answer with first."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts, self.failures, self.uploads, self.tokens_given = [], [], {}, 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def settings(self):
        slack = {"appId": "A1", "botToken": BOT_TOKEN, "signingSecret": SIGNING_SECRET, "domain": self.url}
        feishu = {"appId": "cli_1", "appSecret": APP_SECRET, "domain": self.url}
        checked = {"encryptKey": ENCRYPT_KEY, "verificationToken": VERIFICATION, "chats": {"team": "oc_team"}}
        unchecked = feishu | {"appId": "cli_2", "verificationToken": VERIFICATION, "senders": ["ann"]}
        return {
            "slack": {"apps": [slack | {"senders": ["ann", "bob"], "chats": {"team": "C_TEAM"}}]},
            "feishu": {"apps": [feishu | checked | {"senders": ["ann", "bob"]}, unchecked]},
            "webhook": {"targets": [{"name": "team", "url": f"{self.url}/hook/hidden", "secret": HOOK_SECRET}]},
        }

    def seen_in(self, chat, count=0):
        def found():
            return [post for post in self.posts if post.chat == chat]

        wait_until(lambda: len(found()) >= count, 60)
        return found()

    def texts_in(self, chat, count=0):
        return [post.text for post in self.seen_in(chat, count)]

    def show(self, chat, text=None, file=None, **fields):
        self.posts.append(SimpleNamespace(chat=chat, text=text, file=file, fields=fields))

    def slack(self, method, headers, body):
        if headers["authorization"] != f"Bearer {BOT_TOKEN}":
            return {"ok": False, "error": "invalid_auth"}
        form = dict(parse_qsl(body.decode()))
        if method == "files.getUploadURLExternal":
            self.uploads[key := uuid.uuid4().hex] = form["filename"], int(form["length"])
            return {"ok": True, "file_id": key, "upload_url": f"{self.url}/upload/{key}"}
        if method == "files.completeUploadExternal":
            self.show(form["channel_id"], file=self.uploads[json.loads(form["files"])[0]["id"]])
        else:
            assert method == "chat.postMessage"
            self.show(form.pop("channel"), **form)
        return {"ok": True}

    def feishu(self, path, headers, body):
        if path == "auth/v3/tenant_access_token/internal":
            if json.loads(body)["app_secret"] != APP_SECRET:
                return {"code": 10014, "msg": "app secret invalid"}
            self.tokens_given += 1
            return {"code": 0, "tenant_access_token": "t-dummy", "expire": 7200}
        assert headers["authorization"] == "Bearer t-dummy"
        if path == "im/v1/files":
            form = message_from_bytes(f"content-type: {headers['content-type']}\n\n".encode() + body).get_payload()
            parts = {
                part.get_param("name", header="content-disposition"): part.get_payload(decode=True) for part in form
            }
            assert parts["file_type"] == b"stream"
            self.uploads[key := uuid.uuid4().hex] = parts["file_name"].decode(), parts["file"]
            return {"code": 0, "data": {"file_key": key}}
        message = json.loads(body)
        if path == "im/v1/messages?receive_id_type=chat_id":
            chat = message["receive_id"]
        else:
            chat = path.removeprefix("im/v1/messages/om_").removesuffix("/reply").rpartition("_")[0]
        content = json.loads(message["content"])
        self.show(chat, content.get("text"), self.uploads.get(content.get("file_key")))
        return {"code": 0, "data": {}}

    def hook(self, _, headers, body):
        signed = f"{headers['x-hive-timestamp']}.".encode() + body
        assert headers["x-hive-signature"] == f"sha256={hmac.new(HOOK_SECRET.encode(), signed, 'sha256').hexdigest()}"
        fields = json.loads(body)
        file = fields.get("file")
        self.show("hook", fields.get("message"), file and (file["name"], base64.b64decode(file["base64"])))

    def upload(self, key, _, body):
        name, length = self.uploads[key]
        assert length == len(body)
        self.uploads[key] = name, body

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        site, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        _, root, rest = self.path.split("/", 2)
        route = {"api": site.slack, "open-apis": site.feishu, "hook": site.hook, "upload": site.upload}[root]
        status, answer = site.failures.pop(0) if site.failures else (200, route(rest, self.headers, body))
        self.send_response(status)
        self.send_header("retry-after", "0")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


def slack_delivery(payload, key=SIGNING_SECRET, age=0):
    body, sent_at = json.dumps(payload).encode(), str(int(time.time() - age))
    signature = hmac.new(key.encode(), b"v0:%s:%s" % (sent_at.encode(), body), hashlib.sha256).hexdigest()
    headers = {"X-Slack-Request-Timestamp": sent_at, "X-Slack-Signature": f"v0={signature}"}
    return {"url": "/webhook/slack/A1", "content": body, "headers": headers}


def slack_message(chat, text, sender="ann", key=SIGNING_SECRET, age=0, **fields):
    event = {"type": "message", "channel_type": "im", "channel": chat, "user": sender, "text": text}
    event |= {"ts": f"{time.time():.6f}", **fields}
    return slack_delivery({"type": "event_callback", "event_id": uuid.uuid4().hex, "event": event}, key, age)


def feishu_delivery(payload, key=ENCRYPT_KEY):
    plain, start = json.dumps(payload).encode(), os.urandom(16)
    missing = 16 - len(plain) % 16
    cipher = Cipher(algorithms.AES(hashlib.sha256(key.encode()).digest()), modes.CBC(start)).encryptor()
    encrypted = start + cipher.update(plain + bytes([missing]) * missing)
    body, sent_at = json.dumps({"encrypt": base64.b64encode(encrypted).decode()}).encode(), str(int(time.time()))
    signature = hashlib.sha256(f"{sent_at}nonce{key}".encode() + body).hexdigest()
    headers = {"X-Lark-Request-Timestamp": sent_at, "X-Lark-Request-Nonce": "nonce", "X-Lark-Signature": signature}
    return {"url": "/webhook/feishu/cli_1", "content": body, "headers": headers}


def feishu_message(chat, text, sender="ann", key=ENCRYPT_KEY, age=0, token=VERIFICATION, **fields):
    header = {"event_id": uuid.uuid4().hex, "event_type": "im.message.receive_v1", "token": token}
    header["create_time"] = str(int((time.time() - age) * 1000))
    message = {"message_id": f"om_{chat}_{uuid.uuid4().hex}", "chat_id": chat, "chat_type": "p2p"}
    message |= {"message_type": "text", "content": json.dumps({"text": text}), **fields}
    event = {"sender": {"sender_type": "user", "sender_id": {"open_id": sender}}, "message": message}
    return feishu_delivery({"schema": "2.0", "header": header, "event": event}, key)
