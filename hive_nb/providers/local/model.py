"""The embedded model, as the engine sees it."""

from __future__ import annotations

import contextlib
from importlib.util import find_spec
from pathlib import Path

from hive_nb.configuration import Configuration
from hive_nb.engine.model import Listener, ModelError, Reply, Request
from hive_nb.engine.usage import FREE, Cost, Usage
from hive_nb.errors import HiveError
from hive_nb.providers.local import catalogue
from hive_nb.providers.local.dialect import LONGEST_REPLY, Dialect
from hive_nb.providers.local.server import Connection, server_for

_EXTRA_MODULES = ("xllamacpp", "gguf", "huggingface_hub")


def resolve(name: str, configuration: Configuration) -> str:
    """The full name of the model that `local:NAME` stands for."""
    if not all(map(find_spec, _EXTRA_MODULES)):
        checkout = Path(__file__).parents[3]
        path = checkout if (checkout / "pyproject.toml").exists() else "PATH/TO/hive-nb"
        raise HiveError(
            "No model is ready. Either set a provider's key, such as ANTHROPIC_API_KEY, or install the "
            f'embedded model, which needs none: pip install "{path}[local]"'
        )
    return f"local:{catalogue.find(name, configuration).name}"


class LocalModel:
    def __init__(self, name: str, configuration: Configuration) -> None:
        self.name = name
        self.max_output_tokens = min(LONGEST_REPLY, configuration.settings.max_output_tokens)
        self._environ = configuration.environ
        self._source = catalogue.find(name.removeprefix("local:"), configuration)
        self._server = server_for(self._source.file(configuration.home))
        self._owes_warning = self._source is catalogue.DEMO

    def cost(self, usage: Usage) -> Cost:
        return FREE

    def highest_rates(self, input_tokens: int) -> tuple[float, float]:
        return 0.0, 0.0

    async def ready(self, listener: Listener) -> None:
        if self._owes_warning:
            self._owes_warning = False
            listener.notice(
                f"{self._source.name} is a demo, and is often wrong. For real work, set a key such as "
                "ANTHROPIC_API_KEY, or use local:SmolLM3-3B, which needs 4 GB of free memory.",
                "warning",
            )
        async with self._server.turn(listener):
            await self._server.start(self._source, self._environ, listener)

    async def reply(self, request: Request, listener: Listener) -> Reply:
        async with (
            self._server.turn(listener),
            contextlib.aclosing(Connection(self._server, listener)) as connection,
        ):
            try:
                message = await Dialect(self._source.name, request, connection, listener).reply()
            except ModelError as error:
                error.usage = connection.usage
                raise
            return Reply(message, connection.usage)

    def back_off(self, error: ModelError, attempt: int) -> float | None:
        """Only a server that died is worth another attempt: `ready` starts it again."""
        return 0.0 if error.retryable and attempt == 1 else None

    async def aclose(self) -> None:
        """The server stays for the next cell."""
