import pytest

from selfrag import tokens
from selfrag.labeling.grading import Sample, grade
from selfrag.text.sentences import claims_in

FACT = "Owls hunt mice at night."
LONG = "Rain fell on the hills all day. " * 3000 + FACT + " Snow came after that." * 3000


def literal_critic(cases):
    """Reads 130 words, as a small model does, and believes only what stands there."""
    predictions = []
    for case in cases:
        read = " ".join(case.passage.split()[:130])
        present = float((case.sentence or "Owls") in read)
        predictions.append(
            {"relevance": (1 - present, present), "support": (present, 0, 1 - present)}.get(case.group, (0, 0, 0, 1, 0))
        )
    return predictions


@pytest.mark.parametrize(
    ("question", "passage", "answer", "scores", "label"),
    [
        ("What do owls hunt?", FACT, FACT, (1, 1, 0.5), tokens.FULLY),
        ("What do owls hunt?", LONG, FACT, (1, 1, 0.5), tokens.FULLY),
        ("", LONG, "Owls hunt mice at night [1].", (1, 1, 0.5), tokens.FULLY),
        ("", FACT, f"{FACT} They nest in chimneys.", (1, 0.5, 0.5), tokens.PARTIALLY),
        ("", "Eels swim far.", FACT, (0, 0, 0.5), tokens.NO_SUPPORT),
        ("", "", FACT, (0, 0, 0.5), tokens.NO_SUPPORT),
        ("What do owls hunt?", FACT, " ", (1, 0, -1), tokens.NO_SUPPORT),
    ],
    ids=["short", "long", "marks", "half", "other", "no passage", "no answer"],
)
def test_every_sentence_is_judged_wherever_its_evidence_lies(question, passage, answer, scores, label):
    (result,) = grade([Sample(question, passage, answer)], literal_critic, None)
    assert (result.relevance, result.support, result.utility, result.labels["support"]) == (*scores, label)


def test_a_broken_rule_denies_full_support_and_is_named():
    (result,) = grade([Sample("", FACT, FACT)], literal_critic, lambda *_: ["dose"])
    assert (result.support, result.labels["support"], result.sentences[0].broken_rules) == (
        0.5,
        tokens.PARTIALLY,
        ("dose",),
    )


@pytest.mark.parametrize(
    ("answer", "claims"),
    [
        ("Sure! Here is how:\n1. Open it [1-3].\n2) Close it [doc1].\n- Wait", ["Open it.", "Close it.", "Wait"]),
        ("Do this. 1. Open it. 2. Close it.", ["Do this.", "Open it.", "Close it."]),
        (
            "Dr. Smith joined the U.S. Army. He was 19. It ended.",
            ["Dr. Smith joined the U.S. Army.", "He was 19.", "It ended."],
        ),
        ("12.", ["12."]),
        ("Yes!", ["Yes!"]),
    ],
)
def test_an_answers_formatting_is_no_claim(answer, claims):
    assert claims_in(answer) == claims


def test_a_number_that_the_passage_lacks_is_unsupported_whatever_the_critic_says():
    def credulous(cases):
        return [{"relevance": (0, 1), "support": (1, 0, 0)}.get(case.group, (0, 0, 0, 0, 1)) for case in cases]

    sample = Sample("Since a locker is 9 euros, what is it?", "A locker is 5 euros.", "It is 9 euros.")
    (sentence,) = grade([sample], credulous, None, grounded=True)[0].sentences
    assert (sentence.support, sentence.label) == (0, tokens.NO_SUPPORT)
    assert sentence.broken_rules == ('the passage lacks the number "9"',)
    assert grade([sample], credulous, None)[0].support == 1


def marked(answer, passage):
    sentences = grade([Sample("", passage, answer)], literal_critic, None, grounded=True)[0].sentences
    return [(mark.kind, each.text[mark.start : mark.end]) for each in sentences for mark in each.marks]


@pytest.mark.parametrize(
    ("answer", "marks"),
    [
        ("According to passage 2, Owls hunt mice at night.", []),
        ("Owls hunt mice at night. The passages do not say why. I hope this helps!", []),
        ("Owls do not hunt mice.", [("negation", "not")]),
        ("An owl weighs 2 lb.", [("unit", "2 lb")]),
        ("Owls hunt mice in ruined barns.", [("words", "ruined barns")]),
        ("Mice hunt owls.", [("sentence", "Mice hunt owls.")]),
    ],
)
def test_the_unsupported_words_are_marked(answer, marks):
    assert marked(answer, f"{FACT} An owl weighs 2 kg.") == marks


@pytest.mark.parametrize(
    ("answer", "support", "label"),
    [
        ("Owls swallow beetles, lizards and frogs whole.", (0.1, 0.8, 0.1), tokens.NO_SUPPORT),
        ("Owls hunt mice at night in barns.", (0.1, 0.8, 0.1), tokens.PARTIALLY),
        ("Nocturnal raptors catch small rodents.", (0.8, 0.1, 0.1), tokens.FULLY),
        ("Owls hunt mice at night in barns.", (0.1, 0.2, 0.7), tokens.PARTIALLY),
        ("Mice hunt owls at night.", (0.0, 0.05, 0.95), tokens.NO_SUPPORT),
    ],
)
def test_a_doubted_sentence_has_no_support_if_it_is_mostly_new_or_the_critic_is_sure(answer, support, label):
    def critic(cases):
        return [{"relevance": (0, 1), "support": support}.get(case.group, (0, 0, 0, 1, 0)) for case in cases]

    (result,) = grade([Sample("", FACT, answer)], critic, None, grounded=True)
    assert result.labels["support"] == label
