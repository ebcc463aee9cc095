"""What the proxy's address and key mean for Hive's own agents, and the check that the proxy is up."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import urlsplit

import anyio

from hive_nb.errors import HiveError
from hive_nb.portal import portal
from hive_nb.providers.endpoint import shown
from hive_nb.providers.http import new_client
from hive_nb.swarm.plan import AgentPlan, Plan
from hive_nb.text import one_line

HEALTH_SECONDS = 5
_SETTINGS = {"base_url": "ANTHROPIC_BASE_URL", "api_key": "ANTHROPIC_API_KEY"}


def with_hives_models(plan: Plan, configured_model: str) -> Plan:
    """Beehive's users name Claude's models with no provider, and their proxy speaks Anthropic's API."""

    def completed(agent: AgentPlan) -> AgentPlan:
        if agent.cli != "hive":
            return agent
        if agent.model.startswith("claude-"):
            return replace(agent, model=f"anthropic:{agent.model}")
        if not agent.model and plan.environment.keys() & _SETTINGS.values():
            return replace(agent, model=configured_model or "anthropic")
        return agent

    return replace(plan, agents=tuple(map(completed, plan.agents)))


def hives_settings(plan: Plan, configured_model: str) -> dict[str, str]:
    """The address and key serve `anthropic:` models, and `custom:` ones if there is an address. No others get them."""
    given = {name: plan.environment[variable] for name, variable in _SETTINGS.items() if variable in plan.environment}
    served = ("anthropic", "custom") if "base_url" in given else ("anthropic",)
    for agent in plan.agents:
        if given and agent.cli == "hive" and _provider(agent.model) in served:
            # The user's own address and key belong to the provider of the user's own model.
            kept = _provider(agent.model) == _provider(configured_model)
            return ({} if kept else dict.fromkeys(_SETTINGS, "")) | given | {"model": agent.model}
    return {}


def _provider(model: str) -> str:
    provider = model.partition(":")[0].strip().lower()
    return "anthropic" if provider == "claude" else provider


def check_proxy(address: str, environ: Mapping[str, str]) -> None:
    """No key is sent, and no redirect followed."""
    parts = urlsplit(address)
    url = parts._replace(path=f"{parts.path.rstrip('/')}/health").geturl()
    client = new_client(url, environ)
    import httpx

    async def fault() -> str:
        try:
            with anyio.fail_after(HEALTH_SECONDS):
                async with client, client.stream("GET", url) as response:
                    return f"it answered {response.status_code}" if response.is_error else ""
        except TimeoutError:
            return f"no answer in {HEALTH_SECONDS} s"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return one_line(str(error)) or type(error).__name__

    if reason := portal().call(fault):
        raise HiveError(
            f"The proxy's health check at {shown(url)} failed ({reason}), so nothing was started. Start the proxy, "
            "or correct its address."
        )
