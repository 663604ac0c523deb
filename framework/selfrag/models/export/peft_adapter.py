"""A generator's adapter as plain PEFT loads it: the LoRA matrices, the reflection tokens' rows, and the tokenizer."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.trainable_tokens import TrainableTokensLayer
from safetensors.torch import load_file

from selfrag.models.adapter import save_lora
from selfrag.models.backbone import Backbone
from selfrag.models.generator_files import ROWS_FILE, read_config


def write_portable(folder: Path, target: Path, base: str) -> None:
    """``folder`` is the generator's, and ``base`` the name by which others find its base model."""
    config = read_config(folder)
    backbone = Backbone.load(config["base"], "cpu", config["max_tokens"], 1)
    backbone.add_reflection_tokens()
    model, ids, rows = backbone.model, backbone.token_ids, load_file(folder / ROWS_FILE)
    names, outputs = {module: name for name, module in model.named_modules()}, backbone.tables()[1]
    tables = {names[model.get_input_embeddings()]: (ids, rows["inputs"])}
    if model.get_input_embeddings().weight is not outputs:  # untied, or T5Gemma, whose encoder has a matrix of its own
        # PEFT ties two tables with equal lists of ids if the config says they are tied, and flan-t5's does wrongly.
        tables = {
            names[model.get_decoder().get_input_embeddings()]: (ids, rows["inputs"]),
            names[model.get_output_embeddings()]: (ids[::-1], rows["outputs"].flip(0)),
        }
    for module, name in names.items():
        if name.endswith("embed_tokens_per_layer"):  # Gemma 4's, whose new rows would be random in other programs
            tables[name] = ids[::-1], module.weight[ids[::-1]].detach()
    lora = LoraConfig.from_pretrained(folder)
    lora.trainable_token_indices = {name: token_ids for name, (token_ids, _) in tables.items()}
    lora.task_type, lora.revision = (
        "SEQ_2_SEQ_LM" if backbone.has_encoder else "CAUSAL_LM",
        base.partition("@")[2] or None,
    )
    lora.base_model_name_or_path = None  # PEFT would warn that the base lies in the cache under another name
    adapted = get_peft_model(model, lora)
    trained = load_file(folder / "adapter_model.safetensors")
    with torch.no_grad():
        for name, parameter in adapted.named_parameters():
            if "lora_" in name:
                parameter.copy_(trained[name.replace(".default", "")])
        for name, (_, values) in tables.items():
            layer = next(m for m in model.get_submodule(name).modules() if isinstance(m, TrainableTokensLayer))
            layer.trainable_tokens_delta["default"].copy_(values)
    save_lora(adapted, target, base)
    save_tokenizer(backbone.codec.tokenizer, target)


def save_tokenizer(tokenizer: Any, target: Path) -> None:
    """Other programs write reflection tokens into their prompts as text."""
    tokenizer.init_kwargs["split_special_tokens"] = tokenizer.split_special_tokens = False
    tokenizer.save_pretrained(target)
