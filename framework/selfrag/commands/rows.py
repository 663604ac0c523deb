"""A run's training rows, in the formats of the released Self-RAG data."""

from pathlib import Path

from selfrag.errors import RunError
from selfrag.files import read_rows, write_json, write_rows
from selfrag.labeling.cases import labelled_from_row
from selfrag.released import critic_row, generator_row
from selfrag.run.folder import LABELS, TRAINING_TEXTS, RunFolder
from selfrag.run.integrity import require_intact
from selfrag.run.llm_tuning import require_generator
from selfrag.segments import annotated_from_row


def export_rows(folder: RunFolder, target: Path) -> list[Path]:
    """Held-out labels stay behind. So do negative and empty answers, which that format would teach as true ones."""
    data_name = folder.manifest().data
    folder.finished("annotate")
    folder.require_training()
    require_generator(folder)
    folder.require_run()
    require_intact(folder, ["label", "annotate"], thorough=True)
    critic, generator = target / "critic.json", target / "generator.jsonl"
    for path in (critic, generator):
        if path.exists():
            raise RunError(f"{path} exists. Move it, or choose another folder.")
    if target.is_file():
        raise RunError(f"{target} is a file. Name a folder.")
    labels = map(labelled_from_row, read_rows(folder / "label" / LABELS))
    write_json(critic, [critic_row(row.case, row.label) for row in labels if not row.held_out])
    texts = map(annotated_from_row, read_rows(folder / "annotate" / TRAINING_TEXTS))
    write_rows(generator, (generator_row(row, data_name) for row in texts if row.utility and not row.decoy))
    return [critic, generator]
