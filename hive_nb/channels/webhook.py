"""Posts messages and files, as JSON, to a program of the user's."""

from __future__ import annotations

import base64
import hmac
import json
import time
from typing import TYPE_CHECKING, Any

from hive_nb.channels.options import ChannelOptions, encrypted_address
from hive_nb.channels.posting import post

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost


def mount(host: AddonHost) -> dict[str, str]:
    hooks = [Webhook(options) for options in ChannelOptions.listed(host, "targets")]
    for hook in hooks:
        host.add_channel(hook.name, hook.send, hook.send_file)
    return {"status": "ok", "details": f"sends to {', '.join(hook.name for hook in hooks) or 'nothing'}"}


class Webhook:
    def __init__(self, options: ChannelOptions) -> None:
        self.name = f"webhook:{options.text('name', required=True)}"
        # Knowing such an address is often all that it takes to post there.
        self._url = encrypted_address("url", options.secret("url", required=True))
        self._secret, self._environ = options.secret("secret"), options.environ

    async def send(self, text: str) -> None:
        await self._post({"message": text})

    async def send_file(self, name: str, content: bytes) -> None:
        await self._post({"file": {"name": name, "base64": base64.b64encode(content).decode()}})

    async def _post(self, fields: dict[str, Any]) -> None:
        body, sent_at = json.dumps({"channel": self.name, **fields}).encode(), str(int(time.time()))
        headers = {"content-type": "application/json", "x-hive-timestamp": sent_at}
        if self._secret:
            digest = hmac.digest(self._secret.encode(), f"{sent_at}.".encode() + body, "sha256")
            headers["x-hive-signature"] = f"sha256={digest.hex()}"
        await post(self.name, self._url, self._environ, content=body, headers=headers)
