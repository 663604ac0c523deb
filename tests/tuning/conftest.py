import math
import random
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest

from selfrag import tokens
from selfrag.cache import Cache
from selfrag.decoding.beam import Decoder
from selfrag.domain.scorer import Scorer
from selfrag.metrics import token_f1
from selfrag.records import Hit, Passage, Question
from selfrag.run.cached import CachedGenerator, CachedRetriever, DiskCache
from selfrag.segments import Candidate, Step
from selfrag.settings.schema import Settings
from selfrag.tuning.criteria import Criteria
from selfrag.tuning.objective import Objective
from selfrag.tuning.storage import TrialStorage, opened
from selfrag.tuning.study import Study

ANIMALS = ["foxes", "whales", "frogs", "herons", "otters", "moles", "wasps", "newts", "lynxes", "crabs"]


class World:
    """A generator, retriever and judge whose every reply is a seeded function of all that it was asked."""

    def __init__(self):
        self.asked = 0

    def gates(self, instructions):
        return [self._probs(random.Random(text), 3, second=6) for text in instructions]

    def segments(self, requests):
        self.asked += len(requests)
        return [self._candidate(request) for request in requests]

    def retrieve(self, queries, k):
        found = []
        for query in queries:
            rng = random.Random(repr(query))
            passages = [
                Passage(a, "d", "T", f"{a} and {a[::-1]} near {ANIMALS[len(a)]}") for a in rng.sample(ANIMALS, 9)
            ]
            found.append([Hit(passage, -n / 2, 1 - n / 8) for n, passage in enumerate(passages)][:k])
        return found

    def judge(self, pairs):
        return [random.Random(repr(pair)).uniform(0.3, 1) for pair in pairs]

    def _candidate(self, request):
        rng = random.Random(repr(request))
        relevance = self._probs(rng, 2, second=3) if request.mode == tokens.RETRIEVAL else None
        support = self._probs(rng, 3) if request.passage else None
        text = f"{request.passage.id if request.passage else 'nothing'} live {rng.choice(['here', 'there'])}"
        verdicts = relevance and tokens.RELEVANT, support and tokens.likeliest("support", support)
        following = self._probs(rng, 3) if rng.random() < 0.5 else None
        step = Step(request.mode, text, request.passage, *verdicts)
        size = 100 if request.passage else 10
        return Candidate(step, math.log(rng.uniform(0.1, 1)), relevance, support, self._probs(rng, 5), following, size)

    @staticmethod
    def _probs(rng, count, second=1):
        weights = [rng.uniform(0.01, 1) * (second if place == 1 else 1) for place in range(count)]
        return tuple(weight / sum(weights) for weight in weights)


@pytest.fixture(scope="session")
def make_world():
    return World


@pytest.fixture
def one_segment(monkeypatch):
    """The world's generator is sure to search, and writes each answer whole, as one in the chat format does."""
    write = World._candidate
    monkeypatch.setattr(World, "_candidate", lambda self, request: replace(write(self, request), following=None))
    monkeypatch.setattr(World, "gates", lambda _, texts: [(0.001, 0.999, 0.0)] * len(texts))


def stored_decoder(path, load, retriever, version="1"):
    calls = DiskCache(Cache(path))
    return Decoder(CachedGenerator(calls, lambda: version, load), CachedRetriever(calls, lambda: version, retriever, 9))


@pytest.fixture(scope="session")
def stored():
    return stored_decoder


def twelve_questions():
    return [Question(str(n), f"Where is {n}?", (f"{ANIMALS[n % 10]} live here",), doc=str(n // 2)) for n in range(12)]


@pytest.fixture
def dev():
    return twelve_questions()


def make_study(folder, storage, name="s", objectives=(), constraints=(), dev=None, costs=None, decoding=(), **tune):
    """A study of twelve questions, unless others are given."""
    world = World()
    dev = dev or twelve_questions()
    decoder = stored_decoder(folder / "store", lambda: world, world)
    objective = Objective(decoder, dev, Scorer("f1", token_f1), world.judge, {question.id for question in dev[:8]})
    objective.costs = costs
    settings = Settings(
        answer={"style": "long"}, decoding={"depth": 2, **dict(decoding)}, tune={"wrong_cost": 0} | tune
    )
    criteria = Criteria.of(objectives, constraints, objective.metric_names)
    return Study(objective, TrialStorage(storage, name, criteria, objective.metric_names), criteria, settings)


@pytest.fixture(scope="session")
def new_study():
    @contextmanager
    def in_folder(folder):
        with opened(folder / "studies.db", None) as storage:
            study = make_study(folder, storage)
            study.add_anchors()
            yield study

    return in_folder


@pytest.fixture
def open_study(tmp_path):
    """Opens the study anew each time, as another process would."""

    def open_(name="s", file="studies.db", **options):
        study = make_study(tmp_path, stack.enter_context(opened(tmp_path / file, None)), name, **options)
        study.add_anchors()
        return study

    with ExitStack() as stack:
        yield open_
