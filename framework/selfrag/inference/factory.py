"""The engine that a run's settings name."""

from pathlib import Path

from selfrag import tokens
from selfrag.errors import SettingsError, require
from selfrag.files import cache_dir
from selfrag.inference.local import LocalEngine
from selfrag.inference.openai import ServerCompleter
from selfrag.inference.protocol import Engine
from selfrag.inference.remote import Completer, RemoteEngine
from selfrag.inference.vllm import VllmCompleter
from selfrag.models.adapter import load_adapted, read_config
from selfrag.models.export.merged import write_merged
from selfrag.models.loading import fetch, load_config, load_tokenizer
from selfrag.models.precision import in_bfloat16
from selfrag.models.prompt_format import prompt_format_for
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
        require("vllm", "vllm")


def open_engine(folder: Path, settings: Settings, version: str) -> Engine:
    """``folder`` is the generator's, and ``version`` changes with its weights."""
    own, limit = settings.engine, settings.decoding.max_new_tokens
    if own.kind == "transformers":
        return LocalEngine(load_adapted(folder, limit), own, settings.device)
    check_engine(settings)
    config = read_config(folder)
    tokenizer = load_tokenizer(config["base"])
    tokenizer.add_tokens(list(tokens.ALL_TOKENS), special_tokens=True)
    codec = Codec(tokenizer)
    completer: Completer
    if own.kind == "server":
        completer = ServerCompleter(own, codec)
    else:
        weights = cache_dir() / "merged" / version if config["adapter"] else fetch(config["base"])
        if not weights.exists():
            write_merged(folder, weights)
        completer = VllmCompleter(weights, own, bfloat16=in_bfloat16(own.precision, settings.device))
    return RemoteEngine(
        prompt_format_for(load_config(config["base"]), codec, config["max_tokens"], limit), completer, own.rows
    )
