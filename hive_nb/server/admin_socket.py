"""`/ws/admin`: status, providers, sessions and the log, under the Hive SDK's names."""

from __future__ import annotations

import asyncio
import platform
import sys
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import psutil
from anyio import to_thread
from starlette.websockets import WebSocket

from hive_nb import __version__
from hive_nb.errors import HiveError
from hive_nb.hive import Hive
from hive_nb.redaction import is_secret
from hive_nb.server.commands import COUNT, OBJECT, TEXT, Commands, rows
from hive_nb.server.http_api import plugins
from hive_nb.server.refusal import Refusal
from hive_nb.server.sockets import Connection

if TYPE_CHECKING:
    from hive_nb.server.app import App

METHODS = Commands()
_NO_INSTALLING = "The server installs and removes no code. Use pip for an addon, then start the server again."
_EDIT_THE_FILE = "Edit hive.config.json, then start the server again."
_REFUSED = {
    "server.restart": "The server does not restart itself. Stop it, which loses nothing, and start it again.",
    "plugin.available": _NO_INSTALLING,
    "plugin.install": _NO_INSTALLING,
    "plugin.uninstall": _NO_INSTALLING,
    "plugin.updateConfig": _EDIT_THE_FILE,
}
_DONE = {"success": True}


class AdminConnection(Connection):
    methods = METHODS

    def __init__(self, socket: WebSocket, app: App) -> None:
        super().__init__(socket)
        self._app, self._hive = app, app.hive

    async def serve(self) -> None:
        try:
            await super().serve()
        finally:
            await self.unsubscribe()

    @METHODS.add("status.get")
    def status(self) -> Any:
        process, model = psutil.Process(), self._model()
        memory = process.memory_info()
        uptime = int(time.time() - process.create_time())
        return {
            "server": {"state": "running", "port": self._app.port, "uptime": uptime, "version": __version__},
            "agent": {
                "initialized": True,
                "providerReady": bool(model),
                "currentProvider": model.partition(":")[0] or None,
                "activePlugins": list(self._hive.addons),
            },
            "system": {
                "memory": {"rss": memory.rss, "heapUsed": memory.rss, "heapTotal": memory.vms},
                "nodeVersion": f"Python {platform.python_version()}",
                "platform": sys.platform,
            },
        }

    @METHODS.add("config.get")
    def config(self) -> Any:
        settings, address = self._hive.configuration().settings, self._app.address
        provider, _, model = (self._model() or settings.model).partition(":")
        in_force = {
            "server": {"logLevel": "info"}
            | self._app.sections["server"]
            | {"host": address.host, "port": self._app.port},
            "auth": {"enabled": True, "apiKey": address.token},
            "provider": {"id": provider, "model": model, "apiKey": settings.api_key, "baseUrl": settings.base_url},
        }
        return self._app.redact.nested(_masked("", self._app.sections | in_force))

    @METHODS.add("config.update", provider=OBJECT, server=OBJECT, auth=OBJECT, heartbeat=OBJECT)
    async def update(self, provider: dict[str, Any] | None = None, **others: Any) -> Any:
        if others or not provider:
            raise Refusal(400, f"Only the provider can change while the server runs. {_EDIT_THE_FILE}")
        await to_thread.run_sync(self._switch, provider)
        self._app.tell_admins("config.changed", {"keys": ["provider"]})
        return _DONE

    @METHODS.add("provider.list")
    @METHODS.add("server.getProviders")
    @METHODS.add("config.getProviderPresets")
    def providers(self) -> Any:
        return rows(self._hive.list_providers())

    @METHODS.add("provider.getModels", {"providerId": TEXT})
    def models(self, provider_id: str) -> Any:
        known = rows(self._hive.list_models(provider_id))
        return [row | dict.fromkeys(("id", "name"), row["model"].partition(":")[2]) for row in known]

    @METHODS.add("provider.testKey", {"providerId": TEXT, "apiKey": TEXT}, model=TEXT)
    def test_key(self, provider_id: str, api_key: str, model: str = "") -> Any:
        if not api_key.strip():
            raise Refusal(400, "The key is empty.")
        settings = self._hive.configuration().settings
        current, _, current_model = settings.model.partition(":")
        url, model = (settings.base_url, model or current_model) if provider_id == current else ("", model)
        with Hive(role_models={}) as trial:
            trial.use_provider(provider_id, model, api_key=api_key, base_url=url)
            result = trial.chore("key-test", "Reply with the word ok.", "ok?")
        return {"valid": result.success, "error": result.error}

    @METHODS.add("plugin.list")
    def plugins(self) -> Any:
        return plugins(self._hive)

    @METHODS.add("session.list")
    def sessions(self) -> Any:
        return self._app.chats.sessions()

    @METHODS.add("session.get", {"id": TEXT})
    def session(self, id: str) -> Any:
        return self._app.chats.session(id)

    @METHODS.add("session.delete", {"id": TEXT})
    async def delete(self, id: str) -> Any:
        return {"success": await self._app.chats.delete(id)}

    @METHODS.add("log.getHistory", level=TEXT, source=TEXT, query=TEXT, limit=COUNT, offset=COUNT)
    async def history(self, query: str = "", limit: int = 100, offset: int = 0, **exactly: str) -> Any:
        found = [e for e in self._entries() if exactly.items() <= e.items() and query.lower() in e["message"].lower()]
        return found[offset : offset + limit]

    @METHODS.add("log.tail", sinceId={"type": ["string", "integer"]}, limit=COUNT)
    async def tail(self, since_id: str | int = "", limit: int = 100) -> Any:
        entries = self._entries()
        ids = [entry["id"] for entry in entries]
        return entries[ids.index(str(since_id)) + 1 :][:limit] if str(since_id) in ids else entries[::-1][:limit][::-1]

    @METHODS.add("log.listDates")
    async def dates(self) -> Any:
        return sorted({_date(entry) for entry in self._entries()}, reverse=True)

    @METHODS.add("log.getByDate", {"date": TEXT})
    async def by_date(self, date: str) -> Any:
        return [entry for entry in self._entries() if _date(entry) == date]

    @METHODS.add("log.subscribe")
    async def subscribe(self) -> Any:
        loop = asyncio.get_running_loop()
        self._app.log.subscribers[self] = lambda entry: loop.call_soon_threadsafe(self.event, "log", entry)
        return _DONE

    @METHODS.add("log.unsubscribe")
    async def unsubscribe(self) -> Any:
        self._app.log.subscribers.pop(self, None)
        return _DONE

    def _entries(self) -> list[dict[str, Any]]:
        return list(self._app.log.entries)

    def _model(self) -> str:
        """The full name of the model in use, or "" if none is set up."""
        with suppress(HiveError):
            configuration, providers = self._hive.configuration(), self._hive.addons.registry.providers
            models = providers.models(configuration, self._app.redact, configuration.configured_model)
            return models.resolve(configuration.settings.model)
        return ""

    def _switch(self, provider: dict[str, Any]) -> None:
        if not all(isinstance(value, str) for value in provider.values()):
            raise Refusal(400, "The provider's id, model, apiKey and baseUrl must be text.")
        settings = self._hive.configuration().settings
        current, _, current_model = self._model().partition(":")
        wanted, key, url = provider.get("id") or current, provider.get("apiKey", ""), provider.get("baseUrl", "")
        key = "" if key.startswith("***") else key  # What config.get showed, sent back unchanged.
        if url and not key and (wanted, url) != (current, settings.base_url):
            raise Refusal(400, "A new baseUrl needs its apiKey too, so that the server's own key is not sent there.")
        model = provider.get("model", "")
        if wanted == current:
            key, url, model = key or settings.api_key, url or settings.base_url, model or current_model
        self._hive.use_provider(wanted, model, api_key=key, base_url=url)
        self._app.redact.add(key)


async def _refuse(reason: str, _: Connection) -> Any:
    raise Refusal(400, reason)


for _name, _reason in _REFUSED.items():
    METHODS.add(_name)(partial(_refuse, _reason))


def _date(entry: dict[str, Any]) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(entry["timestamp"] / 1000))


def _masked(name: str, value: Any) -> Any:
    """A plugin's settings are free-form, so whatever might be a credential counts as one."""
    if isinstance(value, dict):
        return {key: _masked(key if name != "headers" else name, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(name, item) for item in value]
    is_telling = any(word in name.lower() for word in ("key", "secret", "token", "password", "headers", "url"))
    if isinstance(value, str) and value and name != "baseUrl" and (is_telling or is_secret(name, value)):
        return "***" + value[-3:] * (len(value) >= 12)
    return value
