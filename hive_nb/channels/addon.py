"""Mounts the channels. One that has no settings imports and adds nothing."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost


class _ChannelAddon:
    def initialize(self, host: AddonHost) -> None:
        self._health = {"status": "unused"}
        if host.config.keys() - {"enabled"}:
            self._health = import_module(f"hive_nb.channels.{host.id}").mount(host)

    def health(self) -> dict[str, str]:
        return self._health


class FeishuAddon(_ChannelAddon):
    manifest: ClassVar = {"id": "feishu", "description": "Feishu and Lark chats"}


class SlackAddon(_ChannelAddon):
    manifest: ClassVar = {"id": "slack", "description": "Slack chats"}


class WebhookAddon(_ChannelAddon):
    manifest: ClassVar = {"id": "webhook", "description": "Messages and files posted to a URL"}
