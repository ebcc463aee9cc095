"""The child process that fetches a model from the Hugging Face hub, and converts it if it must.

It may be killed at any moment. Its work waits in a `.partial` folder for the next attempt, and the model
gets its name only when it is whole.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock
import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers, tqdm  # type: ignore[attr-defined]

from hive_nb.errors import HiveError
from hive_nb.providers.local.catalogue import GB, Source
from hive_nb.providers.local.child import serve_parent
from hive_nb.providers.local.convert import can_convert, convert
from hive_nb.text import one_line

_PREFERRED_VARIANTS = ("q4_k_m", "q4_0", "q8_0", "")
_NOT_A_WHOLE_MODEL = re.compile(r"mmproj|-\d{5}-of-\d{5}")
_CONVERTED_FROM = re.compile(r"(config|tokenizer|tokenizer_config)\.json|chat_template\.jinja|model[\w-]*\.safetensors")
_CONVERTED_SHARE = {"Q4_0": 0.32, "Q8_0": 0.55}


class Download:
    def __init__(self, report: Callable[..., None], source: Source, target: Path) -> None:
        self.report, self.source, self.target = report, source, target
        self.partial = target.with_suffix(".partial")
        self._reported_at = 0.0

    def run(self) -> None:
        self.target.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.target.with_suffix(".lock"))
        if not _acquired(lock):
            self.report(notice=f"Another kernel is downloading {self.source.name}. Waiting for it.")
            while not _acquired(lock):
                self.report()
        if not self.target.exists():
            whole = self._fetch_first_served()
            with whole.open("r+b") as file:
                os.fsync(file.fileno())
            whole.replace(self.target)
        shutil.rmtree(self.partial, ignore_errors=True)

    def _fetch_first_served(self) -> Path:
        for repository in self.source.repositories:
            try:
                return self._fetch(repository)
            except HfHubHTTPError as error:
                if (status := error.response.status_code) not in (401, 403, 404):
                    raise
        raise HiveError(
            f"The model hub does not serve {repository} (HTTP {status}). "
            "Check the name, set HF_TOKEN if it is private, or give a file: local:PATH.gguf."
        )

    def _fetch(self, repository: str) -> Path:
        hub.model_info(repository)  # With no connection this fails at once; the listing retries for 20 s.
        listed = [f for f in hub.list_repo_tree(repository) if isinstance(f, hub.RepoFile)]
        if ready := _ready_file(listed, self.source.variant):
            return self._fetch_files(repository, [ready], converted_size=0)[0]
        needed = [file for file in listed if _CONVERTED_FROM.fullmatch(file.path)]
        config = [file for file in needed if file.path == "config.json"]
        if not (config and can_convert(json.loads(self._fetch_file(repository, config[0]).read_bytes()))):
            raise HiveError(
                f"{repository} has no single GGUF file{self.source.variant and ' named like '}"
                f"{self.source.variant}, and only SmolLM weights can be converted. Name a GGUF that it has, "
                "as local:OWNER/REPOSITORY:Q4_K_M, or another repository."
            )
        share = _CONVERTED_SHARE[self.source.quantisation]
        self._fetch_files(repository, needed, converted_size=share * sum(file.size for file in needed))
        converted = self.partial / "converted"
        convert(
            self.partial,
            converted,
            self.source.quantisation,
            lambda done, total: self._progress("Converting", done, total),
        )
        return converted

    def _fetch_files(self, repository: str, files: list[hub.RepoFile], converted_size: float) -> list[Path]:
        total = sum(file.size for file in files)
        missing = total - sum(self._held(file) for file in files)
        (self.partial / "converted").unlink(missing_ok=True)
        if (free := shutil.disk_usage(self.target.parent).free) < missing + converted_size:
            raise HiveError(
                f"{self.source.name} needs {_amount(missing + converted_size)} of disk in "
                f"{self.target.parent}, which has {_amount(free)} free. Make room, or set HIVE_HOME."
            )
        amount = _amount(total) if missing > total * 0.99 else f"the last {_amount(missing)} of {_amount(total)}"
        self.report(
            notice=f"Downloading the embedded model {self.source.name} once: {amount} from {repository}. "
            f"It will take {_amount(converted_size or total)} in {self.target.parent}."
        )
        paths, done = [], 0
        for file in files:
            paths.append(self._fetch_file(repository, file, before=done, total=total))
            done += file.size
        self._progress("Downloading", total, total)
        return paths

    def _fetch_file(self, repository: str, file: hub.RepoFile, before: int = 0, total: int = 0) -> Path:
        path, held = self._path(file), self._held(file)
        done, progress = before + held, self._progress

        class Bar(tqdm):
            def update(self, n: float | None = 1) -> None:
                nonlocal done
                done += int(n or 0)
                if done < total:
                    progress("Downloading", done, total)

        self.partial.mkdir(exist_ok=True)
        with path.open("r+b" if held else "w+b") as stream:
            stream.seek(held)
            # hf_hub_download starts a file afresh after an interruption; the function beneath it resumes.
            url, headers = hub.hf_hub_url(repository, file.path), build_hf_headers()
            http_get(url, stream, resume_size=held, expected_size=file.size, headers=headers, tqdm_class=Bar)
            stream.seek(0)
            digest = hashlib.sha256()
            while file.lfs and (block := stream.read(1 << 24)):
                digest.update(block)
                self.report()
        if file.lfs and digest.hexdigest() != file.lfs.sha256:
            path.unlink()
            raise HiveError(f"The download of {file.path} was damaged, and has been removed. Try again.")
        return path

    def _path(self, file: hub.RepoFile) -> Path:
        return self.partial / Path(file.path).name

    def _held(self, file: hub.RepoFile) -> int:
        """The bytes that an earlier attempt left. Only files that have a checksum are resumed."""
        path = self._path(file)
        size = path.stat().st_size if file.lfs and path.exists() else 0
        return size if size <= file.size else 0

    def _progress(self, verb: str, done: int, total: int) -> None:
        if done == total or time.monotonic() - self._reported_at > 0.1:
            self._reported_at = time.monotonic()
            self.report(progress=[f"{verb} {self.source.name}", done, total])


def _ready_file(files: list[hub.RepoFile], variant: str) -> hub.RepoFile | None:
    whole = [f for f in files if f.path.endswith(".gguf") and not _NOT_A_WHOLE_MODEL.search(f.path)]
    for wanted in [variant.lower()] if variant else _PREFERRED_VARIANTS:
        if matching := [file for file in whole if wanted in file.path.lower()]:
            return min(matching, key=lambda file: file.size)
    return None


def _acquired(lock: filelock.BaseFileLock) -> bool:
    try:
        lock.acquire(timeout=0.2)
    except filelock.Timeout:
        return False
    return True


def _amount(size: float) -> str:
    return f"{size / GB:,.1f} GB" if size >= GB else f"{size / 10**6:.0f} MB"


def main(report: Callable[..., None], source: dict[str, Any], target: str) -> None:
    download = Download(report, Source(**source), Path(target))
    try:
        download.run()
    except HiveError:
        raise
    except Exception as error:  # noqa: BLE001 (the hub's client raises its HTTP library's errors)
        if isinstance(error, OSError) and error.strerror:
            raise HiveError(
                f"Cannot store the model in {download.target.parent}: {error.strerror}. Fix that, or set HIVE_HOME."
            ) from None
        raise HiveError(
            f"Could not get {download.source.name} from the model hub ({one_line(str(error))}). "
            "Check the connection and try again, or set a key such as ANTHROPIC_API_KEY."
        ) from None
    report(done=True)


if __name__ == "__main__":
    serve_parent(main)
