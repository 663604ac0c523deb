import random
from dataclasses import replace

import pytest

from selfrag import tokens
from selfrag.labeling.annotate import falsified_copies
from selfrag.models.backbone import Backbone
from selfrag.records import Passage
from selfrag.segments import Annotated, Step
from selfrag.training.generator import group_examples

TRUE = "The owls of the north can hunt 12 mice in the night when the snow is deep"
PASSAGE = Passage("p", "doc", "Owls", f"{TRUE}. They sleep by day.")
ROW = Annotated(
    "q",
    "What do owls hunt?",
    (Step(tokens.RETRIEVAL, TRUE, PASSAGE, tokens.RELEVANT, tokens.FULLY),),
    tokens.UTILITY[4],
)


def wrong(text):
    return replace(ROW, steps=(replace(ROW.steps[0], text=text, support=tokens.NO_SUPPORT),), decoy=True)


def inner_labels(example):
    return {label.position: label.token for label in example.restricted if label.position in example.text[1:]}


def test_a_supported_answer_gets_two_useless_falsified_copies_and_no_other_row_any():
    others = [wrong("Whales"), replace(ROW, steps=(replace(ROW.steps[0], support=tokens.PARTIALLY),))]
    copies = falsified_copies([ROW, *others], random.Random(0))
    assert len({copy.steps[0].text for copy in copies} - {TRUE}) == len(copies) == 2
    assert {(c.decoy, c.utility, c.steps[0].support) for c in copies} == {(True, "[Utility:1]", tokens.NO_SUPPORT)}


@pytest.mark.parametrize("kind", ["t5", "llama"])
def test_both_texts_are_graded_just_after_the_changed_word_and_never_before_it(kind, tiny):
    backbone = Backbone.load(tiny[kind], "cpu", 256, 96)
    backbone.add_reflection_tokens()
    rows = [ROW, wrong(TRUE.replace("12", "72")), wrong("Whales sing in the sea all through the night")]
    true, falsified, foreign = group_examples(rows, backbone.layout, 3.0)[-1]
    change = next(at for at, (a, b) in enumerate(zip(true.target, falsified.target, strict=False)) if a != b)
    assert min(inner_labels(falsified)) == change + 1 and set(inner_labels(falsified).values()) == {tokens.NO_SUPPORT}
    assert inner_labels(true) == dict.fromkeys(inner_labels(falsified), tokens.FULLY)
    assert inner_labels(foreign) == {}
