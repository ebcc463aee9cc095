"""Turns SmolLM2 and SmolLM3 safetensors into one quantised GGUF file, in little memory and without torch."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

_Type = gguf.GGMLQuantizationType
_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_SMOLLM2_VOCABULARY = 49152
_ROWS_AT_ONCE = 256


def can_convert(config: dict[str, Any]) -> bool:
    """Other families split text into tokens differently, and would come out subtly wrong."""
    kind = config.get("model_type")
    is_smollm2 = kind == "llama" and config.get("vocab_size") == _SMOLLM2_VOCABULARY
    return (kind == "smollm3" or is_smollm2) and not config.get("rope_scaling")


@dataclass(frozen=True, slots=True)
class _Tensor:
    name: str
    shape: tuple[int, ...]
    dtype: str
    file: Path
    offset: int

    def rows(self, at_once: int) -> Iterator[NDArray[np.float32]]:
        with self.file.open("rb") as file:
            file.seek(self.offset)
            for start in range(0, self.shape[0], at_once):
                shape = (min(at_once, self.shape[0] - start), *self.shape[1:])
                block = np.fromfile(file, _STORED_AS[self.dtype], math.prod(shape)).reshape(shape)
                # numpy has no bfloat16, which is the upper half of a float32.
                is_half = self.dtype == "BF16"
                yield (block.astype("<u4") << 16).view(np.float32) if is_half else block.astype(np.float32)


def convert(folder: Path, target: Path, quantisation: str, progress: Callable[[int, int], None]) -> None:
    config = _json(folder / "config.json")
    architecture = gguf.MODEL_ARCH.SMOLLM3 if config["model_type"] == "smollm3" else gguf.MODEL_ARCH.LLAMA
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    _add_dimensions(writer, config)
    _add_tokenizer(writer, folder, config)

    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    planned = []
    for tensor in _tensors(folder):
        name = names.get_name(tensor.name, try_suffixes=(".weight",))
        if name is None:
            raise ValueError(f"unknown tensor {tensor.name}")
        if len(tensor.shape) == 1:
            kind = _Type.F32
        else:
            kind = (
                _Type.Q8_0
                if name in ("token_embd.weight", "output.weight")
                else gguf.GGMLQuantizationType[quantisation]
            )
        shape = gguf.quant_shape_to_byte_shape(tensor.shape, kind)
        writer.add_tensor_info(name, shape, np.dtype(np.uint8), math.prod(shape), raw_dtype=kind)
        planned.append((tensor, kind, shape))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    head_size = config["hidden_size"] // config["num_attention_heads"]
    done, total = 0, sum(math.prod(shape) for *_, shape in planned)
    for tensor, kind, shape in planned:
        if tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
            blocks: Iterator[NDArray[np.float32]] = map(_interleaved, tensor.rows(head_size))
        else:
            blocks = tensor.rows(_ROWS_AT_ONCE)
        data, filled = np.empty(math.prod(shape), np.uint8), 0
        for block in blocks:
            packed = gguf.quantize(block, kind).view(np.uint8).ravel()
            data[filled : filled + packed.size] = packed
            filled += packed.size
            progress(done + filled, total)
        writer.write_tensor_data(data)
        done += filled
    writer.close()


def _interleaved(head: NDArray[np.float32]) -> NDArray[np.float32]:
    """transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    return head.reshape(2, len(head) // 2, -1).swapaxes(0, 1).reshape(head.shape)


def _tensors(folder: Path) -> Iterator[_Tensor]:
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            start = file.tell()
        header.pop("__metadata__", None)
        for name, entry in header.items():
            yield _Tensor(name, tuple(entry["shape"]), entry["dtype"], path, start + entry["data_offsets"][0])


def _add_dimensions(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = _json(folder / "tokenizer.json")
    tokens = [(f"[PAD{index}]", gguf.TokenType.UNUSED) for index in range(config["vocab_size"])]
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index] = (text, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    merges = tokenizer["model"]["merges"]

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe" if config["model_type"] == "smollm3" else "smollm")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if (template := folder / "chat_template.jinja").exists():
        writer.add_chat_template(template.read_text("utf-8"))
    else:
        writer.add_chat_template(_json(folder / "tokenizer_config.json")["chat_template"])


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())
