from dataclasses import dataclass, field, replace

import pytest

from selfrag.decoding.beam import Decoded
from selfrag.decoding.follow_ups import Standalone
from selfrag.records import Answer, Hit, Passage, Query
from selfrag.segments import Generation, SelfSearchOutput
from selfrag.self_search.steps import render
from selfrag.settings.schema import DecodingSettings, SelfSearchSettings
from selfrag.strategies.plans import Tools
from selfrag.strategies.registry import STRATEGIES
from selfrag.strategies.router import Router

A = Passage("a", "a.md", "", "Intro one. Intro two. Intro three. Refunds take 14 days. Ask us. We help.")
B = Passage("b", "b.md", "", "Shoes are sold here.")
QUESTION = "How long do refunds take?"
GOOD = ["refunds", "See Terms", "Refunds take 14 days.", "That covers refunds.", "It fits. Answer: 14 days [3]"]


@dataclass
class World:
    """A model that, word for word, says ``memory`` with no passage and ``reading`` with one. "word:p" is its chance."""

    memory: str = "It:0.9 takes:0.9 30:0.3 days.:0.9"
    reading: str = "It:0.9 takes:0.9 14:0.9 days.:0.9"
    hits: tuple = (A, B)
    grades: dict = field(default_factory=dict)
    chances: tuple = (0.0, 1.0, 0.0)
    recalls: list = field(default_factory=list)
    batches: list = field(default_factory=list)
    queries: list = field(default_factory=list)
    closed: bool = False

    def write(self, cues):
        self.batches.append(cues)
        return [self.generation(cue) for cue in cues]

    def generation(self, cue):
        rest = [word.split(":") for word in (self.reading if cue.passages else self.memory).split()][
            len(cue.lead.split()) :
        ]
        if cue.forced is not None:
            return Generation((cue.forced,), (0.9 - float(rest[0][1]),), None, 1)
        said = rest[: cue.most or None]
        return Generation(
            tuple(f" {w}" for w, _ in said), tuple(float(p) for _, p in said), 1.0 if said == rest else None, 1
        )

    def first_stage_search(self, queries):
        return [[Hit(passage, 1.0) for passage in self.hits] for _ in queries]

    def search(self, queries):
        self.queries += [query.text for query in queries]
        return [(hits, []) for hits in self.first_stage_search(queries)]

    def fallback(self, queries):
        self.queries += [f"fallback: {query.text}" for query in queries]
        return [[Hit(replace(B, id="c", doc="c.md", text="Elsewhere."), 1.0)] for _ in queries]

    def grade(self, pairs):
        return [max([g for word, g in self.grades.items() if word in text], default=0.0) for _, text in pairs]

    def recall(self, reminders):
        self.batches.append(reminders)
        return [SelfSearchOutput(self.recalls.pop(0), 0.9, 1) for _ in reminders]

    def standalone(self, queries, _):
        return list(map(Standalone, queries))

    def decode(self, queries, *_, **__):
        return [Decoded(Answer("searched", False, 0.5, 0.0), 1, 1, query.text) for query in queries]

    def run(self, name, count=1, tools=None, filter=None, **thresholds):
        def route(questions):
            return [self.chances] * len(questions)

        parts = self.write, self.search, self.first_stage_search, self.fallback, self.grade, route, self.recall, self
        strategy, queries = STRATEGIES[name], [Query(QUESTION, filter or {})] * count
        return strategy.decode(
            queries, Tools(*parts, DecodingSettings(), **tools or {}), {**strategy.grid[0], **thresholds}
        )[0]


def corrections(decoded):
    return [(event.drafted, event.corrected) for event in decoded.answer.trace if event.action == "correction"]


@pytest.mark.parametrize("name", ["refrag", "crag", "adaptive-rag"])
def test_a_refusal_abstains_and_cites_nothing(name):
    answer = World(reading="I:0.9 don't:0.9 know.:0.9", memory="I:0.9 don't:0.9 know.:0.9").run(name).answer
    assert (answer.abstained, answer.answer, answer.segments, answer.nearest) == (True, "", (), (A, B))


@pytest.mark.parametrize(("days", "support"), [(14, None), (30, 0)])
def test_a_number_that_the_cited_passage_lacks_is_unsupported(days, support):
    answer = World(reading=f"It:0.9 takes:0.9 {days}:0.9 days.:0.9").run("adaptive-rag").answer
    assert [(segment.passage, segment.support) for segment in answer.segments] == [(A, support)]


def test_refrag_accepts_backed_words_overrules_others_and_searches_for_each():
    decoded = World().run("refrag")
    assert (decoded.answer.answer, decoded.answer.segments[0].passage) == ("It takes 14 days.", A)
    assert corrections(decoded) == [("30", "14 days.")]
    assert (decoded.answer.trace[0].drafted, decoded.searches) == ("It takes 30 days.", 5)


@pytest.mark.parametrize(("margin", "said"), [(0.05, "It takes 14 days."), (0.2, "It takes 30 days.")])
def test_refrag_keeps_a_drafted_word_that_the_evidence_leads_by_less_than_the_margin(margin, said):
    assert World(reading="It:0.9 takes:0.9 14:0.5 days.:0.9").run("refrag", refrag_margin=margin).answer.answer == said


def test_refrag_redrafts_after_a_correction_and_ends_where_the_evidence_does():
    world = World(memory="Never:0.9 quite:0.9 so:0.9", reading="Soon:0.9 quite:0.4")
    decoded = world.run("refrag")
    assert corrections(decoded) == [("Never", "Soon"), ("so", "")]
    assert "Soon" in [cue.lead for batch in world.batches for cue in batch if not cue.passages]


@pytest.mark.parametrize("name", ["refrag", "flare", "crag", "adaptive-rag"])
def test_questions_share_batches_and_no_hit_means_abstaining(name):
    world = World(grades={"Refunds": 0.9})
    world.run(name, count=5)
    assert {len(batch) for batch in world.batches} == {5}
    empty = World(hits=())
    empty.fallback = empty.first_stage_search
    assert empty.run(name).answer.abstained


def test_flare_searches_only_when_unsure_and_without_the_unsure_words():
    world = World(memory="Sure:0.9 thing.:0.9 Takes:0.5 30:0.3 days.:0.9", reading="x:1 x.:1 Takes:1 14:1 days.:1")
    decoded = world.run("flare")
    assert [(s.text, s.passage) for s in decoded.answer.segments] == [("Sure thing.", None), ("Takes 14 days.", A)]
    assert world.queries == [f"{QUESTION} Takes days."]
    assert World().run("flare", flare_below=0.2).searches == 0


@pytest.mark.parametrize(
    ("grade", "read"),
    [
        (0.9, ["Refunds take 14 days. Ask us. We help.", "Intro one. Intro two. Intro three."]),
        (0.4, ["Refunds take 14 days. Ask us. We help.", "Elsewhere."]),
        (0.05, ["Elsewhere."]),
    ],
)
def test_crag_refines_falls_back_or_does_both(grade, read):
    world = World(grades={"Refunds": grade, "Elsewhere": 0.2})
    decoded = world.run("crag")
    assert [passage.text for passage in world.batches[0][0].passages] == read
    assert world.queries[1:] == ["fallback: long refunds take"] * (grade < 0.6)
    assert (decoded.answer.segments[0].passage == A) == (grade > 0.1)


def test_crag_is_less_sure_of_an_answer_from_a_passage_that_it_rejects():
    kept, rejected = (World(grades={"Refunds": 0.0, "Elsewhere": grade}).run("crag").answer for grade in (0.1, 0.01))
    assert rejected.answer == kept.answer
    assert rejected.confidence == pytest.approx(kept.confidence / 10) and kept.confidence > 0.5


@pytest.mark.parametrize(("chances", "searches"), [((0.6, 0.4, 0), 0), ((0.45, 0.3, 0.25), 1), ((0, 0.2, 0.8), 2)])
def test_adaptive_rag_takes_the_routers_route_if_that_is_sure_enough(chances, searches):
    assert World(chances=chances).run("adaptive-rag").searches == searches


def test_the_router_learns_the_cheapest_route_that_was_right():
    kinds = {"hello": [True, True, True], "define": [False, True, True], "compare": [False, False, True]}
    router = Router.fit(
        [f"{kind} thing {n}" for kind in kinds for n in range(9)], [row for row in kinds.values() for _ in range(9)]
    )
    assert [chances.index(max(chances)) for chances in router([f"{kind} it" for kind in kinds])] == [0, 1, 2]
    assert Router.fit([], [])(["anything"])[0][1] > 0.5


def test_a_recalled_answer_is_marked_and_shows_no_citation():
    decoded = World(recalls=[render([*GOOD[:2], "Refunds take 14 days [3].", *GOOD[3:]])]).run("self-search")
    answer = decoded.answer
    assert (answer.answer, answer.from_memory, answer.segments[0].passage, decoded.searches) == (
        "14 days",
        True,
        None,
        0,
    )


def test_a_second_pass_is_told_the_failed_rules_and_doubt_falls_back_to_search():
    world = World(recalls=[render([*GOOD[:4], "Answer: 99 weeks"]), render(GOOD)])
    assert world.run("self-search").answer.from_memory
    assert "give evidence that holds the answer" in world.batches[1][0].instruction
    assert World(recalls=["", ""]).run("self-search").answer.answer == "searched"
    disagreeing = World(recalls=[render(GOOD), render([*GOOD[:4], "Answer: never"])])
    assert disagreeing.run("self-search", tools={"signal": "rules, agreement"}).answer.answer == "searched"
    assert World().run("self-search", filter={"doc": "a.md"}).answer.answer == "searched"


def test_sim_to_real_puts_a_search_result_in_place_of_the_evidence_and_cites_it():
    world = World(recalls=[render([*GOOD[:2], "Refunds never come."]), render(GOOD)])
    answer = world.run(
        "self-search", tools={"self_search": SelfSearchSettings(real_search=True, answer_words=4)}
    ).answer
    assert world.batches[1][0].lead.endswith("[GATHER_EVIDENCE] Refunds take 14 days.\n[SYNTHESIZE]")
    assert (answer.from_memory, answer.segments[0].passage) == (False, A)
