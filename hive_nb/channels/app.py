"""What a chat platform must provide, and how its apps are mounted."""

from __future__ import annotations

import hmac
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from hive_nb.channels.inbox import Inbox, Incoming, Response
from hive_nb.channels.options import ChannelOptions
from hive_nb.errors import HiveError
from hive_nb.text import counted

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost

IGNORED: Response = 200, {}
UNSIGNED: Response = 401, {"error": "The signature is missing, wrong or too old."}


class App(ABC):
    """One bot on one platform."""

    signing_setting: ClassVar[str]

    def __init__(self, options: ChannelOptions) -> None:
        self.id = options.text("appId", required=True)
        self.senders = options.texts("senders")
        self.chats = options.table("chats")
        self.signing_key = options.secret(self.signing_setting)
        self.environ = options.environ

    @abstractmethod
    def read(self, headers: Mapping[str, str], body: bytes) -> Incoming | Response:
        """Check a delivery, and give the message in it or else the response."""

    @abstractmethod
    async def send(self, chat: str, thread: str, text: str) -> None: ...

    @abstractmethod
    async def send_file(self, chat: str, thread: str, name: str, content: bytes) -> None: ...


def is_same(given: Any, expected: str) -> bool:
    return hmac.compare_digest(str(given).encode(errors="replace"), expected.encode())


def mount_apps(host: AddonHost, kind: type[App]) -> dict[str, str]:
    """Returns the addon's health."""
    apps, inbox = {app.id: app for app in map(kind, ChannelOptions.listed(host, "apps"))}, Inbox(host)

    async def receive(app_id: str, headers: Mapping[str, str], body: bytes) -> Response:
        if (app := apps.get(app_id)) is None:
            return 404, {"error": f"There is no {host.id} app with that id."}
        if not app.signing_key:
            return 403, {"error": f"Events are refused until {app.signing_setting} is set, since none can be checked."}
        try:
            found = app.read(headers, body)
        except (AttributeError, LookupError, TypeError, ValueError):
            return 400, {"error": f"This is not a {host.id} event."}
        return inbox.accept(app, found) if isinstance(found, Incoming) else found

    host.extend(f"webhook:{host.id}", receive)
    host.extend("service", inbox.serve)
    for app in apps.values():
        for name, chat in app.chats.items():
            if not chat:
                raise HiveError(f"the chat {name} has no id. Set it, or the variable that it names.")
            host.add_channel(f"{host.id}:{name}", partial(app.send, chat, ""), partial(app.send_file, chat, ""))
    is_deaf = any(not app.signing_key and (app.senders or not app.chats) for app in apps.values())
    return {"status": "degraded" if is_deaf else "ok", "details": "; ".join(map(_described, apps.values()))}


def _described(app: App) -> str:
    hears = counted(len(app.senders), "sender") if app.signing_key else f"nobody until {app.signing_setting} is set"
    return f"{app.id} hears {hears}, and sends to {', '.join(app.chats) or 'no named chat'}"
