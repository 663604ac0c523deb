"""A generator as ordinary weights in float32, for other engines to load."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from selfrag.errors import ModelError, RunError, require
from selfrag.models.adapter import load_adapted, read_config
from selfrag.models.backbone import Backbone
from selfrag.models.export.peft_adapter import save_tokenizer
from selfrag.models.loading import load_config, load_tokenizer

GGUF_FILE = "model.gguf"
# llama.cpp's names for the ways in which tokenizers split text.
_PRE_TOKENIZERS = {("ByteLevel",): "gpt-2", ("Digits", "ByteLevel"): "smollm"}


def write_merged(folder: Path, target: Path, *, gguf: bool = False) -> None:
    """``target`` becomes a ``transformers`` folder, or with ``gguf`` one that holds a file for llama.cpp."""
    if target.is_file() or (target.is_dir() and any(target.iterdir())):
        raise RunError(f"{target} exists and is no empty folder. Move it, or choose another.")
    pre_tokenizer = check_gguf(folder) if gguf else ""
    backbone = load_adapted(folder, 1)
    temporary = target.resolve().with_name(f".{target.resolve().name}.{os.getpid()}.tmp")
    temporary.mkdir(parents=True)
    try:
        if gguf:
            _write_gguf(backbone, pre_tokenizer, temporary / GGUF_FILE)
        else:
            backbone.model.save_pretrained(temporary)
            save_tokenizer(backbone.codec.tokenizer, temporary)
        target.mkdir(exist_ok=True)
        for path in temporary.iterdir():
            path.rename(target / path.name)
    finally:
        shutil.rmtree(temporary)


def check_gguf(folder: Path) -> str:
    """Raise unless the generator can be written as GGUF. Returns llama.cpp's name for its pre-tokenizer."""
    require("gguf", "gguf")
    config = load_config(base := read_config(folder)["base"])
    if config.is_encoder_decoder:
        raise ModelError("GGUF is for decoder-only models, and this run's is an encoder-decoder. Leave out --gguf.")
    splitting = json.loads(load_tokenizer(base).backend_tokenizer.to_str())["pre_tokenizer"] or {}
    name = _PRE_TOKENIZERS.get(tuple(step.get("type", "") for step in splitting.get("pretokenizers", [splitting])))
    if not (name and config.model_type == "llama" and config.rope_parameters["rope_type"] == "default"):
        raise ModelError(
            "--gguf writes models of SmolLM2's kind. For this one, write merged weights, and give their folder to "
            "llama.cpp's convert_hf_to_gguf.py."
        )
    return name


def _write_gguf(backbone: Backbone, pre_tokenizer: str, path: Path) -> None:
    import gguf

    config, (inputs, outputs) = backbone.model.config, backbone.tables()
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    _add_vocabulary(writer, backbone, pre_tokenizer, len(inputs))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in backbone.model.state_dict().items():
        if ".q_proj." in name or ".k_proj." in name:
            # llama.cpp rotates neighbouring features, where transformers pairs the two halves of a head.
            tensor = tensor.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        if not (name == "lm_head.weight" and inputs is outputs):
            writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")) or name, tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: Any, backbone: Backbone, pre_tokenizer: str, size: int) -> None:
    from gguf import TokenType

    tokenizer = backbone.codec.tokenizer
    names = {index: name for name, index in tokenizer.get_vocab().items()}
    kinds = dict.fromkeys(names, TokenType.NORMAL) | dict.fromkeys(backbone.codec.control, TokenType.CONTROL)
    # llama.cpp leaves control tokens out of its text, where other programs look for these.
    kinds |= dict.fromkeys(backbone.token_ids, TokenType.USER_DEFINED)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([names.get(index, f"[PAD{index}]") for index in range(size)])
    writer.add_token_types([kinds.get(index, TokenType.UNUSED) for index in range(size)])
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_bos_token_id(tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id)
    writer.add_add_bos_token(tokenizer("a")["input_ids"][0] in backbone.codec.control)
