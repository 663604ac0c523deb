"""Hugging Face data sets, on the Hub or saved with ``save_to_disk``."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from selfrag.corpus.tables.reader import Row
from selfrag.errors import DataError, require, suggest
from selfrag.files import cache_dir, fingerprint, write_text

PREFIX = "hf://"
_ADDRESS = re.compile(
    r"hf://datasets/(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:/(?P<config>[^/@#]+))?/?(?:@(?P<revision>[^#]+))?(?:#(?P<split>.+))?"
)


def is_saved_set(folder: Path) -> bool:
    is_one_split = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return is_one_split or (folder / "dataset_dict.json").is_file()


def _parse(address: str) -> dict[str, Any]:
    match = _ADDRESS.fullmatch(address)
    if not match:
        raise DataError(f'"{address}" names no data set. Write hf://datasets/OWNER/NAME[/CONFIG][@revision][#split].')
    return match.groupdict()


def commit_of(address: str) -> str:
    """The commit that the address means now; with no connection, the one that it meant last, if any."""
    parts = _parse(address)
    if re.fullmatch(r"[0-9a-f]{40}", parts["revision"] or ""):
        return parts["revision"]
    from huggingface_hub import HfApi

    cached = cache_dir() / "datasets" / fingerprint(parts["repo"], parts["revision"])
    try:
        write_text(cached, HfApi().dataset_info(parts["repo"], revision=parts["revision"], timeout=5).sha or "")
    except Exception:  # loading the set reports the cause, if it cannot do without the Hub either
        return cached.read_text(encoding="utf-8") if cached.is_file() else ""
    return cached.read_text(encoding="utf-8")


def dataset_rows(source: Path | str, name: str) -> Iterator[tuple[str, Row]]:
    """Each row with the name of its split, which is empty where only one split is read."""
    datasets = require("datasets", "datasets")
    try:
        splits = _load(datasets, source, name)
        for split, table in splits.items():
            # As Arrow holds them: images and sound are not decoded.
            batches = table.with_format("arrow").iter(batch_size=256)
            kinds = table.features or {}
            labels = {key: kind.names for key, kind in kinds.items() if isinstance(kind, datasets.ClassLabel)}
            for number, cells in enumerate((cells for batch in batches for cells in batch.to_pylist()), 1):
                for key, names in labels.items():
                    cells[key] = None if cells[key] is None or cells[key] < 0 else names[cells[key]]
                place = ", ".join(filter(None, (name, split, f"row {number}")))
                yield split if len(splits) > 1 else "", Row(place, cells)
    except DataError:
        raise
    except Exception as error:  # datasets lets through the errors of its HTTP, file and Arrow libraries
        raise DataError(
            f"Cannot load the data set {name}: {str(error).rstrip('.')}. Check its name, configuration and revision, "
            'and your connection; a private or gated set needs "hf auth login".'
        ) from error


def _load(datasets: Any, source: Path | str, name: str) -> dict[str, Any]:
    if isinstance(source, Path):
        loaded = datasets.load_from_disk(str(source))
    else:
        parts = _parse(source)
        # Streamed, since otherwise every split is downloaded and prepared, whichever is asked for.
        options = {"revision": parts["revision"], "streaming": bool(split := parts["split"])}
        loaded = datasets.load_dataset(parts["repo"], parts["config"], **options)
        if split and split not in loaded:
            raise DataError(f'{name} has no split "{split}". {suggest(split, loaded)}')
        loaded = {split: loaded[split]} if split else loaded
    return dict(sorted(loaded.items())) if isinstance(loaded, dict) else {"": loaded}
