"""Tab completion of options, their values and @names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult, context_matcher

from hive_nb.views.flags import FLAGS

_CELL = re.compile(r"\s*%%hive(_nb)?\s")
_LINE = re.compile(r"\s*(\w+\s*=\s*)?%%?hive(_nb)?\s")


def matcher_for(namespace: Mapping[str, Any]) -> Any:
    def complete(context: CompletionContext) -> SimpleMatcherResult:
        line = context.text_until_cursor
        on_magic_line = bool(_LINE.match(line))
        candidates: Iterable[str] = ()
        if on_magic_line or _CELL.match(context.full_text):
            candidates = _candidates(line.removesuffix(context.token), context.token, on_magic_line, namespace)
        matches = [SimpleCompletion(text, type="hive") for text in candidates if text.startswith(context.token)]
        return {"completions": matches, "suppress": bool(matches)}

    return context_matcher(priority=100, identifier="hive_nb")(complete)


def _candidates(before: str, token: str, on_magic_line: bool, namespace: Mapping[str, Any]) -> Iterable[str]:
    if before.endswith("@"):
        from hive_nb.workspace.describe import visible_names

        return visible_names(namespace)
    if not on_magic_line:
        return ()
    if token.startswith("-"):
        return [*(flag.name for flag in FLAGS), "--help"]
    for flag in FLAGS:
        if "|" in flag.value and before.rstrip(" =").endswith(flag.name):
            return flag.value.split("|")
    if before.rstrip(" =").endswith("--role"):
        from hive_nb.engine.roles import BUILT_IN_ROLES

        return BUILT_IN_ROLES
    return ()
