"""A generator as one GGUF file in float32, for llama.cpp: dense models of the Llama, Granite and Qwen families."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from selfrag.errors import ModelError, require
from selfrag.models.backbone import Backbone

# llama.cpp's names for the architectures, by transformers' names.
_ARCHITECTURES = {
    "llama": "llama",
    "granite": "granite",
    "granitemoehybrid": "granite",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
}
_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
_MARKS = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
# llama.cpp's names for the ways in which tokenizers split text, by each step's pattern or type. "dbrx" is GPT-4's way.
_PRE_TOKENIZERS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_WORDS + r"\p{N}{1,3}" + _MARKS, "ByteLevel"): "dbrx",
    (_WORDS + r"\p{N}" + _MARKS, "ByteLevel"): "qwen2",
}


def check_writable(config: Any, tokenizer: Any) -> None:
    """Raise unless a model with this config and tokenizer can be written."""
    require("gguf", "gguf")
    if config.is_encoder_decoder:
        raise ModelError("GGUF is for decoder-only models, and this run's is an encoder-decoder. Leave out --gguf.")
    if not (config.model_type in _ARCHITECTURES and _is_plain(config) and _pre_tokenizer(_pipeline(tokenizer))):
        raise ModelError(
            "--gguf writes dense Granite, Llama 3, SmolLM2, Qwen2 and Qwen3 models. For this one, write merged "
            "weights, and give their folder to llama.cpp's convert_hf_to_gguf.py."
        )


def write_gguf(backbone: Backbone, path: Path) -> None:
    import gguf

    config, (inputs, outputs) = backbone.model.config, backbone.tables()
    architecture, features = _ARCHITECTURES[config.model_type], backbone.model.model.layers[0].self_attn.head_dim
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    _add_shape(writer, config, features)
    _add_vocabulary(writer, backbone, len(inputs))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], config.num_hidden_layers)
    for name, tensor in _weights(backbone.model):
        if architecture in ("llama", "granite") and (".q_proj." in name or ".k_proj." in name):
            # For these, llama.cpp rotates neighbouring features, where transformers pairs the two halves of a head.
            tensor = tensor.unflatten(0, (-1, 2, features // 2)).transpose(1, 2).flatten(0, 2)
        if not (name == "lm_head.weight" and inputs is outputs):
            writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")) or name, tensor.numpy())
    if config.rope_parameters["rope_type"] == "llama3":
        # llama.cpp takes this scaling as a divisor for each frequency.
        plain = config.rope_parameters["rope_theta"] ** (-torch.arange(0, features, 2) / features)
        writer.add_tensor("rope_freqs.weight", (plain / backbone.model.model.rotary_emb.inv_freq).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _is_plain(config: Any) -> bool:
    """Whether every layer is full attention with rotary positions, and then one feed-forward block."""
    rotations = ("default", "llama3") if config.model_type == "llama" else ("default",)
    return (
        set(getattr(config, "layer_types", None) or ()) <= {"attention", "full_attention"}
        and not getattr(config, "num_local_experts", 0)
        and getattr(config, "position_embedding_type", "rope") == "rope"
        and config.rope_parameters["rope_type"] in rotations
    )


def _pipeline(tokenizer: Any) -> dict[str, Any]:
    return json.loads(tokenizer.backend_tokenizer.to_str())


def _pre_tokenizer(pipeline: dict[str, Any]) -> str | None:
    splitting = pipeline["pre_tokenizer"] or {}
    steps = splitting.get("pretokenizers", [splitting])
    name = _PRE_TOKENIZERS.get(tuple(step.get("pattern", {}).get("Regex") or step.get("type", "") for step in steps))
    # Llama 3 splits as GPT-4 does, and takes a word that its vocabulary holds without merging up to it.
    return "llama-bpe" if name == "dbrx" and pipeline["model"].get("ignore_merges") else name


def _weights(model: Any) -> Iterator[tuple[str, torch.Tensor]]:
    """The weights under Llama's names. Granite 4 keeps a feed-forward block's two input matrices as one."""
    for name, tensor in model.state_dict().items():
        if ".shared_mlp.input_linear." in name:
            for part, half in zip(("gate_proj", "up_proj"), tensor.chunk(2), strict=True):
                yield name.replace("shared_mlp.input_linear", f"mlp.{part}"), half
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), tensor


def _add_shape(writer: Any, config: Any, features: int) -> None:
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(getattr(config, "shared_intermediate_size", config.intermediate_size))
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(features)
    writer.add_value_length(features)
    writer.add_rope_dimension_count(features)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if writer.arch == "granite":
        writer.add_attention_scale(config.attention_multiplier)
        writer.add_embedding_scale(config.embedding_multiplier)
        writer.add_residual_scale(config.residual_multiplier)
        writer.add_logit_scale(config.logits_scaling)


def _add_vocabulary(writer: Any, backbone: Backbone, size: int) -> None:
    from gguf import TokenType

    tokenizer = backbone.codec.tokenizer
    pipeline, names = _pipeline(tokenizer), {index: name for name, index in tokenizer.get_vocab().items()}
    kinds = dict.fromkeys(names, TokenType.NORMAL) | dict.fromkeys(backbone.codec.control, TokenType.CONTROL)
    # llama.cpp leaves control tokens out of its text, where other programs look for these.
    kinds |= dict.fromkeys(backbone.token_ids, TokenType.USER_DEFINED)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer(pipeline))
    writer.add_token_list([names.get(index, f"[PAD{index}]") for index in range(size)])
    writer.add_token_types([kinds.get(index, TokenType.UNUSED) for index in range(size)])
    writer.add_token_merges([" ".join(pair) for pair in pipeline["model"]["merges"]])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_bos_token_id(tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id)
    writer.add_add_bos_token(tokenizer("a")["input_ids"][0] in backbone.codec.control)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.get_chat_template())
