"""What the user wrote for agents in files: their own roles, and AGENTS.md."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hive_nb.configuration import Configuration
from hive_nb.engine.roles import BUILT_IN_ROLES, Role, new_role
from hive_nb.errors import HiveError, file_errors
from hive_nb.text import clip, did_you_mean, one_line

LONGEST_INSTRUCTIONS = 20_000
DEEPEST_FRONT_MATTER = 20
_FIELDS: dict[str, type | tuple[type, ...]] = {
    "name": str,
    "description": str,
    "tools": (list, str),
    "read_only": bool,
    "max_turns": int,
    "model": str,
}
# Most front matter is only such lines. They need no YAML parser, which would also refuse a colon in the text.
_PLAIN_LINE = re.compile(
    r"^([\w-]+): +(?!(?i:true|false|yes|no|on|off|null) *$)([^\W\d_][^#\n]*)\n(?!\s*^[ \t]+\S)", re.MULTILINE
)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)


def project_instructions(configuration: Configuration) -> str:
    folders = dict.fromkeys((configuration.project, configuration.cwd))
    files = [folder / "AGENTS.md" for folder in folders]
    return "\n\n".join(read_markdown(file) for file in files if is_own_markdown(file, configuration.project))


def load_roles(configuration: Configuration, added: Mapping[str, Role], warn: Callable[[str], None]) -> dict[str, Role]:
    """Built-in roles, addons', the user's and the project's. A project, which may be a stranger's, replaces none."""
    roles = {**BUILT_IN_ROLES, **added}
    own = sorted((configuration.home / "roles").glob("*.md"))
    project = sorted((configuration.project / ".agents" / "roles").glob("*.md"))
    for file in (*own, *(file for file in project if is_own_markdown(file, configuration.project))):
        try:
            role = _role(file)
            if file in project and role.name in roles:
                raise HiveError(f"the name {role.name} is taken; give it another")
            roles[role.name] = role
        except HiveError as error:
            warn(f"The role in {file} was left out: {error}.")
    return roles


def is_own_markdown(file: Path, project: Path) -> bool:
    """A link in a cloned project must not turn a private file into a prompt."""
    real = Path(os.path.realpath(file))
    return os.path.isfile(real) and real.is_relative_to(project) and real.suffix == ".md"  # noqa: PTH113 (never raises)


def read_markdown(file: Path) -> str:
    with file_errors("read", file), file.open(encoding="utf-8-sig", errors="replace") as text:
        return clip(text.read(LONGEST_INSTRUCTIONS * 50).strip(), LONGEST_INSTRUCTIONS)


def front_matter(text: str) -> tuple[dict[str, Any], str]:
    """The YAML fields between the `---` lines, if any, and the rest."""
    found = _FRONT_MATTER.fullmatch(text)
    if not found:
        return {}, text
    if len(found[1]) > LONGEST_INSTRUCTIONS:
        raise HiveError(f"its front matter is over {LONGEST_INSTRUCTIONS:,} characters")
    plain = {name: value.strip() for name, value in _PLAIN_LINE.findall(found[1])}
    rest = _PLAIN_LINE.sub("\n", found[1])
    fields = plain | (_from_yaml(rest) if rest.strip() else {})
    return {str(name).lower().replace("-", "_"): value for name, value in fields.items()}, found[2].strip()


def _from_yaml(text: str) -> dict[Any, Any]:
    import yaml

    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            if isinstance(event, yaml.AliasEvent):  # A few lines of them can stand for gigabytes.
                raise HiveError("its front matter uses a YAML alias; write the value out")
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > DEEPEST_FRONT_MATTER:  # PyYAML pays for the depth at every token.
                raise HiveError(f"its front matter nests over {DEEPEST_FRONT_MATTER} levels deep; flatten it")
        fields = yaml.safe_load(text) or {}
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError, OverflowError) as error:
        raise HiveError(f"its front matter is not YAML ({one_line(str(error))})") from None
    if not isinstance(fields, dict):
        raise HiveError("its front matter must be lines of `name: value`")
    return fields


def _role(file: Path) -> Role:
    fields, prompt = front_matter(read_markdown(file))
    for name, value in fields.items():
        if name not in _FIELDS:
            raise HiveError(f"there is no field {name!r}.{did_you_mean(name, _FIELDS)} Use {', '.join(_FIELDS)}")
        if not isinstance(value, _FIELDS[name]):
            raise HiveError(f"{name} has a value of the wrong type")
    if not prompt:
        raise HiveError("it has no prompt below the front matter")
    if isinstance(listed := fields.get("tools"), str):
        fields["tools"] = re.findall(r"[^,\s]+", listed)
    elif not all(isinstance(name, str) for name in listed or ()):
        raise HiveError("tools must list names")
    return new_role(fields.pop("name", file.stem), prompt, **fields)
