"""A generator's adapter: LoRA through PEFT, and the embedding rows of the reflection tokens.

The rows are parameters of their own. PEFT's ``trainable_token_indices`` would copy both embedding matrices and take
their whole gradient at every step, and an untied LM head needs its rows trained too.
"""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, set_peft_model_state_dict
from safetensors.torch import load_file, save_file

from selfrag.files import write_json
from selfrag.models.backbone import Backbone
from selfrag.models.generator_files import CONFIG_FILE, ROWS_FILE, read_config
from selfrag.settings.schema import Lora

# The parts of a multimodal model that read no text.
_TOWERS = ("vision_tower", "audio_tower", "visual")


def add_lora(model: Any, settings: Lora, **options: Any) -> Any:
    """Wrap ``model`` with LoRA on its attention projections. Dropout stays off: it is slow on a CPU."""
    towers = [name for name, _ in model.named_modules() if name.endswith(_TOWERS)]
    targets = {
        name.rpartition(".")[2]: None
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear)
        and any(word in name.lower() for word in ("attn", "attention"))
        and not name.startswith(tuple(towers))
    }
    if towers:
        options["exclude_modules"] = rf"({'|'.join(towers)})\..*"
    # BERT calls its feed-forward layers "dense" too; GPT-2 has no Linear here, and PEFT knows its names.
    targets.pop("dense", None)
    config = LoraConfig(r=settings.rank, lora_alpha=settings.alpha, target_modules=list(targets) or None, **options)
    return get_peft_model(model, config).eval()


def save_lora(model: Any, folder: Path, base: str) -> None:
    """Save in PEFT's format, naming the base model as the user did and not by its place in the cache."""
    model.peft_config["default"].base_model_name_or_path = base.partition("@")[0]
    # PEFT keeps these in a set, whose order would make equal adapters differ on disk.
    model.peft_config["default"].target_modules = sorted(model.peft_config["default"].target_modules)
    model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)


class _TokenRows(torch.nn.Module):
    """Trainable rows of an embedding matrix. Updates scale with its entries: T5's are a hundred times Llama's."""

    def __init__(self, table: torch.Tensor, ids: torch.Tensor) -> None:
        super().__init__()
        self._start: torch.Tensor = torch.nn.Buffer(table[ids].detach().clone())
        self._scale = max(4 * float(table[:1000].std()), 1.0)
        self.change = torch.nn.Parameter(torch.zeros_like(self._start))

    def restart(self, rows: torch.Tensor, scale: float | None = None) -> None:
        self._start, self._scale = rows.to(self._start), scale or self._scale

    def forward(self) -> torch.Tensor:
        return self._start + self._scale * self.change


class GeneratorAdapter(torch.nn.Module):
    """Adds LoRA and trainable reflection-token embeddings to ``backbone``, in place.

    LoRA adapts the ``top_layers``, or all layers.
    """

    def __init__(self, backbone: Backbone, settings: Lora, top_layers: int = 0) -> None:
        super().__init__()
        backbone.add_reflection_tokens()
        self._backbone = backbone
        layers = range(backbone.model.config.get_text_config(decoder=True).num_hidden_layers)
        options = {"layers_to_transform": list(layers[-top_layers:])} if top_layers else {}
        self._peft = add_lora(backbone.model, settings, **options)
        inputs, outputs = backbone.tables()
        self._ids = torch.nn.Buffer(torch.tensor(backbone.token_ids, device=inputs.device))
        self._inputs = _TokenRows(inputs, self._ids)
        self._outputs = self._inputs if outputs is inputs else _TokenRows(outputs, self._ids)
        # An encoder never reads a reflection token, and nor does a model in the chat format.
        for module in (backbone.model.get_decoder() if backbone.has_encoder else backbone.model).modules():
            if isinstance(module, torch.nn.Embedding) and module.weight is inputs and not backbone.chat:
                module.register_forward_hook(self._embed)
        backbone.model.get_output_embeddings().register_forward_hook(self._score)

    def output_rows(self) -> torch.Tensor:
        """The LM head's rows of the reflection tokens, in the order of ``tokens.ALL_TOKENS``."""
        return self._outputs()

    def start_output_rows(self, rows: torch.Tensor, step_scale: float) -> None:
        self._outputs.restart(rows, step_scale)

    def disabled(self) -> AbstractContextManager[None]:
        """A context in which LoRA is off."""
        return self._peft.disable_adapter()

    def save(self, folder: Path, base: str) -> None:
        save_lora(self._peft, folder, base)
        rows = {"inputs": self._inputs(), "outputs": self._outputs()}
        save_file({name: tensor.detach().cpu().clone() for name, tensor in rows.items()}, folder / ROWS_FILE)
        backbone = self._backbone
        config = {"base": base, "max_tokens": backbone.max_tokens, "continuing": backbone.codec.continuing}
        write_json(folder / CONFIG_FILE, config | ({"chat": backbone.chat} if backbone.chat else {}))

    @torch.no_grad()
    def load(self, folder: Path) -> None:
        """Go on from what ``save`` wrote."""
        set_peft_model_state_dict(self._peft, load_file(folder / "adapter_model.safetensors"))
        rows = load_file(folder / ROWS_FILE)
        self._inputs.restart(rows["inputs"])
        self._outputs.restart(rows["outputs"])

    def _embed(self, module: torch.nn.Module, arguments: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        hits = arguments[0][..., None] == self._ids
        rows = hits.float() @ self._inputs() * getattr(module, "embed_scale", 1.0)
        return torch.where(hits.any(-1, keepdim=True), rows.to(output.dtype), output)

    def _score(self, module: Any, arguments: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        bias = None if module.bias is None else module.bias[self._ids]
        output[..., self._ids] = torch.nn.functional.linear(arguments[0], self._outputs(), bias).to(output.dtype)
        return output


def load_adapted(folder: Path, max_new_tokens: int) -> Backbone:
    """The base model with the adapter merged in, in float32 on the CPU: an ordinary ``transformers`` model."""
    config = read_config(folder)
    backbone = Backbone.load(config["base"], "cpu", config["max_tokens"], max_new_tokens)
    backbone.chat = config["chat"]
    backbone.add_reflection_tokens()
    backbone.codec.continuing = config["continuing"]
    if config["adapter"]:
        rows = load_file(folder / ROWS_FILE)
        with torch.no_grad():
            for table, name in zip(backbone.tables(), ("inputs", "outputs"), strict=True):
                table[backbone.token_ids] = rows[name]
        backbone.model = merged(backbone.model, folder)
    return backbone


def merged(model: Any, folder: Path) -> Any:
    """``model`` with the LoRA adapter in ``folder`` merged into its weights."""
    return PeftModel.from_pretrained(model, folder, torch_device="cpu").merge_and_unload().eval()
