import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.metrics import METRICS, exact_match, macro_f1, rouge_l, token_f1
from selfrag.text.words import coverage, normalise, words

SENTENCES = st.lists(st.sampled_from(["cat", "dog", "the", "ran", "far"]), max_size=90)


@pytest.mark.parametrize("name", METRICS)
def test_the_gold_answer_a_matches_only_itself(name):
    assert [METRICS[name](predicted, "A") for predicted in ("An apple", "The", "", "(a)")] == [0, 0, 0, 1]


def test_case_articles_and_punctuation_of_any_script_are_ignored():
    assert normalise("  The “Ｗuhan”\u00a0virus, an RNA one。") == "wuhan virus rna one"
    assert exact_match("the Aedes mosquito.", "Aedes mosquito") == 1
    assert exact_match("not yes", "yes") == 0


def test_f1_counts_each_word_as_often_as_both_have_it():
    assert token_f1("red red red car", "red red bus") == pytest.approx(4 / 7)
    assert token_f1("cart", "car") == 0


def test_rouge_l_minds_order_and_f1_does_not():
    assert (rouge_l("dog bit man", "man bit dog"), token_f1("dog bit man", "man bit dog")) == (pytest.approx(1 / 3), 1)


@settings(derandomize=True, deadline=None)
@given(SENTENCES, SENTENCES)
def test_rouge_l_agrees_with_the_plain_table(predicted, gold):
    table = [[0] * (len(gold) + 1) for _ in range(len(predicted) + 1)]
    for i, ours in enumerate(predicted):
        for j, theirs in enumerate(gold):
            table[i + 1][j + 1] = table[i][j] + 1 if ours == theirs else max(table[i][j + 1], table[i + 1][j])
    assert rouge_l(" ".join(predicted), " ".join(gold)) == pytest.approx(
        2 * table[-1][-1] / (len(predicted + gold) or 1)
    )


@settings(derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_metrics_are_symmetric_and_from_zero_to_one(one, other):
    for metric in METRICS.values():
        assert 0 <= metric(one, other) == metric(other, one) <= 1


def test_words_are_runs_of_letters_and_digits():
    assert words("Über_max: 3.5 휴가") == ["über", "max", "3", "5", "휴가"]


def test_coverage_is_the_share_of_word_pairs_found():
    assert coverage("Open the red door", "Please open the door.") == pytest.approx(1 / 3)
    assert [coverage(part, "open the door") for part in ("Door", "do", "")] == [1, 0, 0]


def test_macro_f1_weighs_each_gold_class_alike():
    assert macro_f1(["yes", "yes", "yes", ""], ["yes", "yes", "no", "maybe"]) == pytest.approx(0.8 / 3)
