"""Keeps keys and passwords out of everything that is shown, stored or sent to a model."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

MASK = "[secret]"
_SHORTEST_SECRET = 6  # Masking anything shorter would garble ordinary words and numbers.

_ENDING = r"(?:_?(?:\d+|prod|dev|test|value|str))?$"
# How sure a name is sets how random its value must look. `token` may be a word, and `join_key` a column's name.
_NAMES_AND_VALUES = (
    (
        r"(?:api_?key|password|(?:^|_)(?:passwd|passphrase|secret|access_?key_?id|bearer_token_\w+"
        rf"|(?:access|secret|private|auth|encrypt|license|signing)_?key)){_ENDING}",
        r"(?s).+",
    ),
    (
        rf"(?:^|_)(?:token|pwd|pass|credentials?|authorization|(?:account|app)_?key){_ENDING}",
        r"(?:\w+ )?(?:\S{16,}|(?=.*\d)(?=.*[A-Za-z])\S{6,})",
    ),
    (r"(?:^|_)key\d*$", r"(?=.*\d)(?=.*[A-Za-z])[\w.+/=-]{20,}|sk-[\w-]{6,}"),
)
_KEY_SHAPES = re.compile(
    r"\b(?:(?:sk-|gsk_|xai-|tvly-|hf_|gh[pousr]_|github_pat_|xox[abps]-)"
    r"(?=[\w-]{0,200}?\d)(?=[\w-]{0,200}?[A-Za-z0-9]{16})[\w-]{16,}"
    r"|AIza[\w-]{30,}|A[KS]IA(?=[A-Z]*[2-7])[A-Z2-7]{16}\b|bce-v3/[\w/-]{16,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,128}:)([^\s@/]{1,256})(?=@)")
_ASSIGNED_IN_CODE = re.compile(r"""(?<![\w-])([\w-]{1,80})(["']?\]?\s*(?::\s*str\s*=|[=:])\s*[rbf]?)(["'])(.+?)\3""")
_ASSIGNED_IN_SHELL = re.compile(
    r"""(?m)((?:^%(?:set_)?env\s+|\bexport\s+|^(?=[A-Z0-9_]+=[^\s"'(]+$))(\w+)[= ]\s*)(\S+)"""
)


class Secret(str):
    """A string that does not show itself in `repr`, so `%config` and tracebacks cannot print it."""

    __slots__ = ()

    def __repr__(self) -> str:
        return repr(MASK if self else "")


def is_secret(name: str, value: str) -> bool:
    """Whether a variable, setting or dictionary entry looks like a credential."""
    if not value:
        return False
    expected = _secret_under(name)
    if expected and expected.fullmatch(value.strip()[:256]):
        return True
    return len(value) < 8192 and _KEY_SHAPES.fullmatch(value.strip()) is not None


@lru_cache(maxsize=4096)
def _secret_under(name: str) -> re.Pattern[str] | None:
    """What a value must look like to be a secret under this name."""
    if name in ("PWD", "OLDPWD"):
        return None
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    return next((re.compile(value) for names, value in _NAMES_AND_VALUES if re.search(names, words)), None)


class Redactor:
    """Masks the values that it was told about, and anything shaped like a key."""

    def __init__(self) -> None:
        self._values: tuple[str, ...] = ()

    def add(self, value: str) -> None:
        value = str(value).strip()
        if len(value) >= _SHORTEST_SECRET and value not in self._values:
            spellings = {value, repr(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}
            # Longest first, so that a secret holding another is masked whole.
            self._values = tuple(sorted({*self._values, *spellings}, key=len, reverse=True))

    def learn(self, named_values: Mapping[Any, Any]) -> None:
        """Note the credentials among these variables."""
        for name, value in list(named_values.items()):
            if isinstance(value, str) and is_secret(str(name), value):
                self.add(value)

    def __call__(self, text: str) -> str:
        for value in self._values:
            if value in text:
                # A short one may well be part of an ordinary word or number.
                alone = rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"
                text = re.sub(alone, MASK, text) if len(value) < 12 and value.isalnum() else text.replace(value, MASK)
        text = _KEY_SHAPES.sub(MASK, text)
        return _URL_PASSWORD.sub(rf"\1{MASK}", text) if "://" in text else text

    def nested(self, value: Any) -> Any:
        """A copy of a JSON value with each of its strings masked."""
        if isinstance(value, dict):
            return {key: self.nested(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.nested(item) for item in value]
        return self(value) if isinstance(value, str) else value

    def code(self, source: str) -> str:
        """As calling it, and also masks values assigned to a secret's name, such as `password="x"`."""

        def quoted(found: re.Match[str]) -> str:
            name, operator, quote, value = found.groups()
            return f"{name}{operator}{quote}{MASK}{quote}" if is_secret(name, value) else found[0]

        def bare(found: re.Match[str]) -> str:
            return found[1] + MASK if is_secret(found[2], found[3]) else found[0]

        return self(_ASSIGNED_IN_SHELL.sub(bare, _ASSIGNED_IN_CODE.sub(quoted, source)))
