"""Writes Hugging Face Llama weights as GGUF, with numpy alone."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from twinpilot.runtime.errors import InputError

Weights = NDArray[np.float32]
SOURCE_FILES = ("config.json", "tokenizer.json", "model.safetensors")
CHAT_FILE = "tokenizer_config.json"
QUANTISED_ROWS = 2048  # at a time, which keeps the embedding table from doubling our memory
FINGERPRINT_KEY = "twinpilot.base_fingerprint"
WORDS_KEY = "twinpilot.words"  # that an adapter was trained to answer in


def convert_model(source: Path, out: Path, *, quantise: bool = True) -> None:
    """Write a SmolLM2 model's published files as one GGUF file.

    It is quantised to Q8_0, the coarsest form that leaves the action probabilities as they were.
    """
    config = json.loads((source / "config.json").read_text("utf-8"))
    tokenizer = json.loads((source / "tokenizer.json").read_text("utf-8"))
    if config.get("model_type") != "llama" or not _splits_like_smollm(tokenizer):
        raise InputError("only SmolLM2 models are converted here; name a .gguf file instead")
    writer = gguf.GGUFWriter(out, "llama", use_temp_file=True)
    _add_shape(writer, config)
    _add_tokenizer(writer, tokenizer, config)
    _add_chat_template(writer, source / CHAT_FILE)
    for name, weights in _tensors(source / "model.safetensors"):
        target, ordered = _gguf_name(name, config), _in_rotary_order(name, weights, config)
        if weights.ndim == 1:
            writer.add_tensor(target, ordered)
        elif quantise:
            q8_0 = gguf.GGMLQuantizationType.Q8_0
            parts = np.array_split(ordered, math.ceil(len(ordered) / QUANTISED_ROWS))
            blocks = np.concatenate([gguf.quants.quantize(part, q8_0) for part in parts])
            writer.add_tensor(target, blocks, raw_dtype=q8_0)
        else:
            writer.add_tensor(target, ordered.astype(np.float16))
    _finish(writer)


def write_adapter(
    pairs: Mapping[str, tuple[Weights, Weights]],
    config: Mapping[str, Any],
    alpha: float,
    notes: Mapping[str, str],
    out: Path,
) -> None:
    """Write a LoRA from its A and B matrices, keyed by the name of the weight that they adapt."""
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, alpha)
    shape = ("llama", config["num_hidden_layers"], config["hidden_size"], config["vocab_size"])
    for key, text in {FINGERPRINT_KEY: "/".join(map(str, shape)), **notes}.items():
        writer.add_string(key, text)
    for name, (down, up) in pairs.items():
        target = _gguf_name(name, config)
        writer.add_tensor(f"{target}.lora_a", down.astype(np.float16))
        writer.add_tensor(f"{target}.lora_b", _in_rotary_order(name, up, config).astype(np.float16))
    _finish(writer)


def read_adapter(
    file: Path, names: Iterable[str], config: Mapping[str, Any]
) -> dict[str, tuple[Weights, Weights]]:
    """Read back the A and B matrices that `write_adapter` stored for the named weights."""
    stored = {each.name: each.data.astype(np.float32) for each in gguf.GGUFReader(file).tensors}
    pairs = {}
    for name in names:
        target = _gguf_name(name, config)
        up = stored[f"{target}.lora_b"]
        rows = np.arange(len(up), dtype=np.float32)[:, None]
        pairs[name] = (
            stored[f"{target}.lora_a"],
            up[_in_rotary_order(name, rows, config).argsort(0)[:, 0]],
        )
    return pairs


def _splits_like_smollm(tokenizer: Mapping[str, Any]) -> bool:
    stages = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    return [stage["type"] for stage in stages] == ["Digits", "ByteLevel"]


def _tensors(file: Path) -> Iterator[tuple[str, Weights]]:
    """Read a safetensors file, whose own library has no bfloat16 without torch."""
    with file.open("rb") as stream:
        (header_size,) = struct.unpack("<Q", stream.read(8))
        header = json.loads(stream.read(header_size))
        header.pop("__metadata__", None)
        for name, info in header.items():
            start, end = info["data_offsets"]
            stream.seek(8 + header_size + start)
            stored = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}[info["dtype"]]
            values = np.frombuffer(stream.read(end - start), stored)
            if info["dtype"] == "BF16":
                values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
            yield name, values.astype(np.float32, copy=False).reshape(info["shape"])


def _gguf_name(name: str, config: Mapping[str, Any]) -> str:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    target = names.get_name(name, try_suffixes=(".weight",))
    if target is None:
        raise InputError(f"the weight '{name}' has no place in a Llama GGUF file")
    return target


def _in_rotary_order(name: str, weights: Weights, config: Mapping[str, Any]) -> Weights:
    """Reorder each head's rows, since llama.cpp rotates neighbours and transformers halves.

    A file without this reordering loads without complaint, and is wrong.
    """
    if "q_proj" not in name and "k_proj" not in name:
        return weights
    heads = config["num_attention_heads" if "q_proj" in name else "num_key_value_heads"]
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _add_shape(writer: gguf.GGUFWriter, config: Mapping[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, tokenizer: Mapping[str, Any], config: Mapping[str, Any]
) -> None:
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_chat_template(writer: gguf.GGUFWriter, file: Path) -> None:
    if file.exists() and (template := json.loads(file.read_text("utf-8")).get("chat_template")):
        writer.add_chat_template(template)


def _finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
