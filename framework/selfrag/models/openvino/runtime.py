"""OpenVINO itself: importing it, the cache of converted models, and compiling them for the CPU."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from filelock import FileLock

from selfrag.files import cache_dir, fingerprint, read_json, write_json
from selfrag.models.loading import load_saved_tokenizer

_GRAPH, _COMPLETE = "model.xml", "complete.json"
# Raise it when a conversion writes something else. Converted models are a cache, so none is migrated.
CONVERSION = 2
KEPT_BYTES = 4 * 2**30
# Activations are rounded to 8 bits too, in groups of this many features of one token. Groups of 128 are no faster
# and twice as noisy, and those of 16 are slower.
ACTIVATION_GROUP = 32
# Nearly every batch has a new shape, whose kernels take 5 MB. OpenVINO would keep 5,000 of them.
KERNELS = "192"


@cache
def import_openvino() -> Any:
    """Importing it would report to Intel, unless its telemetry package seems to be missing."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def converted(key: Any, convert: Callable[[Path], None]) -> Path:
    """The folder that ``convert`` wrote for ``key``. It runs unless the cache holds that folder whole."""
    folder = cache_dir() / "openvino" / fingerprint(key, CONVERSION, import_openvino().get_version())
    if not _is_whole(folder):
        with suppress(OSError):
            folder.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(folder.parent, os.W_OK):
            folder = Path(_scratch().name, folder.name)
        with FileLock(folder.parent / ".lock"):
            if not _is_whole(folder):
                shutil.rmtree(folder, ignore_errors=True)
                _make_room(folder.parent)
                folder.mkdir()
                convert(folder)
                write_json(folder / _COMPLETE, _stamps(folder))
    with suppress(OSError):
        os.utime(folder)
    return folder


@cache
def _scratch() -> TemporaryDirectory[str]:
    """With a read-only cache, each process converts for itself."""
    return TemporaryDirectory(prefix="selfrag-", ignore_cleanup_errors=True)


def _make_room(root: Path) -> None:
    """Keep the models that were used last."""
    size = 0
    for folder in sorted(root.glob("*/"), key=lambda path: path.stat().st_mtime_ns, reverse=True):
        size += sum(path.stat().st_size for path in folder.iterdir())
        if size > KEPT_BYTES:
            shutil.rmtree(folder, ignore_errors=True)


def _stamps(folder: Path) -> dict[str, list[int]]:
    stats = {path.name: path.stat() for path in folder.glob("*") if path.name != _COMPLETE}
    return {name: [stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()}


def _is_whole(folder: Path) -> bool:
    try:
        return read_json(folder / _COMPLETE) == _stamps(folder)
    except (OSError, ValueError):
        return False


def save(graph: Any, tokenizer: Any, folder: Path) -> None:
    import_openvino().save_model(graph, folder / _GRAPH, compress_to_fp16=False)
    tokenizer.save_pretrained(folder)


def load(folder: Path) -> tuple[Any, Any]:
    """What ``save`` wrote: an inference request, which one thread may use at a time, and the tokenizer.

    ``OMP_NUM_THREADS`` holds here as it does for torch.
    """
    threads = os.environ.get("OMP_NUM_THREADS", "")
    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": ACTIVATION_GROUP,
        "INFERENCE_NUM_THREADS": int(threads) if threads.isdecimal() else 0,
        "ENABLE_CPU_PINNING": False,
        "CPU_RUNTIME_CACHE_CAPACITY": KERNELS,
    }
    with ThreadPoolExecutor(1) as beside:
        compiled = beside.submit(import_openvino().Core().compile_model, folder / _GRAPH, "CPU", config)
        tokenizer = load_saved_tokenizer(folder)
    return compiled.result().create_infer_request(), tokenizer


def infer(request: Any, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The outputs, which are valid until the next call.

    The request's own ``infer`` raises nothing when a pass fails, and returns the outputs of the pass before.
    """
    request.start_async(list(inputs), share_inputs=True)
    request.wait()
    return [tensor.data for tensor in request.output_tensors]


def quantised(matrix: np.ndarray) -> Any:
    """A node with the value of ``matrix``, stored in 8 bits with a scale and a zero point for each row."""
    ops = import_openvino().opset15
    low, high = np.minimum(matrix.min(1, keepdims=True), 0), np.maximum(matrix.max(1, keepdims=True), 0)
    scale = np.maximum(high - low, 1e-12).astype(np.float32) / 255
    zero = np.rint(-low / scale)
    levels = matrix / scale
    levels += zero + 0.5
    stored = ops.convert(ops.constant(levels.clip(0, 255, out=levels).astype(np.uint8)), np.float32)
    return (stored - ops.convert(ops.constant(zero.astype(np.uint8)), np.float32)) * ops.constant(scale)
