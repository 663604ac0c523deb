import random

from selfrag.labeling.synthetic.follow_ups import with_follow_ups
from selfrag.records import Question, Turn

HEADINGS = {"p": "Laser cutter > Rules"}


def written(text, split="dev"):
    return Question(text, text, ("An answer.",), "laser.md", gold=("p",), split=split)


def test_a_pronoun_takes_the_place_of_the_subject_that_an_earlier_turn_names():
    first, second = written("Who cleans the laser cutter bed?"), written("Can I cut PVC on the laser cutter?")
    unchanged, follow_up = with_follow_ups([first, second], HEADINGS, 1.0, random.Random(0))
    assert unchanged == first
    assert (follow_up.text, follow_up.gold) == ("Can I cut PVC on it?", ("p",))
    assert follow_up.history == (Turn("user", first.text), Turn("assistant", "An answer."))


def test_no_conversation_crosses_splits_and_a_share_of_zero_draws_nothing():
    questions = [written("Who owns the laser cutter?", "test"), written("Can I cut PVC on the laser cutter?")]
    rng = random.Random(0)
    assert with_follow_ups(questions, HEADINGS, 1.0, rng) == questions
    state = rng.getstate()
    assert with_follow_ups(questions, HEADINGS, 0.0, rng) == questions and rng.getstate() == state
