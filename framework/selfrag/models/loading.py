"""Fetching and loading pretrained models. A name is a folder, a Hub id, or ``id@revision``."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selfrag.errors import ModelError, SettingsError
from selfrag.files import cache_dir, fingerprint
from selfrag.progress import note

if TYPE_CHECKING:
    import torch

# Safetensors only: nothing pickled is fetched or loaded.
_FILES = ["*.json", "model*.safetensors", "*.model", "*.txt", "*.jinja"]
_SKIPPED = ["onnx/*", "openvino/*", "runs/*"]


def fetch(name: str) -> Path:
    """The folder of a model's files. The Hub is asked only for what the cache lacks."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    from huggingface_hub import snapshot_download

    repo, _, revision = name.partition("@")
    options: dict[str, Any] = {"revision": revision or None, "allow_patterns": _FILES, "ignore_patterns": _SKIPPED}
    try:
        folder = Path(snapshot_download(repo, local_files_only=True, **options))
        if _complete_mark(folder).exists():
            return folder
    except (OSError, ValueError):
        pass
    note(f"fetching {repo}")  # the Hub's own bar does not say whose files it counts
    try:
        folder = Path(snapshot_download(repo, **options))
    except Exception as error:
        raise ModelError(
            f'Cannot fetch the model "{name}": {_first_line(error)} '
            "Check its name and your connection, or give the folder of a model that you have."
        ) from error
    _complete_mark(folder).touch()
    return folder


def _complete_mark(folder: Path) -> Path:
    """A killed download leaves a snapshot with files missing, so a finished one is noted in our cache."""
    marks = cache_dir() / "models"
    marks.mkdir(parents=True, exist_ok=True)
    return marks / fingerprint(str(folder))


def pin(name: str) -> str:
    """A name that always means the same weights: ``id@commit``, or an absolute folder."""
    folder = fetch(name)
    return str(folder.resolve()) if Path(name).expanduser().is_dir() else f"{name.partition('@')[0]}@{folder.name}"


def identity(name: str) -> Any:
    """A folder has no revision, so its weights' sizes and times stand for one."""
    weights = sorted(Path(name).glob("*.safetensors")) if name and Path(name).is_dir() else []
    return name, [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in weights]


def pick_device(setting: str) -> "torch.device":
    import torch

    if setting == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(setting)
    if setting != "cpu" and (device.index or 0) >= (torch.mps if setting == "mps" else torch.cuda).device_count():
        raise SettingsError(f'The device "{setting}" is not available here. Use --set device=auto.')
    return device


def device_kind(setting: str) -> str:
    """Such as "cpu" or "cuda". Torch is asked only if a CUDA driver is there, as importing it takes seconds."""
    if setting != "auto":
        return setting.partition(":")[0]
    return pick_device(setting).type if shutil.which("nvidia-smi") else "cpu"


def load_config(name: str) -> Any:
    with _loading(name) as transformers:
        return transformers.AutoConfig.from_pretrained(fetch(name))


def load_tokenizer(name: str) -> Any:
    """A tokenizer that reads text such as ``</s>`` or ``[SEP]`` as ordinary characters."""
    with _loading(name) as transformers:
        return transformers.AutoTokenizer.from_pretrained(fetch(name), split_special_tokens=True)


def load_model(name: str, auto_class: str, device: str, **options: Any) -> Any:
    """Load with a ``transformers`` auto class, in float32 and evaluation mode."""
    import torch

    with _loading(name) as transformers:
        loader = getattr(transformers, auto_class)
        model = loader.from_pretrained(fetch(name), dtype=torch.float32, use_safetensors=True, **options)
    for path, module in list(model.named_modules()):
        if type(module).__name__ == "NewGELUActivation":
            # The same function as one kernel in place of eight.
            model.set_submodule(path, torch.nn.GELU(approximate="tanh"))
    return model.to(pick_device(device)).eval()


@contextmanager
def _loading(name: str) -> Iterator[Any]:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except (OSError, ValueError) as error:
        raise ModelError(
            f'Cannot load the model "{name}": {_first_line(error)} '
            "Choose a transformers model of the right kind, with safetensors weights."
        ) from error


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."
