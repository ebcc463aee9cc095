"""The smallest real model, downloaded once for all tests."""

import os
from pathlib import Path

NAME = "local:SmolLM2-360M"
CACHE = Path(__file__).parents[2] / ".model_cache"


def use_smallest_model(monkeypatch):
    home = Path(os.environ["HIVE_HOME"])
    home.mkdir()
    CACHE.mkdir(exist_ok=True)
    (home / "models").symlink_to(CACHE)
    monkeypatch.setenv("HIVE_MODEL", NAME)
    monkeypatch.delenv("HIVE_BASE_URL", raising=False)
    return home
