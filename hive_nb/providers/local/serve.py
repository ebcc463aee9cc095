"""The child process that holds a model in memory: llama.cpp's server, on loopback and behind a key."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from hive_nb.errors import HiveError
from hive_nb.providers.local.child import serve_parent
from hive_nb.providers.local.machine import usable_cores


def parameters(path: str, key: str, context_size: int) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = path
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [key]
    params.ui, params.endpoint_slots, params.offline = False, False, True
    params.n_ctx, params.n_parallel, params.use_jinja = context_size, 1, True
    params.cache_ram_mib = 0  # The default keeps up to 8 GB of old prompts.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE  # Mapped weights count twice once repacked.
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = usable_cores()
    params.warmup = False
    params.verbosity = 1  # Errors only.
    kinds = xllamacpp.ggml_backend_dev_type
    gpus = (kinds.GGML_BACKEND_DEVICE_TYPE_GPU, kinds.GGML_BACKEND_DEVICE_TYPE_IGPU)
    if not any(device["type"] in gpus for device in xllamacpp.get_device_info()):
        # The server notices Stop, and reports progress, only between batches of the prompt.
        params.n_batch = params.n_ubatch = 16
    return params


def main(report: Callable[..., None], path: str, key: str, context_size: int) -> None:
    import xllamacpp

    try:
        server = xllamacpp.Server(parameters(path, key, context_size))
    except RuntimeError:
        raise HiveError(
            f"Cannot load {path}: it is not a whole GGUF model that llama.cpp knows, or memory ran out. "
            "Replace the file, or set another model."
        ) from None
    report(address=server.listening_address)
    threading.Event().wait()


if __name__ == "__main__":
    serve_parent(main)
