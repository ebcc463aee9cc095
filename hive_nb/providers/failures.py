"""Turns what went wrong into a `ModelError`: one line for the user, and whether to try again."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from hive_nb.engine.model import ModelError, ModelUnusable
from hive_nb.providers.endpoint import Endpoint, shown
from hive_nb.redaction import MASK, Redactor
from hive_nb.text import one_line

LONGEST_WAIT = 120.0

# Patterns are matched against the whole error in lower case, and compiled only when something fails.
_BAD_KEY = r"api_key_invalid|authentication_error|invalid_api_key|incorrect api key|invalid api key"
_NO_MONEY = (
    r"insufficient_quota|enforced_spend_limit_reached|exceeded_current_quota_error|budget_exceeded|arrearage"
    r"|credit balance is too low|insufficient (account )?(balance|credits)|specified (\w+ )?api usage limits"
    r'|"code": "?(1113|1308)\b|"quotaid": "\w*perday'
)
_OVERFLOW = (
    r"prompt (is )?too long|request_too_large|context_length_exceeded|exceeds the maximum number of tokens"
    r"|maximum (context|prompt) length|reduce the length|exceeded model token limit|range of input length"
    r"|exceeds max length|exceed_context_size_error|input is too long|exceeds? (the )?context (window|limit)"
)
_UNKNOWN_MODEL = (
    r'model_not_found|deploymentnotfound|"model: |(invalid|unknown|valid) model'
    r"|model\b[^{}]{0,120}(not found|not exist|decommissioned)"
)
_RATE_LIMIT = r"rate_?limit|overloaded|resource_exhausted|throttl|too many (requests|tokens)"
_LASTING = r"invalid_request|invalid_argument|invalid_prompt|permission|content_policy|--jinja"


class RateLimited(ModelError):
    """The provider is busy or wants fewer requests, so all of its agents wait."""


class Unreachable(ModelUnusable):
    """Nothing accepted the connection."""


@dataclass(eq=False)
class Complaint(Exception):
    """A provider's own account of a failure: an HTTP error's body, or an event in mid-stream."""

    body: Any
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def details(self) -> Mapping[str, Any]:
        body = self.body[0] if isinstance(self.body, list) and self.body else self.body
        if not isinstance(body, dict):
            return {"message": body}
        error = body.get("error") or body
        return error if isinstance(error, dict) else {"message": error}

    @property
    def message(self) -> str:
        said = self.details.get("message") or self.details.get("detail") or self.body or ""
        text = said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
        if text.lstrip().startswith("<"):  # A proxy's page, whose title says it all.
            title = re.search(r"(?i)<title>([^<]*)", text)
            return title[1] if title else ""
        return text

    @property
    def code(self) -> int:
        """The HTTP status, or the one that an event in mid-stream stands for."""
        if self.status != 200:
            return self.status
        codes = (self.details.get("status_code"), self.details.get("code"))
        return next((code for code in codes if isinstance(code, int) and 400 <= code < 600), 200)

    @property
    def is_overflow(self) -> bool:
        return self.code == 413 or (self.code != 429 and self.mentions(_OVERFLOW))

    def mentions(self, pattern: str) -> bool:
        # The model's own words come back in `failed_generation`, and must not be read as the provider's.
        said = {name: value for name, value in self.details.items() if name != "failed_generation"}
        return re.search(pattern, json.dumps(said).lower()) is not None


def explain(complaint: Complaint, endpoint: Endpoint, url: str, redact: Redactor) -> ModelError:
    who, code = endpoint.provider.name, complaint.code
    # Some providers echo the ends of a key around a row of stars.
    words = re.sub(r"[\w-]*\*{3,}[\w-]*", MASK, one_line(redact(complaint.message), 300)).rstrip(".")
    status = f"HTTP {complaint.status}" if complaint.status != 200 else ""
    said = f"({': '.join(filter(None, (status, words))) or 'no reason given'})"

    if 300 <= code < 400:
        target = one_line(redact(shown(complaint.headers.get("location", "another address"))))
        return ModelUnusable(f"{shown(url)} redirects to {target}, and Hive follows no redirect. Correct base_url.")
    if code == 401 or complaint.mentions(_BAD_KEY):
        if not endpoint.key:
            return ModelUnusable(f"{who} wants a key {said}. Set {endpoint.key_source}.")
        return ModelUnusable(f"{who} refused the key {said}. Check {endpoint.key_source}.")
    if code == 402 or complaint.mentions(_NO_MONEY):
        return ModelUnusable(f"{who} says that the credit or quota is used up {said}. Add more, or change model.")
    if complaint.is_overflow:
        return ModelError(
            f"The conversation is too long for {endpoint.name} {said}. Shorten it or start a new session.",
            overflow=True,
        )
    if code in (200, 400, 404, 422) and complaint.mentions(_UNKNOWN_MODEL):
        pull = f", or run: ollama pull {endpoint.model}" if endpoint.provider.id == "ollama" else ""
        return ModelUnusable(f"{who} has no model {endpoint.model!r} {said}. Check its name{pull}.")
    if code in (404, 405):
        return ModelUnusable(f"Nothing is served at {shown(url)} {said}. {address_advice(endpoint)}")
    if code == 407:
        return ModelUnusable(f"The proxy wants a login {said}. Put it in HTTPS_PROXY or HTTP_PROXY.")
    if code == 403:
        return ModelError(f"{who} denied access {said}. Check that this key may use {endpoint.model}.")

    is_busy = code in (429, 503, 529) or (code == 200 and complaint.mentions(_RATE_LIMIT))
    if not _may_pass(complaint, is_busy=is_busy):
        return ModelError(f"{who} refused the request {said}. Check the settings, or try another model.")
    wait = _retry_after(complaint)
    when = f"in {wait / 60:,.0f} minutes" if wait and wait > LONGEST_WAIT else "later"
    if is_busy:
        advice = f"Try again {when}, or lower max_workers."
        return RateLimited(f"{who} is busy or rate limited {said}. {advice}", retryable=True, retry_after=wait)
    return ModelError(
        f"{who} failed {said}. Try again {when}.",
        retryable=True,
        retry_after=wait,
        billed=complaint.status in (504, 524),  # A gateway gave up waiting for a model that was at work.
    )


def address_advice(endpoint: Endpoint) -> str:
    base = shown(endpoint.base_url).rstrip("/")
    if endpoint.provider.protocol in ("chat", "responses") and not re.search(r"/v\d", base):
        return f"The address may lack /v1: try base_url {base}/v1."
    if endpoint.provider.protocol == "responses":
        return f"Check base_url; if that server has only chat completions, use custom:{endpoint.model}."
    return "Check base_url and the model's name."


def explain_connection(error: BaseException, url: str, proxy: str, redact: Redactor) -> ModelError:
    """For a failure before the request left."""
    import ssl

    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    where = shown(url) + (f" through the proxy {shown(proxy)}" if proxy else "")
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ModelUnusable(
                f"The certificate of {where} is not trusted ({cause.verify_message.rstrip('.')}). If your "
                "organisation has its own CA, name its PEM file in SSL_CERT_FILE or REQUESTS_CA_BUNDLE."
            )
        if isinstance(cause, ssl.SSLError) and getattr(cause, "reason", "") == "WRONG_VERSION_NUMBER":
            return ModelUnusable(f"{where} does not speak TLS. Try http:// in place of https://.")
    reason = one_line(redact(str(error))) or "timed out"
    advice = "Check the proxy, or list the host in NO_PROXY" if proxy else "Check the address and that it is up"
    return Unreachable(f"Cannot connect to {where} ({reason}). {advice}.", retryable=True)


def _may_pass(complaint: Complaint, *, is_busy: bool) -> bool:
    if (verdict := complaint.headers.get("x-should-retry")) in ("true", "false"):
        return verdict == "true"
    if is_busy or complaint.mentions("tool_use_failed"):  # A malformed call may come out right next time.
        return True
    if complaint.code == 200 or complaint.code >= 500:
        return not complaint.mentions(_LASTING)
    return complaint.code in (408, 409)


def _retry_after(complaint: Complaint) -> float | None:
    """The longest wait that is asked for: Azure has sent 0 ms beside 1 s."""
    from email.utils import parsedate_to_datetime

    header, waits = complaint.headers.get("retry-after", ""), []
    with suppress(ValueError):
        waits.append(float(complaint.headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        waits.append(float(header))
    with suppress(ValueError, OverflowError):
        waits.append(max(0.0, parsedate_to_datetime(header).timestamp() - time.time()))
    if delay := re.search(r'"retryDelay": "(\d+(?:\.\d+)?)s"', json.dumps(complaint.details)):
        waits.append(float(delay[1]))
    return max((wait for wait in waits if 0 <= wait < 1e9), default=None)
