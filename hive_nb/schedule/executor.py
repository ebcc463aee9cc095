"""The process that executes a scheduled notebook. nbclient takes over its process's signals, so not the server."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
import psutil
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from hive_nb.errors import describe_failure
from hive_nb.text import clip, one_line

LONGEST_ANSWER = 20_000
_notebooks: Any = nbformat


def execute(source: str, copy: str, report: str, budget: str, spent: str) -> None:
    notebook = _notebooks.read(source, as_version=4)
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in code_cells:
        cell.outputs, cell.execution_count = [], None  # Cells that are not reached must not look fresh.
    manager = AsyncKernelManager()
    kernel = [sys.executable, "-P", "-m", "hive_nb.schedule.capped_kernel", budget, spent, "-f", "{connection_file}"]
    manager._kernel_spec = KernelSpec(argv=kernel, language="python")
    answer = error = None
    try:
        NotebookClient(notebook, km=manager, timeout=None, shutdown_kernel="immediate").execute(cleanup_kc=True)
        texts = ("".join(map(_text_of, cell.outputs)).strip() for cell in reversed(code_cells))
        answer = clip(next(filter(None, texts), "It ran, and showed no text."), LONGEST_ANSWER)
    except CellExecutionError as failure:
        number = max(cell.execution_count or 0 for cell in code_cells)
        error = f"Cell [{number}] raised {failure.ename}: {one_line(failure.evalue, 500)}"
    except Exception as failure:  # noqa: BLE001 (reported to the schedule)
        error = one_line(describe_failure(failure), 500)
    finally:
        with Path(copy).open("x", encoding="utf-8") as file:
            _notebooks.write(notebook, file)
    Path(report).write_text(json.dumps([answer, error]))


def _text_of(output: dict[str, Any]) -> str:
    data = output.get("data", {})
    shown = data.get("text/markdown") or data.get("text/plain")
    return f"{shown}\n" if shown else output["text"] if output.get("name") == "stdout" else ""


def _end_when_input_closes() -> None:
    """That happens at a stop, and when the server is killed. Without its kernel, `execute` saves the copy and ends."""
    os.read(0, 1)
    while True:
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        time.sleep(0.1)


if __name__ == "__main__":
    threading.Thread(target=_end_when_input_closes, daemon=True).start()
    execute(*sys.argv[1:])
