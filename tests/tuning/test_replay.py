import random
from dataclasses import replace

import pytest

from selfrag import tokens
from selfrag.decoding.beam import Decoder
from selfrag.records import Evidence, Query
from selfrag.settings.schema import DecodingSettings
from selfrag.tuning.replay import Replay

QUERIES = [Query(f"Where do {name} live?") for name in ("foxes", "whales", "frogs", "herons and otters", "moles")]


def random_settings(rng):
    return DecodingSettings(
        **{name: max(rng.uniform(-0.5, 3), 0) for name in ("w_rel", "w_sup", "w_use", "w_rank", "w_evidence")},
        k=rng.choice([1, 3]),
        beam=rng.randint(1, 2),
        depth=2,
        threshold=rng.choice([rng.random(), 0.2, 1.0]),
        abstain_below=rng.uniform(0, 0.5),
        selector=rng.choice(["weights", "weights", "pareto", "geometric"]),
        forbid=rng.choice([(), (tokens.IRRELEVANT,)]),
        quote_below=0.01,
        grounded=False,
        verbatim=rng.random() < 0.2,
    )


def find_evidence(pairs):
    return [Evidence(p.text, p.text, score := random.Random(p.id).uniform(0, 2), (score,)) for _, p in pairs]


def replayed(decoder, trials):
    """How many questions the decoder was asked, in trials whose answers all equal its own."""
    asked, rng = [], random.Random(0)

    def measure(places, w):
        asked.extend(places)
        return [(each, each.answer) for each in decoder.decode([QUERIES[place] for place in places], w)]

    replay = Replay(len(QUERIES), measure, closed=decoder.closed)
    for w in (random_settings(rng) for _ in range(trials)):
        assert replay.results(w) == [each.answer for each in decoder.decode(QUERIES, w)]
    return len(asked)


@pytest.mark.parametrize("kind", [{}, {"closed": True}, {"find_evidence": find_evidence}])
def test_one_segment_answers_are_decoded_once_for_each_decision(kind, make_world, one_segment, monkeypatch):
    write = make_world._candidate

    def copying(self, request):
        candidate = write(self, request)
        text = f"{request.passage.text}." if request.passage and not kind.get("closed") else candidate.step.text[-5:]
        return replace(candidate, step=replace(candidate.step, text=text))

    monkeypatch.setattr(make_world, "_candidate", copying)
    asked = replayed(Decoder(make_world(), make_world(), **kind), 300)
    assert asked < 0.75 * 300 * len(QUERIES)


def test_longer_answers_and_unsure_gates_are_replayed_exactly_too(make_world):
    assert 0 < replayed(Decoder(make_world(), make_world()), 200) < 200 * len(QUERIES)
