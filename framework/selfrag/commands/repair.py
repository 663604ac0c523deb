"""What ``selfrag run`` does about a manifest or a stage's record that is damaged, and has no spare copy."""

import re
import shutil
from dataclasses import replace

from selfrag.corpus.inputs import reader_versions
from selfrag.errors import Damaged
from selfrag.files import read_json
from selfrag.progress import warn
from selfrag.run.folder import MANIFEST, RECORD, RunFolder
from selfrag.run.manifest import Manifest
from selfrag.settings.layers import flatten
from selfrag.settings.migrations import format_1_defaults, migrate_stored
from selfrag.stages.registry import STAGES


def discard_unreadable_stages(folder: RunFolder) -> None:
    """Set each stage aside whose record is lost, so that it runs again. Its files stay until it does."""
    for name in STAGES:
        try:
            folder.record(name)
        except Damaged:
            warn(f'{folder / name / RECORD} is missing or damaged, so the "{name}" stage must run again.')
            shutil.rmtree(aside := folder / f".{name}.damaged", ignore_errors=True)
            (folder / name).rename(aside)


def recovered_manifest(folder: RunFolder, new: Manifest) -> Manifest:
    """``new``, with the model revisions, readers and defaults that the stages ran with, so that none runs again."""
    warn(f"{folder / MANIFEST} is missing or damaged, and is written anew from the stages' records.")
    records = folder.records()
    values = [value for record in records.values() for value in flatten(record.settings).values()]
    names = [name for value in values for name in (value if isinstance(value, list) else [value])]
    pins = {match[1]: match[0] for name in names if (match := re.fullmatch(r"(.+)@[0-9a-f]{40}", str(name)))}
    is_format_1 = any("format" not in read_json(folder / name / RECORD) for name in records)
    return replace(
        new,
        models=pins,
        readers=reader_versions(records["corpus"].libraries) if is_format_1 and "corpus" in records else new.readers,
        defaults=migrate_stored(format_1_defaults(new.profile)) if is_format_1 else new.defaults,
    )
