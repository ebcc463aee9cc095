"""No table knows every model, so Hive learns from a server that refuses an optional part of a request."""

from __future__ import annotations

import re
from typing import Any

from hive_nb.providers.failures import Complaint
from hive_nb.providers.table import Provider

_SMALLEST_LIMIT = 256
_REFUSED = r"not support|n't support|unsupported|unknown|unrecognized|not permitted|not allowed|extra_forbidden"


def correction(
    complaint: Complaint, provider: Provider, limit: int, *, sent_images: bool, sent_schema: bool
) -> tuple[dict[str, Any], str] | None:
    """Fields of `provider` to change so that the request may pass, and a few words on why."""
    if complaint.status not in (400, 404, 422, 500):
        return None
    is_about_images = complaint.mentions(r"image|\bvision|multi-?modal") and not complaint.is_overflow
    if sent_images and provider.sees_images and is_about_images:
        return {"sees_images": False}, "refused an image, so it gets a note in place of each"
    if complaint.status not in (400, 422):
        return None
    if sent_schema and complaint.mentions(
        r"response.?(format|mime|json)|json.?(schema|mode)|output.?(config|format)|grammar"
    ):
        return {"takes_schema": False}, "cannot enforce this schema, so Hive alone checks the answer"
    if complaint.mentions(_REFUSED):
        if provider.limit_field == "max_tokens" and complaint.mentions("max_tokens.*max_completion_tokens"):
            return {"limit_field": "max_completion_tokens"}, "has another name for the output limit"
        if provider.asks_for_usage and complaint.mentions("stream_options"):
            return {"asks_for_usage": False}, "cannot be asked for token counts"
        if provider.encrypts_reasoning and complaint.mentions("encrypted.content is not supported"):
            return {"encrypts_reasoning": False}, "has no reasoning to send back"
    if provider.thinks and complaint.mentions(r"reasoning[. ]summar|(adaptive thinking|thinking) is not supported"):
        return {"thinks": False}, "does not show its reasoning"
    if lower := _output_limit(complaint.message.lower(), limit):
        return {"max_output": lower}, f"writes at most {lower:,} tokens"
    return None


def _output_limit(message: str, asked: int) -> int | None:
    if window := re.search(r"(?:maximum context length (?:is|of) |max_model_len=(?:\w+=)?)(\d+)", message):
        # vLLM counts the limit against the context, where no compaction could make room for it.
        share = int(window[1]) // 4
        return share if share >= _SMALLEST_LIMIT and asked > 2 * share else None
    if not re.search(r"max_?(completion_|output_?)?tokens", message) or "context limit" in message:
        return None
    numbers = map(int, re.findall(r"(?<![\w.-])\d{3,7}(?![\w-])", message))
    lower = max((number for number in numbers if _SMALLEST_LIMIT <= number < asked), default=None)
    return lower - 1 if lower and f"{lower} (exclusive)" in message else lower
