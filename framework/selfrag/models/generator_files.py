"""The files of a stored generator, and what they say of it. Reading them needs neither torch nor PEFT."""

from pathlib import Path
from typing import Any

from selfrag.errors import RunError
from selfrag.files import read_json, write_json
from selfrag.models.chat_format import ChatPrompts
from selfrag.models.loading import load_config, located

ROWS_FILE = "token_rows.safetensors"
CONFIG_FILE = "generator.json"


def adopt(folder: Path, base: str, max_tokens: int) -> str:
    """Record in ``folder`` that ``base`` is used as it is, with no adapter, and return its family."""
    has_encoder = load_config(base).is_encoder_decoder
    config = {"base": base, "max_tokens": max_tokens, "adapter": False, "continuing": not has_encoder}
    write_json(folder / CONFIG_FILE, config)
    return "encoder-decoder" if has_encoder else "decoder-only"


def read_config(folder: Path) -> dict[str, Any]:
    """A generator's ``base``, ``max_tokens``, ``chat`` prompts and whether it has an ``adapter``, which must exist.

    ``continuing`` is its codec's. A generator that does not record it was trained, or tuned, without.
    """
    stored = read_json(folder / CONFIG_FILE) if (folder / CONFIG_FILE).is_file() else {}
    config: dict[str, Any] = {"adapter": True, "continuing": False} | stored
    for name in (CONFIG_FILE, ROWS_FILE, "adapter_config.json", "adapter_model.safetensors"):
        if config["adapter"] and not (folder / name).is_file():
            raise RunError(f"{folder / name} is missing. Copy the whole run, or delete {folder} and run again.")
    chat = ChatPrompts(**config["chat"]) if "chat" in config else None
    return config | {"base": located(str(config["base"]), folder.parent), "chat": chat}
