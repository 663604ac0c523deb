from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.corpus.questions.prepare import prepare_questions
from selfrag.records import Passage, Question
from selfrag.settings.schema import Settings

PASSAGES = [Passage(f"p{n}", f"d{n}", "", f"The code is c{n}.") for n in range(600)]


def asked(count, docs=0):
    return [Question(str(n), f"Question {n}?", doc=f"d{n % docs}" if docs else None) for n in range(count)]


def prepare(questions, synthetic="never", seed=0):
    return prepare_questions(questions, lambda: PASSAGES, Settings(seed=seed, questions={"synthetic": synthetic}))


def splits(questions, synthetic="never", seed=0):
    return {question.id: question.split for question in prepare(questions, synthetic, seed).questions}


@pytest.mark.parametrize("docs", [0, 3, 600])
def test_shares_are_60_20_20(docs):
    counts = Counter(splits(asked(1200, docs), "auto").values())
    assert [counts[split] / 1200 for split in ("train", "dev", "test")] == pytest.approx([0.6, 0.2, 0.2], abs=0.05)


@pytest.mark.parametrize("docs", [0, 80])
def test_neither_seed_nor_order_nor_new_questions_move_one(docs):
    assert splits(asked(60, docs)).items() <= splits(asked(300, docs)[::-1], seed=7).items()


def test_a_document_stays_in_one_split_even_where_it_is_only_found_or_filtered():
    found = [Question(f"found{n}", f"Code number {n}?", (f"c{n}",)) for n in range(30)]
    filtered = [Question(f"filter{n}", "What is the code?", filter={"doc": f"D{n}"}) for n in range(30)]
    chosen = splits(asked(60, 30) + found + filtered)
    for n in range(30):
        assert chosen[str(n)] == chosen[str(n + 30)] == chosen[f"found{n}"] == chosen[f"filter{n}"]
    assert len(set(chosen.values())) == 3


def test_with_no_named_documents_a_changed_corpus_moves_nothing():
    questions = [replace(question, answers=(f"c{question.id}",)) for question in asked(50)]
    assert splits(questions) == splits(asked(50))


@pytest.mark.parametrize(("count", "expected"), [(1, {"test"}), (2, {"dev", "test"}), (3, {"train", "dev", "test"})])
def test_small_sets_fill_test_first(count, expected):
    for salt in range(20):
        assert set(splits([replace(q, text=f"{q.text} {salt}") for q in asked(count)]).values()) == expected


def test_few_real_questions_are_kept_for_dev_and_test():
    chosen = splits(asked(199), "auto")
    assert Counter(chosen.values()) == pytest.approx({"dev": 80, "test": 119}, abs=15)
    grown = splits(asked(200), "auto")
    assert "train" in grown.values()
    assert all(chosen[key] == "test" for key in chosen if grown[key] == "test")
    assert "train" in splits([*asked(50), Question("x", "Stated?", split="test")], "auto").values()


@pytest.mark.parametrize(("count", "usual"), [(50, "auto"), (300, "never")])
@pytest.mark.parametrize(("synthetic", "kept"), [("train", {"dev", "test"}), ("train-and-dev", {"test"})])
def test_synthetic_splits_drop_their_real_questions_and_move_no_other(count, usual, synthetic, kept):
    expected = {key: split for key, split in splits(asked(count), usual).items() if split in kept}
    assert splits(asked(count), synthetic) == expected


def test_stated_splits_are_kept_followed_and_checked():
    stated = [
        Question("a", "Who won?", doc="d100", split="train"),
        Question("b", "who  WON", doc="d101", split="test"),
        Question("c", "Why?", doc="d100", split="dev"),
    ]
    prepared = prepare([*stated, *asked(20, 20)])
    assert [question.split for question in prepared.questions[:3]] == ["train", "test", "dev"]
    assert prepared.overlap == (
        'The document "d100" is in train and dev. Keep it in one split.',
        'The question "Who won?" is in train and test. Keep it in one split.',
    )
    followers = [Question(f"s{n}", f"Stated {n}?", doc=f"d{n}", split="dev") for n in range(20)]
    assert set(splits(followers + asked(20, 20)).values()) == {"dev"}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 150), st.none() | st.integers(0, 40)), min_size=30, max_size=60))
def test_our_own_splits_never_overlap_or_stay_empty(pairs):
    questions = [Question("", f"Question {text}?", doc=None if doc is None else f"d{doc}") for text, doc in pairs]
    prepared = prepare(questions)
    texts = {question.text for question in questions}
    assert prepared.overlap == ()
    assert len({(question.text, question.split) for question in prepared.questions}) == len(texts)
    assert len({question.split for question in prepared.questions}) == min(3, len(texts))
