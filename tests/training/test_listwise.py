import random
from dataclasses import replace
from statistics import fmean

import pytest
import torch

from selfrag import tokens
from selfrag.decoding.beam import Decoder
from selfrag.inference.generator import ReflectiveGenerator
from selfrag.inference.local import LocalEngine
from selfrag.labeling.cases import Labelled
from selfrag.labeling.gold_override import GoldOverride
from selfrag.labeling.own_answers import OwnAnswer, label_own_answers
from selfrag.labeling.rankings import Ranking
from selfrag.models.adapter import load_adapted
from selfrag.models.backbone import Backbone
from selfrag.models.critic import Critic
from selfrag.records import Case, Hit, Passage, Query, Question
from selfrag.run.reranking import choose_reranker
from selfrag.segments import Annotated, Listing, Step
from selfrag.settings.schema import DecodingSettings, EngineSettings, Settings
from selfrag.training.critic import train_critic
from selfrag.training.generator import by_question, train_generator
from selfrag.training.listwise import listwise_loss
from selfrag.training.loss import batch_loss

_NAMES = "locker shelf drill lathe saw kiln bench oven loom press router sander vice clamp torch plane"
_OTHER_NAMES = "desk chair easel hammer ladder anvil kettle lamp pump winch trolley crate"
THINGS, UNSEEN = _NAMES.split(), _OTHER_NAMES.split()
RANKS = (1.0, 0.9)


def price_list(thing, number):
    """A question, and two passages that differ in what no general search knows. Each is first half the time."""
    rng = random.Random(f"{thing}{number}")
    old, new = rng.sample(range(11, 99), 2)
    right = Passage(f"{thing}{number}r", thing, "Tariff B", f"A {thing} costs {new} euros.")
    wrong = Passage(f"{thing}{number}w", thing, "Archive", f"A {thing} costs {old} euros.")
    question = Question(
        f"{thing}{number}", f"What does a {thing} cost{'?' * number}", (f"{new} euros",), gold=(right.id,)
    )
    hits = [Hit(p, rank, rank) for p, rank in zip((right, wrong)[:: (-1) ** (len(thing) + number)], RANKS, strict=True)]
    return question, hits


TRAIN = [price_list(thing, number) for thing in THINGS for number in (0, 1)]
HELD_OUT = [price_list(thing, number) for thing in UNSEEN for number in (0, 1)]
FIRST_PASSAGE = fmean(hits[0].passage.id in question.gold for question, hits in HELD_OUT)


class Search:
    def retrieve(self, queries, k):
        return [next(hits for question, hits in HELD_OUT if question.text == query.text) for query in queries]


class Unasked:
    def label(self, cases):
        return [tokens.GROUPS[case.group][0] for case in cases]


def test_the_loss_falls_as_the_best_candidate_rises_and_equal_candidates_teach_nothing():
    ahead, behind = (listwise_loss(torch.tensor(scores), [1.0, 0.0]) for scores in ([2.0, 0.0], [0.0, 2.0]))
    assert ahead < 0.2 < 2 < behind
    assert listwise_loss(torch.tensor([0.0, 2.0]), [0.5, 0.55]) == 0


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_both_families_rank_on_top_of_the_retrievers_score_on_either_forward_pass(tiny, family):
    backbone = Backbone.load(tiny[family], "cpu", 128, 8)
    backbone.add_reflection_tokens()
    question, hits = TRAIN[0]

    def listwise_term(ranks, **options):
        rows = [
            Annotated(
                hit.passage.id,
                question.text,
                (Step(tokens.RETRIEVAL, "12 euros", hit.passage, tokens.RELEVANT, tokens.FULLY),),
                tokens.UTILITY[2],
                listing=Listing("list", rank, quality),
            )
            for hit, rank, quality in zip(hits, ranks, (1.0, 0.0), strict=True)
        ]
        (groups,) = by_question([], rows, backbone.layout, 1.0)
        with torch.no_grad():
            return float(batch_loss(backbone, groups, 1.0, listwise=1.0, **options) - batch_loss(backbone, groups, 1.0))

    assert listwise_term((1.0, 0.0)) < 1 < 3 < listwise_term((0.0, 1.0))
    assert listwise_term((0.5, 0.5), padded=True) == pytest.approx(listwise_term((0.5, 0.5)), abs=1e-3)


def test_a_real_small_generator_learns_to_beat_the_first_passage_on_unseen_questions(tmp_path):
    generator = {"model": "google/flan-t5-small", "min_steps": 0, "batch_size": 4, "learning_rate": 0.005}
    settings = Settings(generator=generator, training={"precision": "float32"}, decoding={"max_new_tokens": 4})
    gold = [
        Annotated(q.id, q.text, (Step(tokens.RETRIEVAL, q.answers[0], h.passage, *grades),), tokens.UTILITY[4])
        for q, hits in TRAIN[:4]
        for h, grades in zip(hits, [(tokens.RELEVANT, tokens.FULLY)] * 2, strict=True)
        if h.passage.id in q.gold
    ]
    train_generator(gold, settings, tmp_path / "warm")
    answers = [
        OwnAnswer(q, h.passage, h.passage.text.partition("costs ")[2].rstrip("."), h.rank_score)
        for q, hits in TRAIN
        for h in hits
    ]
    answers = [replace(each, quality=float(each.text in each.question.answers)) for each in answers]
    rows = label_own_answers(answers, GoldOverride(Unasked()), False, random.Random(0))
    train_generator(gold, settings, tmp_path, candidates=[row for row in rows if row.listing], start=tmp_path / "warm")
    engine = LocalEngine(load_adapted(tmp_path, 4), EngineSettings(precision="float32"), "cpu")
    weights = DecodingSettings(k=2, threshold=0, depth=1, w_rank=2, w_sup=0, grounded=False)
    decoded = Decoder(ReflectiveGenerator(engine), Search()).decode([Query(q.text) for q, _ in HELD_OUT], weights)
    chosen = fmean(d.answer.segments[0].passage.id in q.gold for d, (q, _) in zip(decoded, HELD_OUT, strict=True))
    assert FIRST_PASSAGE == 0.5
    assert chosen >= 0.8


def test_the_real_relevance_critic_learns_to_rerank_and_only_then_is_chosen(tmp_path):
    def rankings(lists):
        return [Ranking(q.text, tuple(hits), tuple(h.passage.id in q.gold for h in hits)) for q, hits in lists]

    settings = Settings(critic={"min_steps": 0, "epochs": 3, "learning_rate": 0.005}, training={"precision": "float32"})
    rows = [
        Labelled(Case("relevance", "Who?", text), label, held_out)
        for text, label in (("Ann.", tokens.RELEVANT), ("Rain.", tokens.IRRELEVANT))
        for held_out in (False, True)
    ]
    train_critic("relevance", rows, settings, tmp_path, rankings=rankings(TRAIN))
    critic = Critic(tmp_path, settings.critic, "cpu").probabilities
    choice = choose_reranker(rankings(HELD_OUT), len(TRAIN), critic, None)
    assert (choice.reranks, choice.before, choice.n) == (True, 75, len(HELD_OUT))
    assert choice.critic > 95

    def perfect(pairs):
        return [float("Tariff" in passage) for _, passage in pairs]

    assert not choose_reranker(rankings(HELD_OUT), len(TRAIN), critic, perfect).reranks
