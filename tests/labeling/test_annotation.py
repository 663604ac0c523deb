import random

import pytest

from selfrag import tokens
from selfrag.corpus.chunking.sentences import load_nlp
from selfrag.domain.hooks import Hooks
from selfrag.errors import DataError
from selfrag.labeling.annotate import annotate
from selfrag.labeling.examples import AnswerExample, AnswerSegment, ExampleBuilder
from selfrag.labeling.gold_override import GoldOverride
from selfrag.labeling.teachers import teach
from selfrag.records import Case, Hit, Passage, Question
from selfrag.settings.schema import AnnotateSettings, AnswerSettings, Settings

PAIR = Passage("pair", "a", "Pairing", "Hold the button for three seconds. The light turns blue when it is paired.")
RESET = Passage("reset", "a", "Reset", "If pairing fails, remove the battery and try again.")
OTHER = Passage("other", "b", "Care", "Wipe the screen with a dry cloth.")
QUESTION = Question("q", "How do I pair it?", (f"{PAIR.text} {RESET.text}",), "a", gold=("pair", "reset"))


class Everything:
    def retrieve(self, queries, k):
        return [[Hit(passage, 1.0) for passage in (PAIR, OTHER, RESET)] for _ in queries]


class Judge:
    def __init__(self, rule):
        self.rule = rule

    def label(self, cases):
        return [self.rule(case) for case in cases]


@pytest.fixture(scope="module")
def nlp(tmp_path_factory):
    return load_nlp(Hooks(tmp_path_factory.mktemp("plugin") / "plugin.py"))


def examples_of(nlp, question=QUESTION, **answer):
    builder = ExampleBuilder(
        Everything(), {"pair": PAIR, "reset": RESET}, AnswerSettings(**answer), nlp, random.Random(0)
    )
    return builder.build([question], 0)


def test_a_long_answer_keeps_its_passage_and_searches_again_for_another(nlp):
    examples = examples_of(nlp, style="long", segment_words=8)
    answer, negative = annotate(examples, Judge(lambda case: case.gold), 1.0, False, random.Random(0))
    assert answer.wire() == (
        f"[Retrieval]<paragraph>Pairing\n{PAIR.text}</paragraph>[Relevant]Hold the button for three seconds."
        "[Fully supported][Continue to Use Evidence]The light turns blue when it is paired."
        f"[Retrieval]<paragraph>Reset\n{RESET.text}</paragraph>[Relevant]{RESET.text}[Fully supported][Utility:5]"
    )
    assert negative.wire() == f"[Retrieval]<paragraph>Care\n{OTHER.text}</paragraph>[Irrelevant]"


def test_a_short_answer_is_one_segment_within_one_passage(nlp):
    assert examples_of(nlp)[0].segments == (AnswerSegment(PAIR.text, (PAIR,)),)


def test_the_tokens_are_the_critics_even_against_gold(nlp):
    contrary = {
        "retrieve": tokens.RETRIEVAL,
        "relevance": tokens.RELEVANT,
        "support": tokens.PARTIALLY,
        "utility": "[Utility:2]",
    }
    (row,) = annotate(examples_of(nlp), Judge(lambda case: contrary[case.group]), 1.0, False, random.Random(0))
    assert row.wire().endswith("[Partially supported][Utility:2]")


def test_gold_evidence_overrides_the_critic_in_all_but_support(nlp):
    contrary = {"relevance": tokens.IRRELEVANT, "support": tokens.PARTIALLY}
    judge = GoldOverride(Judge(lambda case: contrary[case.group]), False, AnnotateSettings(quotes=False))
    row = annotate(examples_of(nlp), judge, 0.0, False, random.Random(0))[0]
    assert row.wire().endswith(f"[Relevant]{PAIR.text}[Partially supported][Utility:5]")
    assert judge.counts == {"gold": 3, "critic": 1}


@pytest.mark.parametrize(
    ("text", "quoted"),
    [("The light  turns blue", True), ("light turns", False), ("The light turns blue when it is not paired.", False)],
)
def test_only_a_quotation_is_supported_without_asking_the_critic(text, quoted):
    judge = GoldOverride(Judge(lambda _: tokens.NO_SUPPORT), False, AnnotateSettings())
    case = Case("support", "Why?", PAIR.content, sentence=text, gold=tokens.FULLY)
    assert judge.label([case]) == [tokens.FULLY if quoted else tokens.NO_SUPPORT]


@pytest.mark.parametrize("gold", [True, False])
def test_a_label_known_by_construction_is_kept_whatever_the_critic_says(gold):
    judge = GoldOverride(Judge(lambda case: tokens.GROUPS[case.group][-2]), False, AnnotateSettings(gold=gold))
    known = {"support": tokens.NO_SUPPORT, "utility": tokens.UTILITY[0]}
    cases = [Case(group, "Why?", PAIR.content, sentence="It is not.", gold=label) for group, label in known.items()]
    assert judge.label(cases) == list(known.values())


def test_the_critic_is_measured_on_what_gold_decided_and_counted_on_the_rest():
    judge = GoldOverride(Judge(lambda _: tokens.RELEVANT))
    golds = [tokens.RELEVANT, *[tokens.IRRELEVANT] * 3, None, None]
    judge.label([Case("relevance", str(number), gold=gold) for number, gold in enumerate(golds)])
    use = judge.sources(random.Random(0)).critics["relevance"]
    assert (use.labelled, use.checked, use.agreement, use.majority) == (2, 4, 25, 75)


def test_an_unanswerable_question_teaches_a_search_and_irrelevance(nlp):
    rows = annotate(
        examples_of(nlp, Question("q", "Is it gold?")), Judge(lambda case: case.gold), 0.0, False, random.Random(0)
    )
    assert (rows[0].is_gate, rows[0].wire()) == (True, tokens.RETRIEVAL)
    assert [(row.steps[0].relevance, row.steps[0].text, row.utility) for row in rows[1:]] == [
        (tokens.IRRELEVANT, "", None)
    ] * 2


def test_a_request_that_needs_no_search_teaches_the_gate_and_no_reply(nlp):
    examples = ExampleBuilder(Everything(), {}, AnswerSettings(), nlp, random.Random(0)).build([], 6)
    rows = annotate(examples, Judge(lambda case: case.gold), 1.0, False, random.Random(0))
    assert sorted(row.wire() for row in rows) == [tokens.NO_RETRIEVAL] * 6 + [tokens.RETRIEVAL] * 2
    assert all(row.is_gate and row.utility is None for row in rows)


def many_examples():
    questions = [
        Question(f"q{n}", f"Question {n}?", ("three seconds",), f"doc{n // 2}", gold=("pair",)) for n in range(30)
    ]
    return [AnswerExample(question, (AnswerSegment("for three seconds", (PAIR,)),), (OTHER,)) for question in questions]


def test_dropped_replies_are_counted_and_whole_documents_are_held_out():
    teacher = Judge(lambda case: None if case.instruction == "Question 3?" else case.gold)
    rows, report = teach(many_examples(), teacher, Settings(), None)
    assert (report["relevance"].dropped, report["relevance"].labels) == (
        2,
        {tokens.IRRELEVANT: 29, tokens.RELEVANT: 29},
    )
    held = sorted({int(row.case.instruction[9:-1]) for row in rows if row.held_out})
    assert len(held) == 6
    assert [n + 1 for n in held[::2]] == held[1::2]


def test_a_broken_plugin_rule_denies_full_support():
    _, report = teach(many_examples(), Judge(lambda case: case.gold), Settings(), lambda sentence, passage: ["dose"])
    assert report["support"].labels == {tokens.FULLY: 0, tokens.PARTIALLY: 30, tokens.NO_SUPPORT: 0}


def test_a_teacher_that_only_writes_prose_is_an_error():
    with pytest.raises(DataError, match=r"30 replies named no label: fix prompts/retrieve\.jinja"):
        teach(many_examples(), Judge(lambda _: None), Settings(), None)
