"""Downloads a small model and converts it for llama.cpp, whose package has no converter.

usage: python -m tests.real_model.build FOLDER    (with llama.cpp installed in FOLDER/llama)
"""

import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "model.safetensors"]


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_BF16)


def add_tokenizer(writer, config, tokenizer):
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    kinds = [gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in range(len(ids))]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(kinds)
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def read_tensors(path):
    """Yield the name and the bits of each tensor in a safetensors file of BF16 weights."""
    raw = np.memmap(path, np.uint8, "r")
    (size,) = struct.unpack("<Q", raw[:8])
    index = json.loads(bytes(raw[8 : 8 + size]))
    index.pop("__metadata__", None)
    for name, entry in index.items():
        assert entry["dtype"] == "BF16", entry
        start, end = (8 + size + offset for offset in entry["data_offsets"])
        yield name, raw[start:end].view(np.uint16).reshape(entry["shape"])


def add_weights(writer, config, path):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, bits in read_tensors(path):
        # llama.cpp rotates adjacent pairs of a head's rows, and transformers rotates its two halves.
        if heads := rotated.get(name.split(".")[-2]):
            bits = bits.reshape(heads, 2, bits.shape[0] // heads // 2, -1).swapaxes(1, 2).reshape(bits.shape)
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if bits.ndim == 1:
            writer.add_tensor(renamed, (bits.astype(np.uint32) << 16).view(np.float32))
        else:
            writer.add_tensor(renamed, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)


def convert(source, target):
    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, config, json.loads((source / "tokenizer.json").read_bytes()))
    add_weights(writer, config, source / "model.safetensors")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def build(folder):
    if (folder / "smol.gguf").exists():
        return
    with tempfile.TemporaryDirectory(dir=folder) as name:
        work = Path(name)
        snapshot_download(MODEL, allow_patterns=FILES, local_dir=work, token=False)
        convert(work, work / "full.gguf")
        quantize = [folder / "llama/bin/llama-quantize", work / "full.gguf", work / "smol.gguf", "Q8_0"]
        done = subprocess.run(quantize, capture_output=True, text=True, errors="replace")
        if done.returncode:
            sys.exit(done.stderr)
        (work / "smol.gguf").rename(folder / "smol.gguf")


if __name__ == "__main__":
    build(Path(sys.argv[1]))
