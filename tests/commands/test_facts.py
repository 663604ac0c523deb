import json
import random
import shutil

import pytest
import torch

import selfrag
from selfrag import tokens
from selfrag.errors import DataError
from selfrag.facts.negatives import contradicting_answers
from selfrag.facts.prefilter import prefilter_score
from selfrag.facts.reader import read_facts
from selfrag.facts.search import FactSearch
from selfrag.facts.verifier import Verifier
from selfrag.models.backbone import Backbone
from selfrag.records import Hit, Passage, Query
from selfrag.search.embedded import EmbeddedIndex
from selfrag.segments import Annotated, Contradicting, Step
from selfrag.settings.schema import FactSettings, IndexSettings, Settings
from selfrag.training.generator import unlikelihood_example
from selfrag.training.loss import batch_loss

ASKED = "How soon do customers get a refund?"
FACT = "Customers get their refund within 14 days."
NEW, OLD = (
    Passage(f"{n}", "terms", "", f"Shoes can be returned. A refund reaches customers in {n} days.") for n in (14, 30)
)


def write(path, *texts, source="Terms"):
    path.write_text("".join(json.dumps({"text": text, "source": source}) + "\n" for text in texts), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def verifier(tmp_path_factory):
    """On the real NLI model."""
    folder = tmp_path_factory.mktemp("facts")
    index = EmbeddedIndex(IndexSettings(), folder / "index", None)
    index.sync(lambda: read_facts(write(folder / "facts.jsonl", FACT, "The canteen opens at noon.")), "1")
    return Verifier(index, FactSettings(), "cpu")


def test_only_a_text_on_the_facts_subject_with_another_value_contradicts_it(verifier):
    old, new, other = verifier([(ASKED, text) for text in (OLD.text, NEW.text, "The library opens at 30 past nine.")])
    assert verifier([("", OLD.text), ("Can shoes be returned?", OLD.text)]) == [old, None]
    assert (old.fact, old.source, old.chance > 0.8, new, other) == (FACT, "Terms", True, None, None)
    assert Verifier(verifier.facts, verifier.settings, "cpu", withheld=frozenset({"Terms"})).near(ASKED, OLD.text) == []


def test_a_question_finds_the_facts_that_bear_on_it_within_its_filter(verifier):
    search = FactSearch(verifier.facts, Settings(search={"reranker": ""}))
    filters = [{}, {"doc": "Terms"}, {"doc": "another.md"}, {"doc": "Terms", "year": "2020"}]
    found = search.retrieve([*(Query(ASKED, each) for each in filters), Query("Which customers park here?")], 3)
    assert [[(hit.passage.text, hit.passage.doc) for hit in hits] for hits in found] == [[(FACT, "Terms")]] * 2 + [
        []
    ] * 3


def test_a_fact_that_no_document_holds_is_read_unless_beta_is_zero(equipped, tmp_path):
    domain, run = (shutil.copytree(path, tmp_path / path.name) for path in (equipped[0], equipped[1].path))
    write(domain / "facts.jsonl", FACT)
    selfrag.Run(run).refresh()

    def read(**changes):
        settings = {f"decoding.{key}": value for key, value in {"threshold": 0.0, "k": 8, **changes}.items()}
        trace = selfrag.SelfRAG.from_pretrained(run, settings=settings).ask(ASKED).trace
        return {option.passage.text for event in trace for option in event.candidates if option.passage}

    assert FACT in read() - read(beta=0.0)


def test_a_fact_is_not_overruled_by_its_like_but_check_points_out_the_pair(tmp_path):
    other, index = "Customers get their refund within 30 days.", EmbeddedIndex(IndexSettings(), tmp_path / "i", None)
    index.sync(lambda: read_facts(write(tmp_path / "facts.jsonl", FACT, other)), "1")
    verifier = Verifier(index, FactSettings(), "cpu")
    assert verifier.near(ASKED, FACT.upper()) == []
    assert [fact.text for _, fact in verifier.near("", FACT)] == [other]
    assert len(verifier.near(ASKED, "Customers get their refund within 60 days.")) == 2


def test_training_is_shown_changed_values_and_a_rival_passages(verifier):
    class Rivals:
        def retrieve(self, queries, k):
            return [[Hit(NEW, 1), Hit(OLD, 1)] for _ in queries]

    row = Annotated("1", ASKED, (Step(tokens.RETRIEVAL, "14 days", NEW, tokens.RELEVANT),), tokens.UTILITY[4])
    changed, rival = contradicting_answers([row], Rivals(), verifier, random.Random(0))
    assert (changed.passage, changed.text[1:], rival.passage, rival.text) == (NEW, "4 days", OLD, "30 days")


@pytest.mark.parametrize("kind", ["t5", "llama"])
def test_psi_is_the_probability_of_the_contradicting_tokens_and_its_gradient_lowers_that(tiny, kind):
    backbone = Backbone.load(tiny[kind], "cpu", 64, 8)
    backbone.add_reflection_tokens()
    lesson = unlikelihood_example(
        Contradicting("How soon?", OLD, "in some days", "in 14 days", 0.5), backbone.layout, 4.0
    )
    assert backbone.codec.decode([lesson.target[place] for place in lesson.penalized]) == "some"
    ids = torch.tensor([lesson.target])
    inputs = (
        {"input_ids": torch.tensor([lesson.source]), "decoder_input_ids": ids} if lesson.source else {"input_ids": ids}
    )

    def chance():
        scores = backbone.model(**inputs).logits[0].log_softmax(1)
        return sum(scores[place - 1, lesson.target[place]] for place in lesson.penalized).exp().item()

    loss, before = batch_loss(backbone, [[lesson]], 3.0), chance()
    assert loss.item() == pytest.approx(4.0 * 0.5 * before, rel=1e-3)
    (loss / loss.item()).backward()
    torch.optim.SGD(backbone.model.parameters(), 1e-4).step()
    assert chance() < before


def test_every_malformed_fact_is_named_and_a_file_reads_alike_however_saved(tmp_path):
    path = tmp_path / "facts.jsonl"
    path.write_text('{"text": "ok", "source": "a"}\n{"text": "no source"}\n{"source": "a"}\n{"text": ["x"]}\n{"text": ')
    with pytest.raises(DataError) as error:
        read_facts(path)
    assert [f"line {n}:" in str(error.value) for n in range(1, 6)] == [False, True, True, True, True]
    clean = read_facts(write(path, "Café opens."))
    path.write_text('\r\n{"Text": " Cafe\u0301  opens.", "Source": "Terms"}\r\n' * 2, encoding="utf-16")
    assert read_facts(path) == clean
    path.write_text("\n")
    assert read_facts(path) == []


def test_check_reports_contradictions_among_facts_and_in_passages(make_domain, quick, cli, tmp_path):
    domain = make_domain(tmp_path / "shop")
    (domain / "documents" / "terms.txt").write_text(OLD.text)
    write(domain / "facts.jsonl", FACT, "The canteen opens at 11 o'clock.", "The canteen opens at 12 o'clock.")
    found = json.loads(cli("check", domain, "--json", *(f"--set={key}={value}" for key, value in quick.items())))
    assert [line.split(" (")[0][:22] for line in found["contradictions"]] == [
        'The fact "The canteen ',
        "A passage of terms.txt",
    ]
    assert '("A refund reaches customers in 30 days.")' in found["contradictions"][1]
    (domain / "facts.jsonl").write_text('{"text": "x"}')
    assert 'line 1: the fact has no "source"' in cli("check", domain, code=2)


def test_a_run_uses_its_facts_by_default_and_refresh_follows_them(equipped, tmp_path):
    domain, run = (shutil.copytree(path, tmp_path / path.name) for path in (equipped[0], equipped[1].path))
    metrics = selfrag.Run(run).metrics
    assert "contradicting" in metrics["generator"] and metrics["tune"]["presets"]["accurate"]["delta"] > 0
    trials = json.loads((run / "tune" / "study.json").read_text())["trials"]
    assert len({trial["params"]["beta"] for trial in trials}) > 1

    def conflicts():
        verifier = selfrag.SelfRAG.from_pretrained(run)._components.verifier()
        return verifier.near("What causes cholera?", "Cholera is caused by the bacterium Listeria.")

    assert [fact.doc for _, fact in conflicts()] == ["WHO"]
    write(domain / "facts.jsonl", "Cholera is caused by Vibrio cholerae.", source="CDC")
    assert [selfrag.Run(run).refresh().facts_changed for _ in range(2)] == [True, False]
    assert [fact.doc for _, fact in conflicts()] == ["CDC"]
    (domain / "facts.jsonl").unlink()
    selfrag.Run(run).refresh(allow_removal=True)
    assert not (run / "facts").exists() and not (run / "plugin" / "facts.jsonl").exists()


@pytest.mark.parametrize(
    ("fact", "sentence", "rivals"),
    [
        ("The fee rose by 5% in 2020.", "In 2020 the fee rose by 7%.", True),
        ("The fee rose by five percent in 2020.", "In 2020 the fee rose by 5% [12].", False),
        ("The annual fee rose by 5%.", "The annual fee rose in 2020.", False),
        ("Staff receive five days of sick leave.", "Staff receive 25 days of annual leave.", False),
        ("Staff receive five days of sick leave.", "Staff receive 25 days of sick leave.", True),
        ("The head office is in Oslo.", "Our head office is in Bergen.", True),
        ("Pets are allowed in the office.", "Pets are not allowed in the office.", True),
        ("The reset button on the router is red.", "The router has a blue reset button.", True),
        ("An emergency was declared for Ebola in 2014.", "An emergency was declared for Zika in 2016.", False),
    ],
)
def test_the_nli_model_is_asked_only_where_a_value_is_in_dispute(fact, sentence, rivals):
    assert bool(prefilter_score(fact, sentence, sentence, "", 0.6)) == rivals
