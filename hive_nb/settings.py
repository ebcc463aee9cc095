"""Every setting, defined once. `hive_nb.configuration` says where their values come from."""

from __future__ import annotations

import math
from typing import Any

from traitlets import CaselessStrEnum, Dict, Float, Int, List, TraitError, Unicode, validate
from traitlets.config import Configurable

from hive_nb.redaction import Secret


class Settings(Configurable):
    model = Unicode(
        help="The model, as provider:name. Default: the first provider with a key, else the embedded model."
    ).tag(config=True)
    worker_model = Unicode(help="The workers' model. Default: the same as model.").tag(config=True)
    role_models = Dict(Unicode(), help='A model for a role: {"explore": "provider:name"}.').tag(config=True)
    base_url = Unicode(help="The address of the model's server; custom:NAME needs it.").tag(config=True)
    api_key = Unicode(help="The key for the model's provider, in place of its usual variable.").tag(config=True)
    prices = Dict(
        help='Prices that override the built-in ones: {"provider:model": [input, output]}, in USD per million '
        "tokens. A third and fourth number price cache reads and cache writes."
    ).tag(config=True)
    max_output_tokens = Int(16_000, min=1, help="The longest reply, reasoning included.").tag(config=True)
    max_retries = Int(4, min=0, help="Further attempts after a passing failure of a model call.").tag(config=True)

    budget = Float(2.0, min=0, help="The most that one run may spend, in USD.").tag(config=True)
    daily_budget = Float(
        None, allow_none=True, min=0, help="The most that all kernels together may spend in a day, in USD."
    ).tag(config=True)
    token_budget = Int(
        2_000_000, min=0, help="The most tokens that one run may use on models with no known price."
    ).tag(config=True)

    approve = CaselessStrEnum(
        ["ask", "auto", "never"],
        "ask",
        help="ask: changes need your approval. auto: yes to what stays inside the confinement and the project. "
        "never: read-only.",
    ).tag(config=True)
    replay = CaselessStrEnum(
        ["auto", "only", "off"],
        "auto",
        help="auto: reuse recorded replies while nothing differs. only: never call a model. off: always call it.",
    ).tag(config=True)
    max_workers = Int(16, min=1, help="How many workers run at once.").tag(config=True)
    stall_timeout = Float(300.0, min=0.01, help="Seconds of silence that abort an agent.").tag(config=True)
    python_timeout = Float(300.0, min=0.01, help="Seconds that one python call may take.").tag(config=True)
    python_memory = Int(
        None,
        allow_none=True,
        min=1,
        help="Megabytes that one agent's code may allocate. Default: half of the memory available.",
    ).tag(config=True)
    undo_memory = Int(4096, min=0, help="Megabytes of replaced data that are held for undo.").tag(config=True)
    web_hosts = List(
        Unicode(), help="Hosts that web_fetch may reach without asking, private and loopback ones included."
    ).tag(config=True)

    hidden_tools = List(Unicode(), help="Tools to leave out of listings, as patterns. They stay callable.").tag(
        config=True
    )
    visible_tools = List(Unicode(), help="If set, only tools that match one of these patterns are listed.").tag(
        config=True
    )
    addon_settings = Dict(Dict(), help='Settings for each addon: {"id": {"enabled": false}}.').tag(config=True)

    project = Unicode(help="The project folder. Default: the nearest with a hive.toml or .git.").tag(config=True)
    home = Unicode("~/.hive", help="The folder for Hive's own files.").tag(config=True)
    db = Unicode(help="The DuckDB file. Default: hive.duckdb in home.").tag(config=True)

    @validate("api_key")
    def _hide_key(self, proposal: Any) -> str:
        return Secret(proposal["value"].strip())

    @validate("budget", "daily_budget", "stall_timeout", "python_timeout")
    def _require_finite(self, proposal: Any) -> Any:
        if proposal["value"] is not None and not math.isfinite(proposal["value"]):
            raise TraitError("it must be a finite number")
        return proposal["value"]

    @validate("prices")
    def _check_prices(self, proposal: Any) -> Any:
        for model, rates in proposal["value"].items():
            if not (
                isinstance(rates, list | tuple)
                and 2 <= len(rates) <= 4
                and all(isinstance(rate, int | float) and 0 <= rate < math.inf for rate in rates)
            ):
                raise TraitError(f"the price of {model} must be [input, output] in USD per million tokens")
        return proposal["value"]
