"""The engine that a run's settings name."""

from pathlib import Path

from selfrag import tokens
from selfrag.errors import SettingsError
from selfrag.files import cache_dir
from selfrag.inference.local import LocalEngine
from selfrag.inference.openai import ServerCompleter
from selfrag.inference.protocol import Engine
from selfrag.inference.remote import Completer, RemoteEngine
from selfrag.inference.vllm import VllmCompleter, import_vllm
from selfrag.models.adapter import load_adapted, merged, read_config
from selfrag.models.backbone import Backbone
from selfrag.models.chat_format import format_of
from selfrag.models.device import pick_device, resolve_precision
from selfrag.models.export.merged import write_merged
from selfrag.models.loading import fetch, load_config, load_tokenizer
from selfrag.models.tokenizer import Codec
from selfrag.settings.schema import Settings


def check_engine(settings: Settings) -> None:
    """Raise now what opening the engine would raise only after the training."""
    kind = settings.engine.kind
    if kind != "transformers" and load_config(settings.generator.model).is_encoder_decoder:
        raise SettingsError(
            f'engine.kind = "{kind}" runs decoder-only models, and generator.model is an encoder-decoder. '
            'Set engine.kind = "transformers", or train a decoder-only model.'
        )
    if kind == "vllm":
        import_vllm()


def open_engine(folder: Path, settings: Settings, version: str) -> Engine:
    """The engine for the generator in ``folder``. ``version`` changes with its weights, and keys their merged copy."""
    config, limit = settings.engine, settings.decoding.max_new_tokens
    if config.kind == "transformers":
        return LocalEngine(load_adapted(folder, limit), config, settings.device)
    check_engine(settings)
    generator = read_config(folder)
    tokenizer = load_tokenizer(generator["base"])
    tokenizer.add_tokens(list(tokens.ALL_TOKENS), special_tokens=True)
    base, codec = load_config(generator["base"]), Codec(tokenizer, continuing=generator["continuing"])
    completer: Completer
    if config.kind == "server":
        completer = ServerCompleter(config, codec)
    else:
        weights = cache_dir() / "merged" / version if generator["adapter"] else fetch(generator["base"])
        if not weights.exists():
            write_merged(folder, weights)
        precision = resolve_precision(config.precision, settings.device, [base.model_type])
        completer = VllmCompleter(weights, config, precision, pick_device(settings.device).index)
    return RemoteEngine(
        format_of(base, codec, generator["max_tokens"], limit, generator["chat"]),
        completer,
        config.rows,
    )


def open_base_engine(settings: Settings, adapter: Path | None = None) -> LocalEngine:
    """The base model, or a plain fine-tuning of it. It runs in this process: a server holds only the generator."""
    backbone = Backbone.load(
        settings.generator.model, "cpu", settings.generator.max_tokens, settings.eval.max_new_tokens
    )
    if adapter:
        backbone.model = merged(backbone.model, adapter)
    return LocalEngine(backbone, settings.engine, settings.device)
