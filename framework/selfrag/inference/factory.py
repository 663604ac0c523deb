"""The engine that a run's settings name. Torch is imported only where it will run."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selfrag import tokens
from selfrag.errors import SettingsError
from selfrag.files import cache_dir, file_sha256
from selfrag.inference.continuous import ContinuousEngine
from selfrag.inference.openai import ServerCompleter
from selfrag.inference.protocol import Engine
from selfrag.inference.remote import Completer, RemoteEngine
from selfrag.inference.vllm import VllmCompleter, import_vllm
from selfrag.models.chat_format import ChatPrompts, format_of, with_chat
from selfrag.models.device import pick_device, resolve_precision, uses_int8
from selfrag.models.generator_files import CONFIG_FILE, read_config
from selfrag.models.loading import fetch, identity, load_config, load_tokenizer, pin
from selfrag.models.openvino.decoder import Decoder, is_convertible
from selfrag.models.prompt_format import DecoderOnly
from selfrag.models.tokenizer import Codec
from selfrag.settings.schema import Settings

if TYPE_CHECKING:
    from selfrag.models.backbone import Backbone

_ADAPTER_CONFIGS = ("adapter_config.json", CONFIG_FILE)


@dataclass(frozen=True)
class _LocalModel:
    """``load`` gives the ``base`` model with the adapter in the folder ``adapter``, if any, merged in."""

    base: str
    adapter: Path | None
    load: Callable[[], "Backbone"]
    max_tokens: int
    max_new_tokens: int
    chat: ChatPrompts | None

    def engine(self, settings: Settings, *, training: bool = False) -> Engine:
        if not runs_in_8_bits(self.base, settings):
            from selfrag.inference.local import LocalEngine

            quick = uses_int8(settings.engine.precision, settings.device) and load_config(self.base).is_encoder_decoder
            config = settings.training_engine if training and not quick else settings.engine
            return LocalEngine(self.load(), config, settings.device)
        decoder = Decoder(self._weights(), self.load)
        layout = DecoderOnly(decoder.codec, self.max_tokens, self.max_new_tokens, decoder.window)
        return ContinuousEngine(decoder, with_chat(layout, self.chat), settings.engine)

    def _weights(self) -> Any:
        """By their content, so that a moved run and its export share one converted model."""
        files = sorted(self.adapter.glob("*")) if self.adapter else []
        own = [path for path in files if path.suffix == ".safetensors" or path.name in _ADAPTER_CONFIGS]
        return identity(pin(self.base)), list(map(file_sha256, own))


def runs_in_8_bits(name: str, settings: Settings) -> bool:
    """Whether that language model runs on OpenVINO, where it runs in this process."""
    return uses_int8(settings.engine.precision, settings.device) and is_convertible(name)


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
        return open_local_engine(folder, settings)
    check_engine(settings)
    generator = read_config(folder)
    tokenizer = load_tokenizer(generator["base"])
    tokenizer.add_tokens(list(tokens.ALL_TOKENS), special_tokens=True)
    base, codec = load_config(generator["base"]), Codec(tokenizer, continuing=generator["continuing"])
    completer: Completer
    if config.kind == "server":
        completer = ServerCompleter(config, codec)
    else:
        from selfrag.models.export.merged import write_merged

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


def open_local_engine(folder: Path, settings: Settings, *, training: bool = False) -> Engine:
    """The generator in ``folder``, in this process. With ``training`` it writes training data."""
    stored, limit = read_config(folder), settings.decoding.max_new_tokens

    def load() -> "Backbone":
        from selfrag.models.adapter import load_adapted

        return load_adapted(folder, limit)

    model = _LocalModel(stored["base"], folder, load, stored["max_tokens"], limit, stored["chat"])
    return model.engine(settings, training=training)


def open_base_engine(settings: Settings, adapter: Path | None = None) -> Engine:
    """The base model, or a plain fine-tuning of it. It runs in this process: a server holds only the generator."""
    return _plain(settings.generator.model, settings, settings.eval.max_new_tokens, None, adapter).engine(settings)


def open_writing_engine(name: str, settings: Settings, limit: int, chat: ChatPrompts | None = None) -> Engine:
    """A pretrained model that writes training data, in texts of up to ``limit`` tokens."""
    return _plain(name, settings, limit, chat, None).engine(settings, training=True)


def _plain(name: str, settings: Settings, limit: int, chat: ChatPrompts | None, adapter: Path | None) -> _LocalModel:
    def load() -> "Backbone":
        from selfrag.models.adapter import merged
        from selfrag.models.backbone import Backbone

        backbone = Backbone.load(name, "cpu", settings.generator.max_tokens, limit)
        backbone.model, backbone.chat = merged(backbone.model, adapter) if adapter else backbone.model, chat
        return backbone

    return _LocalModel(name, adapter, load, settings.generator.max_tokens, limit, chat)
