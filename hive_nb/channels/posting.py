"""Requests to a platform, and the size of what goes in them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import anyio

from hive_nb.errors import HiveError
from hive_nb.providers.http import new_client
from hive_nb.text import clip, one_line

LONGEST_MESSAGE = 3500
LONGEST_TEXT = 35_000
LONGEST_REQUEST_SECONDS = 60
LONGEST_PAUSE_SECONDS = 30
ATTEMPTS = 3


def messages_of(text: str) -> list[str]:
    """The text in pieces that every platform takes, cut at line ends where there are some."""
    text, pieces = clip(text.encode(errors="replace").decode(), LONGEST_TEXT), []
    while len(text) > LONGEST_MESSAGE:
        end = text.rfind("\n", LONGEST_MESSAGE // 2, LONGEST_MESSAGE) + 1 or LONGEST_MESSAGE
        pieces.append(text[:end])
        text = text[end:]
    return [piece for piece in (*pieces, text) if piece.strip()]


async def post(who: str, url: str, environ: Mapping[str, str], **request: Any) -> dict[str, Any]:
    """The response's JSON object, or an empty one. Errors name `who`, since an address can be a secret.

    Only a rate limit is tried again: after any other failure the message may have arrived.
    """
    async with new_client(url, environ) as client:
        import httpx

        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                with anyio.fail_after(LONGEST_REQUEST_SECONDS):
                    response = await client.post(url, **request)
            except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
                raise HiveError(f"Cannot reach {who} ({type(error).__name__}). Check its address.") from None
            if response.status_code != 429 or not attempts_left:
                break
            pause = response.headers.get("retry-after", "")
            await anyio.sleep(min(int(pause), LONGEST_PAUSE_SECONDS) if pause.isdecimal() else 1)
    if not response.is_success:
        raise HiveError(f"{who} answered {response.status_code}: {one_line(response.text)}")
    return json_object(response.content)


def json_object(data: bytes | str) -> dict[str, Any]:

    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
