"""Tavily, Brave and SearXNG, as `web_search` asks them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from hive_nb.engine.tools import ToolError
from hive_nb.text import one_line

if TYPE_CHECKING:
    import httpx

_KEYED_SERVICES = {"Tavily": "https://api.tavily.com", "Brave": "https://api.search.brave.com"}


class Service(NamedTuple):
    name: str
    address: str
    key: str = ""

    async def search(self, query: str, count: int, environ: Mapping[str, str], redact: Callable[[str], str]) -> str:
        import httpx

        from hive_nb.tools.downloads import connection, read_body, send

        try:
            request = self._request(query, count)
        except (httpx.InvalidURL, UnicodeError):
            raise ToolError(f"The address or key of {self.name} is not valid. Tell the user.") from None
        async with connection(request.url, environ) as client:
            response = await send(client, request)
            if not response.is_success:
                status = response.status_code
                raise ToolError(f"{self.name} answered {status}: {self._explain(status)}")
            body, _ = await read_body(response)
        try:
            answer = json.loads(body)
            results = answer.get("web", {}).get("results", []) if self.name == "Brave" else answer["results"]
            return "\n\n".join(self._entry(result, redact) for result in results[:count]) or "No results."
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ToolError(f"The answer of {self.name} is not a list of results. Tell the user.") from None

    def _request(self, query: str, count: int) -> httpx.Request:
        from httpx import Request

        if self.name == "Tavily":
            headers = {"authorization": f"Bearer {self.key}"}
            body = {"query": query, "max_results": count}
            return Request("POST", f"{self.address}/search", headers=headers, json=body)
        if self.name == "Brave":
            headers = {"x-subscription-token": self.key, "accept": "application/json"}
            url = f"{self.address}/res/v1/web/search"
            return Request("GET", url, headers=headers, params={"q": query, "count": count})
        return Request("GET", f"{self.address}/search", params={"q": query, "format": "json"})

    def _explain(self, status: int) -> str:
        if status == 429:
            return "too many requests. Search less often."
        if status >= 500:
            return "it is failing. Try once more, or go on without it."
        if self.name == "SearXNG":
            return "tell the user to check SEARXNG_BASE_URL, and that search.formats lists json there."
        return f"tell the user to check {self.name.upper()}_API_KEY and its quota. Do not try again."

    def _entry(self, result: dict[str, Any], redact: Callable[[str], str]) -> str:
        lines = [result.get("title"), result["url"], result.get("content") or result.get("description")]
        title, url, snippet = (str(line or "") for line in lines)
        if self.name == "Brave":
            title, snippet = _without_markup(title), _without_markup(snippet)
        return "\n".join(one_line(redact(line[:5000]), 800) for line in (title, url, snippet) if line)


def chosen_service(environ: Mapping[str, str]) -> Service | None:
    """The first that is set up."""

    def setting(variable: str) -> str:
        return environ.get(variable.upper(), "").strip()

    for name, address in _KEYED_SERVICES.items():
        if key := setting(f"{name}_API_KEY"):
            return Service(name, setting(f"{name}_BASE_URL").rstrip("/") or address, key)
    address = setting("SEARXNG_BASE_URL") or setting("SEARXNG_URL")
    return Service("SearXNG", address.rstrip("/")) if address else None


def _without_markup(text: str) -> str:
    import html

    import nh3

    return html.unescape(nh3.clean(text[:5000], tags=set()))
