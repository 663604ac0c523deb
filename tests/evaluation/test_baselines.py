from types import SimpleNamespace

import pytest

from selfrag.domain.scorer import Scorer
from selfrag.evaluation.baselines import Baselines, Recipe
from selfrag.evaluation.error_cost import cheapest_threshold
from selfrag.evaluation.grader import Grader
from selfrag.evaluation.setup_rule import SetupRule
from selfrag.inference.plain import Reply
from selfrag.metrics import token_f1
from selfrag.records import Hit, Passage, Question
from selfrag.settings.schema import Settings

DEV = [Question(str(n), f"Colour {n}?", ("red",)) for n in range(4)]
RIGHT, WRONG, REFUSAL = "It is red.", "It is blue.", "I don't know."


def baselines(write, *, wrong_cost=2, setup=0, chat=True, choices=(), finetuned=False):
    """Baselines on a model that ``write`` plays, and the readings that it was given."""
    seen = []

    def read(readings):
        seen.extend(readings)
        return [Reply(text := write(reading), 0.9 if text == RIGHT else 0.2) for reading in readings]

    def retrieve(queries, k):
        return [[Hit(Passage(str(n), "doc", "", "Text."), 1.0) for n in range(k)] for _ in queries]

    settings = Settings.model_validate({"tune": {"wrong_cost": wrong_cost}, "eval": {"setup_questions": setup}})
    reader = SimpleNamespace(is_chat=chat, choices=choices, count=lambda *_: 1)
    rule = SetupRule(Grader(Scorer("f1", token_f1)), settings)
    return Baselines(read, reader, SimpleNamespace(retrieve=retrieve), rule, finetuned=finetuned), seen


def test_ties_go_to_the_system_message_and_the_larger_k_on_the_first_dev_questions():
    rag, seen = baselines(lambda _: RIGHT, setup=2)
    assert rag.with_threshold(rag.choose(DEV, (1, 3))[0], DEV) == Recipe("system-message", 3)
    assert [(bool(r.system), len(r.passages)) for r in seen[::2]] == [(True, 1), (False, 1), (True, 3)]
    assert {reading.question for reading in seen} == {"Colour 0?", "Colour 1?"}


@pytest.mark.parametrize(("wrong_cost", "prompt"), [(2, "user-turn"), (1, "system-message")])
def test_the_cost_of_a_wrong_answer_decides_between_guessing_and_refusing(wrong_cost, prompt):
    def write(reading):
        return REFUSAL if not reading.system else RIGHT if reading.question == "Colour 0?" else WRONG

    assert baselines(write, wrong_cost=wrong_cost)[0].choose(DEV, (1,))[0].prompt == prompt


def test_a_refusal_in_the_models_own_words_is_an_abstention():
    rag, _ = baselines(lambda _: REFUSAL)
    assert [prediction.text for prediction in rag.predict(Recipe("system-message", 1), DEV[:1])] == [""]


@pytest.mark.parametrize("model", [{"chat": False}, {"finetuned": True}, {"choices": ("red", "blue")}])
def test_a_model_that_cannot_refuse_gets_a_threshold(model):
    rag, _ = baselines(lambda reading: RIGHT if reading.question < "Colour 2?" else WRONG, **model)
    assert rag.with_threshold(rag.choose(DEV, (1,))[0], DEV).threshold == pytest.approx(0.55)


@pytest.mark.parametrize(("finetuned", "asked"), [(False, 2), (True, 4)])
def test_with_no_cost_ties_go_to_the_smaller_k_and_a_trained_baseline_gets_all_of_dev(finetuned, asked):
    rag, seen = baselines(lambda _: RIGHT, wrong_cost=0, setup=2, finetuned=finetuned)
    assert rag.with_threshold(rag.choose(DEV, (1, 3))[0], DEV) == Recipe("context-first", 1)
    assert len({reading.question for reading in seen}) == asked


def test_a_baseline_may_abstain_by_the_first_stage_where_the_critic_reranks():
    def retrieve(queries, k):
        return [[Hit(Passage("p", "doc", "", "red"), 1.0, first_stage_score=9 * ("Colour" in q.text))] for q in queries]

    rag, _ = baselines(lambda _: RIGHT, wrong_cost=0)
    rag._retriever, dev = SimpleNamespace(retrieve=retrieve), [*DEV, Question("absent", "Size?")]
    assert rag.with_threshold(Recipe("context-first", 1), dev) == Recipe("context-first", 1, "first-stage", 4.5)
    assert rag.top_passage_threshold(dev) == ("first-stage", 4.5)


def test_with_no_dev_questions_nothing_is_generated():
    rag, seen = baselines(lambda _: RIGHT)
    assert (rag.choose([], (1, 3)), seen) == ((Recipe("system-message", 3), {}), [])


def test_a_dearer_wrong_answer_raises_the_threshold():
    confidences, grades = [1, 2, 3, 4, 5], ["wrong", "right", "right", "wrong", "right"]
    assert cheapest_threshold(confidences, grades, 2) == (1.5, 3)
    assert cheapest_threshold(confidences, grades, 5) == (4.5, 4)


def test_a_verbatim_domain_mends_a_baselines_copying_too():
    rag, _ = baselines(lambda _: "the sky is red at")
    passage = Passage("p", "doc", "", "It rains. The sky is red at dusk. It clears.")
    rag._retriever = SimpleNamespace(retrieve=lambda queries, k: [[Hit(passage, 1.0)] for _ in queries])
    rag._rule = SetupRule(rag._rule.grader, Settings.model_validate({"decoding": {"verbatim": True}}))
    assert rag.predict(Recipe("context-first", 1), DEV[:1])[0].text == "The sky is red at dusk."
