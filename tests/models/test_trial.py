import json
import shutil

import pytest
import transformers as hf

import selfrag
from selfrag.commands.trial import model_faults
from selfrag.errors import ModelError
from selfrag.settings.layers import nest
from selfrag.settings.schema import Settings


@pytest.fixture
def sound(miniature):
    reranker, nli = miniature("reranker"), miniature("nli")
    names = {"generator.model": miniature("lfm2"), "critic.model": reranker, "critic.support_model": nli}
    names |= {"teacher.reranker": reranker, "teacher.nli": nli, "search.reranker": reranker, "eval.judge": nli}
    return names | {"device": "cpu"}


@pytest.fixture
def without_attention(miniature, tmp_path):
    """A real language model that loads, and that no adapter of ours fits."""
    folder = shutil.copytree(miniature("granite"), tmp_path / "mamba")
    vocabulary = json.loads((folder / "config.json").read_bytes())["vocab_size"]
    hf.MambaForCausalLM(hf.MambaConfig(vocab_size=vocabulary, hidden_size=8, num_hidden_layers=1)).save_pretrained(
        folder
    )
    return str(folder)


def faults(changes, **options):
    return model_faults(Settings.model_validate(nest(changes)), **options)


def test_every_role_is_tried_once(sound, miniature, no_model_loads, capsys):
    roles = dict.fromkeys(["teacher.model", "questions.writer", "self_search.model"], miniature("qwen3"))
    changes = sound | roles | {"self_search.enabled": True, "facts.nli": miniature("nli"), "engine.rows": 7}
    assert faults(changes, writer=True, facts=True) == []
    tried = {line.split()[1] for line in capsys.readouterr().err.splitlines() if line.startswith("trying")}
    assert tried >= {*roles, "generator.model", "critic.model", "critic.support_model", "facts.nli", "eval.judge"}
    with no_model_loads():
        assert faults(changes, writer=True, facts=True) == []


def test_each_model_that_cannot_do_its_job_is_named(sound, miniature, without_attention):
    generator, judge = faults(sound | {"generator.model": without_attention, "eval.judge": miniature("reranker")})
    assert generator.startswith(f'generator.model: "{without_attention}" is not supported')
    assert judge.startswith("eval.judge:") and "no NLI model" in judge


def test_a_run_tries_a_model_of_an_untested_type_before_it_labels(sound, without_attention, make_domain, tmp_path):
    settings = sound | {"generator.model": without_attention, "tune.judged": 0}
    with pytest.raises(ModelError, match=r"generator\.model.* is not supported"):
        selfrag.adapt(make_domain(tmp_path / "clinic"), out=tmp_path / "run", profile="laptop", settings=settings)
    assert (tmp_path / "run" / "index").is_dir() and not (tmp_path / "run" / "label").exists()
