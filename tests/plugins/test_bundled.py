"""What holds for every bundled plugin."""

import subprocess
import sys
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.corpus.build import build_corpus
from selfrag.corpus.manifest import read_manifest
from selfrag.corpus.snapshot import Corpus
from selfrag.domain.prompts import Prompts
from selfrag.records import Query
from selfrag.search.backends import open_index
from selfrag.search.retriever import Retriever
from selfrag.tokens import GROUPS

pytestmark = pytest.mark.parametrize("name", ["biomedical", "legal", "support"])

PIECES = "5 2.5 1,000 mg mg/kg / - > % $ (30) thirty two days shall may not Neither Press the OK button May ſix İ . , ;"
TEXTS = st.lists(st.sampled_from(PIECES.split()) | st.text(max_size=4), max_size=25).map(" ".join)


def test_has_four_sound_prompts_of_its_own(plugins, name):
    prompts = Prompts(plugins[name].folder)
    assert {prompts.paths[group].parent.parent.name for group in GROUPS} == {name}
    assert prompts.problems() == []


def test_states_limits_licences_and_credit(plugins, name):
    domain = plugins[name]
    assert domain.spec.card.intended_use and domain.spec.card.limits
    for key, data in domain.spec.data.items():
        assert data.description and data.licence and data.credit
        assert data.model_written == (key == "starter")
        if data.manifest:
            manifest = read_manifest(domain.folder / data.manifest)
            assert (manifest.licence, manifest.credit) == (data.licence, data.credit)


def test_loading_imports_no_heavy_library(plugins, name):
    code = (
        "import sys, pathlib; from selfrag.domain.hooks import Hooks; hooks = Hooks(pathlib.Path(sys.argv[1]));"
        "hooks.identity(); hooks.get('expand_query')('What is it?', {}); hooks.get('verify')('5 mg', 'none');"
        "print(sorted({'spacy', 'scispacy', 'torch'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, plugins[name].hooks.path], encoding="utf-8")
    assert printed.strip() == "[]"


def test_starter_answers_are_in_gold_passages_that_search_finds(plugins, name, tmp_path):
    task = plugins[name].task("starter", "laptop")
    report = build_corpus(task, tmp_path / "corpus")
    assert (report.skipped, report.unresolved, report.overlap) == ((), (), ())
    assert report.questions == {"train": 42, "dev": 12, "test": 12}

    corpus = Corpus(tmp_path / "corpus")
    texts = {passage.id: passage.text for passage in corpus.passages()}
    answerable = [question for question in corpus.questions() if question.answers]
    assert len(answerable) == (56 if name == "legal" else 66)
    splits = defaultdict(set)
    for question in answerable:
        assert question.answers[0] in texts[question.gold[0]]
        splits[question.doc].add(question.split)
    assert {len(found) for found in splits.values()} == {1}

    index = open_index(task, tmp_path / "index", name="starter")
    index.sync(corpus.passages, corpus.digest)
    queries = [Query(question.text, question.filter) for question in answerable]
    results = Retriever(index, task, corpus.glossary, rerank=False).retrieve(queries, 3)
    index.close()
    found = [any(hit.passage.id in q.gold for hit in hits) for q, hits in zip(answerable, results, strict=True)]
    assert sum(found) >= 0.85 * len(found)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(passage=TEXTS, other=TEXTS, start=st.integers(0, 12), length=st.integers(1, 12))
def test_a_copied_span_breaks_no_rule_and_no_text_breaks_a_hook(plugins, name, passage, other, start, length):
    hooks = plugins[name].hooks
    assert hooks.get("verify")(" ".join(passage.split()[start : start + length]), passage) == []
    assert all(isinstance(rule, str) for rule in hooks.get("verify")(other, passage))
    assert isinstance(hooks.get("expand_query")(other, {"ACE": "angiotensin converting enzyme"}), str)
