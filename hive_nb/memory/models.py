"""The two small local models of semantic search. Only `download` uses the network."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hive_nb.errors import HiveError
from hive_nb.text import one_line

Floats = NDArray[np.float32]
EMBEDDER = ("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9", "onnx/model_quantized.onnx")
RERANKER = ("cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a", "model.safetensors")
_MOST_TOKENS = 256
_LAYERS, _HEADS = 6, 12


def download(model: tuple[str, str, str]) -> None:
    _load(model, may_download=True)


def embed(texts: Sequence[str]) -> Floats:
    """One vector a text. They go singly, since the quantised model's results depend on a text's batch."""
    tokenizer, session = _embedder()
    vectors = []
    for encoding in tokenizer.encode_batch(list(texts)):
        ids = np.array([encoding.ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors.append(session.run(None, inputs)[0][0].mean(axis=0))
    return np.array(vectors, np.float32)


def rerank(query: str, texts: Sequence[str]) -> Floats:
    """How well each text answers the query, as a logit. This is BERT's forward pass, on all pairs end to end."""
    tokenizer, weights = _reranker()
    pairs = tokenizer.encode_batch([(query, text) for text in texts])
    ends = np.cumsum([len(pair.ids) for pair in pairs])
    starts = np.array([0, *ends[:-1]])

    def dense(name: str, values: Floats) -> Any:
        return values @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def normed(name: str, values: Floats) -> Any:
        values = values - values.mean(axis=-1, keepdims=True)
        values /= np.sqrt((values * values).mean(axis=-1, keepdims=True) + 1e-12)
        return values * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    tokens = {
        "word": np.concatenate([pair.ids for pair in pairs]),
        "token_type": np.concatenate([pair.type_ids for pair in pairs]),
        "position": np.concatenate([np.arange(len(pair.ids)) for pair in pairs]),
    }
    embedded = [weights[f"bert.embeddings.{kind}_embeddings.weight"][ids] for kind, ids in tokens.items()]
    state = normed("bert.embeddings", np.sum(embedded, axis=0))
    for number in range(_LAYERS):
        layer = f"bert.encoder.layer.{number}"
        parts = [dense(f"{layer}.attention.self.{part}", state) for part in ("query", "key", "value")]
        spans = zip(starts, ends, strict=True)
        attended = np.concatenate([_attend(*(part[start:end] for part in parts)) for start, end in spans])
        if number == _LAYERS - 1:  # Only each pair's first token is classified.
            state, attended = state[starts], attended[starts]
        state = normed(f"{layer}.attention.output", state + dense(f"{layer}.attention.output.dense", attended))
        inner = _gelu(dense(f"{layer}.intermediate.dense", state))
        state = normed(f"{layer}.output", state + dense(f"{layer}.output.dense", inner))
    return np.asarray(dense("classifier", np.tanh(dense("bert.pooler.dense", state)))[:, 0])


def _attend(*parts: Floats) -> Any:
    query, key, value = (part.reshape(len(part), _HEADS, -1).swapaxes(0, 1) for part in parts)
    scores = query @ key.swapaxes(1, 2) / query.shape[-1] ** 0.5
    shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return (shares @ value / shares.sum(axis=-1, keepdims=True)).swapaxes(0, 1).reshape(parts[0].shape)


def _gelu(values: Floats) -> Any:
    """The usual tanh form, in slices that fit the processor's cache."""
    for start in range(0, len(values), 32):
        part = values[start : start + 32]
        part *= 0.5 + 0.5 * np.tanh(part * (0.7978845608 + 0.0356774081 * part * part))
    return values


@cache
def _embedder() -> tuple[Any, Any]:
    tokenizer, path = _load(EMBEDDER)
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # On one short text, more threads only spin.
    return tokenizer, onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@cache
def _reranker() -> tuple[Any, dict[str, Floats]]:
    tokenizer, path = _load(RERANKER)
    content = Path(path).read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    data, weights = memoryview(content)[start:], {}
    for name, entry in json.loads(content[8:start]).items():
        if entry.get("dtype") == "F32":
            weights[name] = np.frombuffer(data[slice(*entry["data_offsets"])], "<f4").reshape(entry["shape"]).copy()
    return tokenizer, weights


def _load(model: tuple[str, str, str], *, may_download: bool = False) -> tuple[Any, str]:
    """Its tokenizer, and the path of its weights."""
    repository, revision, weights = model
    try:
        import onnxruntime  # noqa: F401 (missing, it must be named before anything is downloaded)
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer, Truncation
    except ImportError:
        raise HiveError(
            "Semantic search needs `pip install 'hive-nb[semantic]'`. To do without it: %hive_memory semantic off"
        ) from None
    try:
        tokenizer_path, weights_path = (
            hf_hub_download(repository, name, revision=revision, local_files_only=not may_download)
            for name in ("tokenizer.json", weights)
        )
    except Exception as error:  # noqa: BLE001 (the hub's client raises its HTTP library's errors too)
        raise HiveError(
            f"Cannot get {repository} ({one_line(str(error), 120)}). Run `%hive_memory semantic on` with a "
            "connection, or `%hive_memory semantic off`."
        ) from None
    tokenizer = Tokenizer.from_file(tokenizer_path)
    tokenizer.padding, tokenizer.truncation = None, Truncation(_MOST_TOKENS)
    return tokenizer.compile(), weights_path
