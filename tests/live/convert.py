"""`convert.py FOLDER TARGET` fetches SmolLM2-135M-Instruct (Apache-2.0) and writes it as GGUF, with no PyTorch.

`prepare.py` runs it in an environment of its own, which has these packages.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (importing it teaches numpy the weights' bfloat16)
import numpy
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIG, TOKENIZER, WEIGHTS = FILES = ("config.json", "tokenizer.json", "model.safetensors")


def describe_network(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def describe_tokenizer(writer, tokenizer, config):
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    control = {token["id"] for token in tokenizer["added_tokens"]}
    numbers = range(len(by_id))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in numbers])
    writer.add_token_types([gguf.TokenType.CONTROL if each in control else gguf.TokenType.NORMAL for each in numbers])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def interleaved(matrix, heads):
    """The checkpoint rotates row i of a head with row i + half. llama.cpp rotates neighbours."""
    size = len(matrix) // heads
    half = size // 2
    return matrix[[head * size + row + side * half for head in range(heads) for row in range(half) for side in (0, 1)]]


def add_weights(writer, tensors, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in tensors.items():
        layer = name.removesuffix(".weight")
        if heads := rotated.get(layer.rpartition(".")[2]):
            tensor = interleaved(tensor, heads)
        precision = numpy.float16 if tensor.ndim > 1 else numpy.float32  # Norms must keep all their bits.
        writer.add_tensor(f"{names.get_name(layer)}.weight", tensor.astype(precision))


def convert(folder, target):
    snapshot_download(REPOSITORY, allow_patterns=list(FILES), local_dir=folder)
    config = json.loads((folder / CONFIG).read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    describe_network(writer, config)
    describe_tokenizer(writer, json.loads((folder / TOKENIZER).read_bytes()), config)
    add_weights(writer, load_file(folder / WEIGHTS), config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
