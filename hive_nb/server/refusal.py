"""A request that is not carried out, in terms that HTTP and the sockets both have."""

from __future__ import annotations

import json
from typing import Any

from starlette.responses import Response

from hive_nb.errors import HiveError

_CODES = {400: "VALIDATION", 401: "UNAUTHORIZED", 404: "NOT_FOUND", 429: "AGENT_NOT_READY", 503: "AGENT_NOT_READY"}


class Refusal(HiveError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = _CODES.get(status, "INTERNAL" if status >= 500 else "VALIDATION")

    def response(self) -> Response:
        headers = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}
        return as_json({"error": str(self)}, self.status, headers.get(self.status))


def as_json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """In ASCII, so that half of a surrogate pair in someone's text cannot fail the response."""
    return Response(json.dumps(value, default=str), status, headers, "application/json")


def json_object(text: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise Refusal(400, "The body must be a JSON object.")
    return value
