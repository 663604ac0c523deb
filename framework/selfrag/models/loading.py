"""Fetching and loading pretrained models. A name is a folder, a Hub id, or ``id@revision``."""

import errno
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from selfrag.errors import ModelError, require
from selfrag.files import cache_dir, fingerprint, read_json, write_text
from selfrag.models.device import flush_denormals, pick_device, release_memory
from selfrag.models.memory import INFERENCE_ADVICE, memory_advice
from selfrag.progress import note

Weights = Literal["float32", "bfloat16", "float16", "4bit"]

# Prefixes the name of a model that is bundled in an export. The rest is its path within that export.
INCLUDED = "included:"
_FILES = ["*.json", "model*.safetensors", "*.model", "*.txt", "*.jinja"]
_USED = re.compile(
    r"(.*config|config_sentence_transformers|.*\.index|tokenizer|vocab|merges|.*tokens.*|chat_template|modules)\.\w+|.*\.model"
)
# Fetched only where a model has no safetensors, as the released Self-RAG ones. Torch reads their tensors and no code.
_OLDER_WEIGHTS = ["pytorch_model*.bin"]
_LARGE_BYTES = 200 * 2**20
_SKIPPED = ["onnx/*", "openvino/*", "runs/*"]


def fetch(name: str) -> Path:
    """The folder of a model's files. The Hub is asked only for what the cache lacks."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    from huggingface_hub import hf_hub_download, snapshot_download

    repo, _, revision = name.partition("@")
    options: dict[str, Any] = {"allow_patterns": _FILES, "ignore_patterns": _SKIPPED}
    try:
        folder = Path(snapshot_download(repo, revision=revision or None, local_files_only=True, **options))
        if _complete_mark(folder).exists():
            return folder
    except (OSError, ValueError):
        pass
    note(f"fetching {repo}")  # the Hub's own bar does not say whose files it counts
    with _fetching(name):
        # The config comes first, so that a model in another format is refused before its weights download.
        folder = Path(hf_hub_download(repo, "config.json", revision=revision or None)).parent
        snapshot_download(repo, revision=folder.name, **options)
        if not weight_files(folder):
            snapshot_download(repo, revision=folder.name, allow_patterns=_OLDER_WEIGHTS)
    with suppress(OSError):  # with a read-only cache, the Hub is asked again next time
        write_text(_complete_mark(folder), "")
    return folder


def peek_config(name: str) -> Any:
    """A model's config, with no download of its weights."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repo, _, revision = name.partition("@")
    path = Path(name).expanduser()
    if not path.is_dir():
        with _fetching(name):
            cached = try_to_load_from_cache(repo, "config.json", revision=revision or None)
            path = Path(
                cached if isinstance(cached, str) else hf_hub_download(repo, "config.json", revision=revision or None)
            )
    with _loading(name) as transformers:
        return transformers.AutoConfig.from_pretrained(path, trust_remote_code=False)


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EROFS, errno.EACCES):
            raise  # this machine's fault, which the command line explains
        raise ModelError(f'Cannot fetch the model "{name}": {_why_not_fetched(name, error)}') from error


def _why_not_fetched(name: str, error: BaseException) -> str:
    from huggingface_hub import errors

    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    causes = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)
    for kind, advice in {
        errors.GatedRepoError: f"it is gated. Accept its terms at https://huggingface.co/{name.partition('@')[0]}, "
        f"and {log_in}.",
        errors.RepositoryNotFoundError: f"there is no such folder, and no public model of that name. Check its name. "
        f"If it is private, {log_in}.",
        errors.RevisionNotFoundError: 'it has no such revision. Check what follows the "@".',
        errors.RemoteEntryNotFoundError: "it lacks a file of the transformers format. Choose a model in that format.",
    }.items():
        if any(isinstance(cause, kind) for cause in causes):
            return advice
    return f"{_first_line(error)} Check its name and your connection, or give the folder of a model that you have."


def weight_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.safetensors")) or sorted(folder.glob(_OLDER_WEIGHTS[0]))


def model_files(folder: Path) -> list[Path]:
    """The files of a model's folder that loading reads, without a trainer's logs and notes."""
    used = [path for path in sorted(folder.iterdir()) if _USED.fullmatch(path.name)]
    return weight_files(folder) + used + sorted(folder.glob("*_Pooling/config.json"))


def located(name: str, export: Path) -> str:
    """Resolve the name of a model that is bundled in ``export`` to its folder. Other names are returned unchanged."""
    return str(export.resolve() / name.removeprefix(INCLUDED)) if name.startswith(INCLUDED) else name


def licence_of(name: str) -> str:
    """The licence that the model's card states; empty if it states none, or cannot be fetched."""
    from huggingface_hub import ModelCard, hf_hub_download

    repo, _, revision = name.partition("@")
    try:
        card = (
            Path(name, "README.md")
            if Path(name).is_dir()
            else hf_hub_download(repo, "README.md", revision=revision or None)
        )
        data = ModelCard(Path(card).read_text(encoding="utf-8"), ignore_metadata_errors=True).data
    except Exception:
        return ""
    licence = data.get("license_name") or data.get("license") or ""
    return "; ".join(licence) if isinstance(licence, list) else str(licence)


def _complete_mark(folder: Path) -> Path:
    """A killed download leaves a snapshot with files missing, so a finished one is noted in our cache."""
    return cache_dir() / "models" / fingerprint(str(folder))


def pin(name: str) -> str:
    """A name that always means the same weights: ``id@commit``, or an absolute folder."""
    folder = fetch(name)
    return str(folder.resolve()) if Path(name).expanduser().is_dir() else f"{name.partition('@')[0]}@{folder.name}"


def identity(name: str) -> Any:
    """What identifies a model in cache keys. A folder has no revision, so its weights' sizes and times serve as one."""
    weights = weight_files(Path(name)) if name and Path(name).is_dir() else []
    return name, [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in weights]


def load_config(name: str) -> Any:
    with _loading(name) as transformers:
        return transformers.AutoConfig.from_pretrained(fetch(name), trust_remote_code=False)


def load_tokenizer(name: str) -> Any:
    """A tokenizer that reads text such as ``</s>`` or ``[SEP]`` as ordinary characters."""
    with _loading(name) as transformers:
        return transformers.AutoTokenizer.from_pretrained(
            fetch(name), split_special_tokens=True, trust_remote_code=False
        )


def shared_tokenizer(name: str) -> Any:
    """The same, loaded once, for callers that add no token to it."""
    return _tokenizer_at(name, tuple(path.stat().st_mtime_ns for path in model_files(fetch(name))))


@lru_cache(maxsize=8)
def _tokenizer_at(name: str, _times: tuple[int, ...]) -> Any:
    return load_tokenizer(name)


def load_saved_tokenizer(folder: Path) -> Any:
    """The same from a folder's ``tokenizer.json``, with no import of torch."""
    with _loading(str(folder)) as transformers:
        return transformers.PreTrainedTokenizerFast.from_pretrained(folder, split_special_tokens=True)


def is_instruct(name: str) -> bool:
    """Whether it is a decoder-only model with a chat template. This spares the slow import of transformers."""
    folder = fetch(name)
    paths = folder / "config.json", folder / "tokenizer_config.json"
    files: list[dict[str, Any]] = [read_json(path) if path.is_file() else {} for path in paths]
    config, tokenizer = files
    has_template = "chat_template" in tokenizer or (folder / "chat_template.jinja").is_file()
    return has_template and not config.get("is_encoder_decoder")


@memory_advice("loading a model", INFERENCE_ADVICE)
def load_model(name: str, auto_class: str, device: str, weights: Weights = "float32") -> Any:
    """Load with a ``transformers`` auto class, in evaluation mode.

    ``weights`` is the dtype of the linear layers in its transformer blocks. All other parameters are float32.
    """
    import torch

    target, folder = pick_device(device), fetch(name)
    if sum(path.stat().st_size for path in weight_files(folder)) > _LARGE_BYTES:
        release_memory()
    with flush_denormals():
        torch.ones(1 << 20).sum()  # starts torch's threads
    half = weights in ("bfloat16", "float16")
    with _loading(name) as transformers:
        options: dict[str, Any] = {"dtype": "auto" if half else torch.float32, "trust_remote_code": False}
        if weights == "4bit":
            options |= {"quantization_config": _four_bits(transformers), "device_map": {"": target}}
        model = getattr(transformers, auto_class).from_pretrained(folder, weights_only=True, **options)
    for path, module in list(model.named_modules()):
        if isinstance(module, transformers.activations.NewGELUActivation):
            model.set_submodule(path, torch.nn.GELU("tanh"))  # the same function, in one pass for eight
    for path, module in model.named_modules() if half else ():
        in_block = isinstance(module, torch.nn.Linear) and any(map(str.isdecimal, path.split(".")))
        for weight in module.parameters(recurse=False):
            weight.data = weight.data.to(getattr(torch, weights) if in_block else torch.float32)
    return (model if weights == "4bit" else model.to(target)).eval()


def load_language_model(name: str, device: str, weights: Weights = "float32") -> Any:
    """An encoder-decoder or a decoder-only model, with its LM head."""
    auto_class = "AutoModelForSeq2SeqLM" if load_config(name).is_encoder_decoder else "AutoModelForCausalLM"
    return load_model(name, auto_class, device, weights)


def _four_bits(transformers: Any) -> Any:
    require("bitsandbytes", "qlora")
    return transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True)


@contextmanager
def _loading(name: str) -> Iterator[Any]:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # Where bitsandbytes is installed PEFT imports it, and it warns of a missing CPU kernel that nothing here uses.
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    try:
        yield transformers
    except (OSError, ValueError) as error:
        raise ModelError(
            f'Cannot load the model "{name}": {_first_line(error)} Choose a transformers model of the right kind.'
        ) from error


def _first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."
