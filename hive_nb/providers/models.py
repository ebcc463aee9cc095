"""Turns a model's name into a `Model`."""

from __future__ import annotations

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hive_nb.errors import HiveError
from hive_nb.providers.endpoint import find_endpoint
from hive_nb.providers.pace import Pace
from hive_nb.providers.prices import PriceBook
from hive_nb.providers.remote import RemoteModel, Route
from hive_nb.providers.table import Provider, built_in_providers
from hive_nb.text import did_you_mean, one_line

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration
    from hive_nb.engine.model import Model
    from hive_nb.redaction import Redactor

_EMBEDDED = "hive_nb.providers.local.model"


class Providers:
    """One a Hive: what outlives a run."""

    def __init__(self) -> None:
        self.table = dict(built_in_providers())
        """Every provider by id. Adding an entry adds a provider."""
        self.prices = PriceBook()
        self.paces: dict[tuple[str, str], Pace] = {}
        """By provider and address."""
        self.learned: dict[tuple[str, str], dict[str, Any]] = {}
        """By model and address: fields of `Provider` that the server's refusals have corrected."""

    def models(self, configuration: Configuration, redact: Redactor, configured_model: str) -> Models:
        """`configured_model` is the `model` setting before any cell's override."""
        return Models(self, configuration, redact, configured_model)


class Models:
    """One a run."""

    def __init__(
        self, providers: Providers, configuration: Configuration, redact: Redactor, configured_model: str
    ) -> None:
        self._providers = providers
        self._configuration = configuration
        self._redact = redact
        self._routes: dict[str, Route] = {}
        # The provider that `base_url` and `api_key` are for. No other may use them.
        self._owner = self._split(configured_model or configuration.settings.model)[0]

    def resolve(self, name: str) -> str:
        """The full `provider:name` of a model that is set up. "" is the default model."""
        if name in self._routes:
            return name
        provider_id, model = self._split(name.strip() or self._default_provider())
        if provider_id == "local":
            return str(import_module(_EMBEDDED).resolve(model, self._configuration))
        provider = self._provider(provider_id, name)
        if model in ("", "strong", "cheap"):
            # Where there is no default, "cheap" may be the real name of a gateway's model.
            model = self._default_model(provider, cheap=model == "cheap") or model
        if not model:
            raise HiveError(f"{provider.id} has no default model. Name one, as in {provider.id}:NAME.")
        full_name = f"{provider.id}:{model}"
        if full_name not in self._routes:
            self._routes[full_name] = self._route(provider, model)
        return full_name

    def cheaper(self, name: str) -> str:
        """The cheap model of this model's provider, or the model itself where there is none."""
        name = self.resolve(name)
        provider = self._providers.table.get(self._split(name)[0])
        return f"{provider.id}:{provider.cheap}" if provider and provider.cheap else name

    def open(self, name: str) -> Model:
        """A fresh connection for one agent."""
        name = self.resolve(name)
        if name in self._routes:
            return RemoteModel(self._routes[name])
        embedded: Model = import_module(_EMBEDDED).LocalModel(name, self._configuration)
        return embedded

    def list_providers(self) -> list[dict[str, Any]]:
        return [
            {
                "id": provider.id,
                "name": "Any OpenAI-compatible server" if provider.id == "custom" else provider.name,
                "protocol": provider.protocol,
                "key_variable": next(iter(provider.key_variables), ""),
                "ready": self._is_ready(provider),
                "strong": self._default_model(provider, cheap=False),
                "cheap": self._default_model(provider, cheap=True),
            }
            for provider in self._providers.table.values()
        ]

    def list_models(self, provider: str | None = None) -> list[dict[str, Any]]:
        """The models that the table, the catalogue or `prices` knows, with USD per million tokens."""
        table, overrides = self._providers.table, self._configuration.settings.prices
        rows = []
        for entry in [self._provider(self._split(provider)[0], provider)] if provider else table.values():
            priced = [model for owner, model in map(self._split, overrides) if owner == entry.id]
            defaults = [self._default_model(entry, cheap=cheap) for cheap in (False, True)]
            for model, price in self._providers.prices.listing(entry, [*defaults, *priced], overrides).items():
                rates = price.rates_now(0) if price else None
                rows.append(
                    {
                        "model": f"{entry.id}:{model}",
                        "provider": entry.id,
                        "input": rates.input if rates else None,
                        "cached": rates.cached if rates else None,
                        "output": rates.output if rates else None,
                        "context": price.context if price else None,
                    }
                )
        return rows

    def _split(self, name: str) -> tuple[str, str]:
        prefix, _, model = name.partition(":")
        prefix = prefix.strip().lower()
        aliased = (provider.id for provider in self._providers.table.values() if prefix in provider.aliases)
        return next(aliased, prefix), model.strip()

    def _provider(self, provider_id: str, name: str) -> Provider:
        table = self._providers.table
        if provider_id not in table:
            raise HiveError(
                f"There is no provider {provider_id!r}.{did_you_mean(provider_id, [*table, 'local'])} "
                f"Write a model as provider:name, such as custom:{one_line(name, 60)} for the server at "
                f"base_url. The providers are {', '.join(table)} and local."
            )
        return table[provider_id]

    def _default_provider(self) -> str:
        settings = self._configuration.settings
        if not self._owner and (settings.base_url or settings.api_key):
            # Guessing would send the key, or the user's data, somewhere that they did not choose.
            raise HiveError(
                f"{'base_url' if settings.base_url else 'api_key'} is set but model is not. Set model to say "
                "whose it is, as in custom:NAME or openai:NAME."
            )
        for provider in self._providers.table.values():
            has_key = any(map(self._configuration.provider_key, provider.key_variables))
            if has_key and self._default_model(provider, cheap=False):
                return provider.id
        return "local"

    def _default_model(self, provider: Provider, *, cheap: bool) -> str:
        strong = self._configuration.environ.get(provider.variable("MODEL"), "").strip() or provider.strong
        return (provider.cheap or strong) if cheap else strong

    def _is_ready(self, provider: Provider) -> bool:
        with suppress(HiveError):
            return bool(find_endpoint(provider, provider.strong, self._configuration, self._owner))
        return False

    def _route(self, provider: Provider, model: str) -> Route:
        endpoint = find_endpoint(provider, model, self._configuration, self._owner)
        self._redact.add(endpoint.key)
        return Route(
            endpoint,
            self._configuration,
            self._redact,
            self._providers.prices,
            self._providers.paces.setdefault((provider.id, endpoint.base_url), Pace()),
            self._providers.learned.setdefault((endpoint.name, endpoint.base_url), {}),
        )
