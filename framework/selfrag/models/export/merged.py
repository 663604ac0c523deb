"""A generator as ordinary weights in float32, for other engines to load."""

import os
import shutil
from pathlib import Path

from selfrag.errors import RunError
from selfrag.models.adapter import load_adapted
from selfrag.models.export.gguf_file import check_writable, write_gguf
from selfrag.models.export.peft_adapter import save_tokenizer
from selfrag.models.generator_files import read_config
from selfrag.models.loading import load_config, load_tokenizer

GGUF_FILE = "model.gguf"


def write_merged(folder: Path, target: Path, *, gguf: bool = False) -> None:
    """``target`` becomes a ``transformers`` folder, or with ``gguf`` one that holds a file for llama.cpp."""
    if target.is_file() or (target.is_dir() and any(target.iterdir())):
        raise RunError(f"{target} exists and is no empty folder. Move it, or choose another.")
    if gguf:
        check_gguf(folder)
    backbone = load_adapted(folder, 1)
    temporary = target.resolve().with_name(f".{target.resolve().name}.{os.getpid()}.tmp")
    temporary.mkdir(parents=True)
    try:
        if gguf:
            write_gguf(backbone, temporary / GGUF_FILE)
        else:
            backbone.model.save_pretrained(temporary)
            save_tokenizer(backbone.codec.tokenizer, temporary)
        target.mkdir(exist_ok=True)
        for path in temporary.iterdir():
            path.rename(target / path.name)
    finally:
        shutil.rmtree(temporary)


def check_gguf(folder: Path) -> None:
    """Raise unless the generator can be written as GGUF."""
    base = read_config(folder)["base"]
    check_writable(load_config(base), load_tokenizer(base))
