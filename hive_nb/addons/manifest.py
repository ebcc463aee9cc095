"""What an addon says about itself."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hive_nb.errors import HiveError

_CHOICES = {"kind": ("addon", "library"), "type": ("native", "mcp-bridge", "external")}


@dataclass(frozen=True)
class Manifest:
    id: str
    kind: str = "addon"
    type: str = "native"
    version: str = ""
    description: str = ""
    dependencies: tuple[str, ...] = ()


def manifest_of(addon: Any) -> Manifest:
    """From a mapping or any object with these attributes. Other fields, such as `author`, are passed over."""
    given = getattr(addon, "manifest", None)
    if given is None or not callable(getattr(addon, "initialize", None)):
        raise HiveError("An addon needs a `manifest` and an `initialize(host)`. See docs/addons.md.")
    read: Any = given.get if isinstance(given, Mapping) else lambda name: getattr(given, name, None)
    fields = {name: str(value) for name in ("id", "kind", "type", "version", "description") if (value := read(name))}
    if not re.fullmatch(r"[\w.:-]{1,128}", fields.get("id", "")):
        raise HiveError("An addon's manifest needs an id of 1 to 128 letters, digits and . : _ -")
    for name, choices in _CHOICES.items():
        if fields.get(name, choices[0]) not in choices:
            raise HiveError(f"The {name} of the addon {fields['id']} must be one of {', '.join(choices)}.")
    needs = read("dependencies") or ()
    return Manifest(**fields, dependencies=(needs,) if isinstance(needs, str) else tuple(map(str, needs)))
