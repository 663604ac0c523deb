import pytest

from selfrag import tokens
from selfrag.labeling.grading import Sample, grade
from selfrag.text.sentences import claims_in

FACT = "Owls hunt mice at night."
LONG = "Rain fell on the hills all day. " * 3000 + FACT + " Snow came after that." * 3000


def literal_critic(cases):
    """Reads 130 words, as a small model does, and believes only what stands there."""
    verdicts = []
    for case in cases:
        read = " ".join(case.passage.split()[:130])
        held = float((case.sentence or "Owls") in read)
        verdicts.append(
            {"relevance": (1 - held, held), "support": (held, 0, 1 - held)}.get(case.group, (0, 0, 0, 1, 0))
        )
    return verdicts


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
    (found,) = grade([Sample(question, passage, answer)], literal_critic, None)
    assert (found.relevance, found.support, found.utility, found.labels["support"]) == (*scores, label)


def test_a_broken_rule_denies_full_support_and_is_named():
    (found,) = grade([Sample("", FACT, FACT)], literal_critic, lambda *_: ["dose"])
    assert (found.support, found.labels["support"], found.sentences[0].broken_rules) == (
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
