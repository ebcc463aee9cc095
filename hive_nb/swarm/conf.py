"""`.beehive.conf`, read as data. Nothing in it is ever expanded or run by a shell."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from hive_nb.errors import HiveError, file_errors
from hive_nb.project import SWARM_CONF

LARGEST = 1_000_000
_SETTING = re.compile(r"(?:export\s+)?(CONF_\w+)\s*=(.*)", re.IGNORECASE)
# As in a shell, `#` starts a comment only outside quotes and after a space.
_UP_TO_A_COMMENT = re.compile(r"""(?:"[^"]*"|(?<!\w)'[^']*'|(?<!\s)#|[^#])*+""")
_IN_QUOTES = re.compile(r""""([^"]*)"|'([^']*)'|[“”]([^“”]*)[“”]|[‘’]([^‘’]*)[‘’]""")


@dataclass(frozen=True)
class Conf:
    content: bytes | None = field(default=None, repr=False)
    """The very bytes that were parsed, for the check of trust. None if there is no file."""
    values: dict[str, str] = field(default_factory=dict, repr=False)

    def __getitem__(self, key: str) -> str:
        return self.values.get(key, "")


def read_conf(root: Path) -> Conf:
    path = root / SWARM_CONF
    with file_errors("read", SWARM_CONF):
        if not path.is_file():
            return Conf()
        if path.stat().st_size > LARGEST:
            raise HiveError(f"{path} is over {LARGEST:,} bytes. It should be a few lines of KEY=value.")
        content = path.read_bytes()
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise HiveError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    settings = (_SETTING.fullmatch(line.strip()) for line in text.splitlines())
    return Conf(content, {found[1].upper(): _value(found[2]) for found in settings if found})


def _value(text: str) -> str:
    value = _UP_TO_A_COMMENT.findall(text)[0].strip()
    quoted = _IN_QUOTES.fullmatch(value)
    return str("".join(quoted.groups("")).strip() if quoted else value)
