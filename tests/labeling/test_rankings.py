import random

from selfrag.labeling.rankings import for_training, ranking_of, reciprocal_rank
from selfrag.records import Hit, Passage, Question

TEXTS = ["Shelves are rented by the year.", "A locker costs five euros a month.", *(f"Room {n}." for n in range(7))]
HITS = [Hit(Passage(str(n), "d", "", text), 1.0) for n, text in enumerate([*TEXTS, "Still five euros a month."])]
ASKED = Question("q", "What does a locker cost?", ("five euros a month",), gold=("1",))


def test_a_hit_that_repeats_the_answer_is_no_negative():
    ranking = ranking_of(ASKED, HITS, False)
    assert [hit.passage.text for hit in ranking.hits] == TEXTS
    assert ranking.relevant == (False, True, *[False] * 7)
    assert reciprocal_rank(ranking, [-place for place in range(9)]) == 0.5


def test_without_marked_evidence_the_answer_shows_it_and_a_miss_gives_no_list():
    assert sum(ranking_of(Question("q", "Cost?", ASKED.answers), HITS, False).relevant) == 2
    assert ranking_of(ASKED, HITS[2:-1], False) is None


def test_a_training_list_has_the_evidence_and_the_hardest_negatives_and_an_unanswerable_one_only_those():
    ids = [hit.passage.id for hit in for_training(ranking_of(ASKED, HITS, False), random.Random(0)).hits]
    assert (ids[:4], len(ids)) == (["0", "1", "2", "3"], 5)
    assert for_training(ranking_of(Question("u", "Kiln?"), HITS, False), random.Random(0)).relevant == (False,) * 3
