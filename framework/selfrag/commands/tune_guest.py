"""Storing the study of a chat model that answers for a run which was made with another writer."""

from selfrag.run.components import Components
from selfrag.run.folder import write_record
from selfrag.run.llm_tuning import graded_by, tuning_folder
from selfrag.run.manifest import StageRecord
from selfrag.stages.runner import library_versions
from selfrag.stages.tune import write_study
from selfrag.tuning.study import Study


def store_guest_study(components: Components, study: Study) -> None:
    """Its presets, report and questions go into a folder of its own. The run's own writer keeps all of its."""
    run, folder = components.run, tuning_folder(components.run)
    with run.folder.writing(wait=True):
        folder.path.mkdir(parents=True, exist_ok=True)
        out = folder.workspace("tune", study.storage.name)
        metrics, settings = write_study(components, study, {}, out), run.settings.model_dump(mode="json")
        name = study.storage.name
        write_record(out, StageRecord(name, name, 0.0, metrics, settings, library_versions(), graded_by(run)))
        folder.commit("tune", out)
        if run.given:
            run.given.write(folder)
