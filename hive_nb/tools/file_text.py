"""The text of files: pages for reading, edits, and differences for approval."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hive_nb.redaction import MASK, Redactor
from hive_nb.text import clip
from hive_nb.workspace import file_changes
from hive_nb.workspace.files import FileRefused, mask_key_blocks, read_start

MAX_BYTES = 32 << 20
MAX_NOTEBOOK_BYTES = 256 << 20
PAGE_LINES = 1000
PAGE_CHARACTERS = 40_000
LINE_CHARACTERS = 2000
_BOM = "\ufeff"
_LINE_END = re.compile(r"\r\n|\r|\n")


def decoded(name: str, content: bytes, more: bool, encoding: str) -> str:
    """With `more`, the content is only the start of the file, so its last, partial line is dropped."""
    try:
        text = content.decode(encoding or "utf-8", "replace" if more else "strict")
    except LookupError:
        raise FileRefused(f"There is no text encoding {encoding!r}.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise FileRefused(
            f"{name} is not {encoding or 'UTF-8'} text. If it is text, name its encoding, such as cp1252 "
            "or utf-16; otherwise load it with python."
        )
    text = text.removeprefix(_BOM).replace("\r\n", "\n").replace("\r", "\n")
    return mask_key_blocks((more and text.rpartition("\n")[0]) or text)


def page(text: str, offset: int, limit: int, redact: Redactor, more: bool = False) -> str:
    if not text:
        return "(The file is empty.)"
    lines = text.removesuffix("\n").split("\n")
    total = f"{len(lines):,}" + (f" in the first {MAX_BYTES >> 20} MB (python can read on)" if more else "")
    first = offset or 1
    if first > len(lines):
        raise FileRefused(f"The offset is past the last line, which is {total}.")
    shown: list[str] = []
    room = PAGE_CHARACTERS
    for number, line in enumerate(lines[first - 1 : first - 1 + (limit or PAGE_LINES)], first):
        # The rough cut spares the redactor megabytes; what it may split is far inside the final cut.
        start = redact(line[: 10 * LINE_CHARACTERS])
        if len(start) > LINE_CHARACTERS or len(line) > 10 * LINE_CHARACTERS:
            start = f"{start[:LINE_CHARACTERS]} [... cut: the line has {len(line):,} characters]"
        shown.append(f"{number}\t{start}")
        if (room := room - len(shown[-1])) < 0:
            break
    last = first + len(shown) - 1
    if last < len(lines):
        shown.append(f"[Lines {first}-{last} of {total}. Continue with offset={last + 1}.]")
    elif more:
        shown.append(f"[Lines {first}-{last} of {total}.]")
    return "\n".join(shown)


def notebook_page(path: Path, offset: int, limit: int, redact: Redactor) -> str:
    content, more = read_start(path, MAX_NOTEBOOK_BYTES)
    if more:
        raise FileRefused(f"{path.name} is over {MAX_NOTEBOOK_BYTES >> 20} MB. Load it with python.")
    try:
        cells = json.loads(content)["cells"]
        parts = [part for number, cell in enumerate(cells, 1) for part in _cell_parts(number, cell, redact)]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise FileRefused(f"{path.name} is not a notebook in format 4. Look at it with grep or python.") from None
    return page("\n".join(parts) or "(The notebook has no cells.)", offset, limit, redact)


def _cell_parts(number: int, cell: dict[str, Any], redact: Redactor) -> Iterator[str]:
    yield f"[cell {number}: {cell['cell_type']}]"
    yield re.sub(r";base64,[\w+/=]{100,}", ";base64,...", redact.code("".join(cell["source"])))
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        left_out = ", ".join(sorted(kind for kind in data if kind != "text/plain"))
        yield f"[output; left out: {left_out}]" if left_out else "[output]"
        if output["output_type"] == "error":
            text = f"{output['ename']}: {output['evalue']}"
        else:
            text = "".join(output.get("text") or data.get("text/plain", ""))
        yield clip(redact.code(text).rstrip("\n"), 1500)


def in_the_style_of(old: bytes | None, text: str) -> str:
    """The text with the line endings and byte order mark of the file that it replaces."""
    if not old:
        return text
    mark = _BOM if old.startswith(codecs.BOM_UTF8) and not text.startswith(_BOM) else ""
    return mark + _with_endings_of(old, text)


def edited(name: str, old: bytes, old_text: str, new_text: str, replace_all: bool) -> str:
    if not old_text:
        raise FileRefused("old_text is empty. Give the text to replace, or use write_file.")
    try:
        text = old.decode()
    except UnicodeError:
        raise FileRefused(f"{name} is not UTF-8 text, and an edit could garble it.") from None
    # Models read every line ending as \n, so any ending matches; those outside the match stay as they are.
    pattern = re.compile(r"(?:\r\n|\r(?!\n)|(?<!\r)\n)".join(map(re.escape, _LINE_END.split(old_text))))
    replacement = _with_endings_of(old, new_text)
    first = pattern.search(text)
    if not first:
        hint = f"{MASK} stands for hidden text: edit around it." if MASK in old_text else "Read it again."
        raise FileRefused(f"old_text is not in {name}; it must match exactly, without line numbers. {hint}")
    if not replace_all and pattern.search(text, first.start() + 1):
        raise FileRefused(f"old_text occurs more than once in {name}. Give more of it, or set replace_all.")
    pieces = pattern.split(text)
    _require_writable_size((len(pieces) - 1) * len(replacement))
    return replacement.join(pieces)


def encoded(text: str) -> bytes:
    try:
        content = text.encode()
    except UnicodeError:
        raise FileRefused("The text holds half of a surrogate pair. Send it again.") from None
    _require_writable_size(len(content))
    return content


def _require_writable_size(size: int) -> None:
    if size > (limit := file_changes.MAX_BYTES):
        raise FileRefused(f"The file would be over {limit >> 20} MB, too large for the file tools.")


def difference(name: str, old: str | None, new: str) -> str:
    from difflib import unified_diff

    before, after = (re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text) for text in (old or "", new))
    return "".join(
        line.rstrip("\r\n") + ("\n" if line.endswith(("\r", "\n")) else "\n\\ No newline at end of file\n")
        for line in unified_diff(before, after, "/dev/null" if old is None else name, name)
    )


def _with_endings_of(old: bytes, text: str) -> str:
    pairs = old.count(b"\r\n")
    counts = {"\n": old.count(b"\n") - pairs, "\r\n": pairs, "\r": old.count(b"\r") - pairs}
    commonest = max(counts, key=counts.__getitem__)
    return re.sub(r"\r?\n", commonest, text) if counts[commonest] else text
