import math
from dataclasses import asdict, dataclass, field

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag import tokens
from selfrag.decoding.beam import Decoder
from selfrag.decoding.confidence import Calibration, Logistic
from selfrag.decoding.paths import Path
from selfrag.decoding.scores import retrieve_token
from selfrag.decoding.selectors import passages_to_read
from selfrag.records import Hit, Passage, Query
from selfrag.segments import Candidate, Request, Step
from selfrag.settings.schema import DecodingSettings as Weights

SEARCH, KEEP, SKIP = (0.1, 0.9, 0.0), (0.1, 0.1, 0.8), (0.99, 0.01, 0.0)


def passage(name):
    return Passage(name, "doc", "Title", f"text of {name}")


def candidate(request, text, p=0.5, rel=0.9, sup=(1.0, 0.0, 0.0), use=(0, 0, 1, 0, 0), then=None):
    relevance = (1 - rel, rel) if request.mode == tokens.RETRIEVAL else None
    support = sup if request.passage else None
    verdicts = relevance and tokens.likeliest("relevance", relevance), support and tokens.likeliest("support", support)
    return Candidate(Step(request.mode, text, request.passage, *verdicts), math.log(p), relevance, support, use, then)


@dataclass
class Scripted:
    """A generator and retriever whose every score the test states. Keys are (text so far, passage id)."""

    script: dict
    hits: str = "ab"
    gate: tuple = SEARCH
    queries: list = field(default_factory=list)
    batches: list = field(default_factory=list)

    def gates(self, instructions):
        return [self.gate for _ in instructions]

    def segments(self, requests):
        self.batches.append(requests)
        keys = [(" ".join(s.text for s in r.prefix), r.passage and r.passage.id) for r in requests]
        return [candidate(r, **self.script[key]) for r, key in zip(requests, keys, strict=True)]

    def retrieve(self, queries, k):
        self.queries += queries
        return [[Hit(passage(name), -i, 1 / (1 + i)) for i, name in enumerate(self.hits[:k])] for _ in queries]

    def answer(self, closed=False, verify=None, **weights):
        return Decoder(self, self, closed, verify).decode([Query("q", {"doc": "doc"})], Weights(**weights))[0].answer


def test_one_segment_scores_as_in_the_paper():
    request = Request("q", (), tokens.RETRIEVAL, passage("a"))
    path = Path().extended(candidate(request, "x", p=0.4, rel=0.8, sup=(0.5, 0.4, 0.1), use=(0.1, 0, 0, 0.4, 0.5)), 0.5)
    assert path.score(Weights()) == pytest.approx(0.4 + 0.8 + 0.7 + 0.5 * 0.6)
    assert path.score(Weights(w_rank=2)) - path.score(Weights()) == pytest.approx(1.0)


def test_the_retrieval_rate_falls_from_all_to_none_as_the_threshold_rises():
    gates = [(1 - p, p, 0.0) for p in (0.001, 0.15, 0.35, 0.55, 0.75, 1.0)]
    rates = [
        sum(retrieve_token(gate, threshold, has_passage=False) == tokens.RETRIEVAL for gate in gates)
        for threshold in (0, 0.1, 0.2, 0.4, 0.6, 0.8, 1)
    ]
    assert rates == [6, 5, 4, 3, 2, 1, 0]


@pytest.mark.parametrize(
    ("weight", "strength"),
    [("w_rel", {"rel": 1.0}), ("w_sup", {"sup": (1.0, 0, 0)}), ("w_use", {"use": (0, 0, 0, 0, 1)})],
)
def test_each_weight_can_change_a_long_answer(weight, strength):
    plain = {"rel": 0.6, "sup": (0.6, 0, 0.4), "then": None}
    script = {
        ("", "a"): {**plain, "text": "start", "then": SEARCH},
        ("", "b"): {**plain, "text": "weak", "p": 0.01},
        ("start", "a"): {**plain, "text": "likely", "p": 0.9},
        ("start", "b"): {**plain, "text": "graded", "p": 0.7, **strength},
    }
    none = {"w_rel": 0, "w_sup": 0, "w_use": 0}
    assert Scripted(script).answer(**none).answer == "start likely"
    assert Scripted(script).answer(**{**none, weight: 1}).answer == "start graded"


def test_each_segment_may_search_anew_and_siblings_do_not_mix():
    script = {("", p): {"text": f"first-{p}", "then": SEARCH} for p in "ab"}
    script |= {(f"first-{p}", q): {"text": f"then-{q}", "p": 0.9 if p + q == "ba" else 0.5} for p in "ab" for q in "ab"}
    model = Scripted(script)
    answer = model.answer()
    assert [(s.text, s.passage.id) for s in answer.segments] == [("first-b", "b"), ("then-a", "a")]
    assert model.queries == [Query(text, {"doc": "doc"}) for text in ("q", "q first-a", "q first-b")]
    assert [len(batch) for batch in model.batches] == [2, 4]


def test_a_shallow_path_can_beat_a_deep_one():
    script = {
        ("", "a"): {"text": "short", "p": 0.9},
        ("", "b"): {"text": "long", "then": KEEP},
        ("long", "b"): {"text": "tail"},
    }
    assert Scripted(script).answer().answer == "short"


def test_the_beam_keeps_only_its_width_and_stops_at_its_depth():
    script = {
        ("", p): {"text": p * 2, "p": chance, "then": KEEP} for p, chance in zip("abc", (0.2, 0.9, 0.5), strict=True)
    }
    model = Scripted({**script, ("bb", "b"): {"text": "more", "then": KEEP}}, hits="abc")
    answer = model.answer(beam=1, depth=2)
    assert [(s.text, s.passage.id, s.relevance) for s in answer.segments] == [("bb", "b", 0.9), ("more", "b", 0.9)]
    assert len(model.queries) == 1


def test_a_path_that_only_repeats_itself_ends():
    script = {("", "a"): {"text": "Press OK.", "then": KEEP}, ("Press OK.", "a"): {"text": "press OK", "then": KEEP}}
    assert Scripted(script, hits="a").answer().answer == "Press OK."


def test_hard_constraints_and_plugin_rules_drop_candidates():
    script = {("", "a"): {"text": "best", "p": 1.0, "sup": (0.4, 0.6, 0)}, ("", "b"): {"text": "safe", "p": 0.1}}
    assert Scripted(script).answer().answer == "best"
    assert Scripted(script).answer(forbid=[tokens.PARTIALLY]).answer == "safe"
    assert Scripted(script).answer(verify=lambda text, _: ["no"] * (text == "best")).answer == "safe"
    assert Scripted(script).answer(forbid=[tokens.RELEVANT]).abstained


def test_a_closed_set_sums_the_scores_of_equal_answers():
    script = {("", "a"): {"text": "no", "p": 0.9}, ("", "b"): {"text": "yes"}, ("", "c"): {"text": "yes", "p": 0.6}}
    answer = Scripted(script, hits="abc").answer(closed=True)
    assert (answer.answer, answer.segments[0].passage.id) == ("yes", "c")


def test_no_hit_or_only_irrelevant_ones_abstain():
    assert Scripted({}, hits="").answer().abstained
    answer = Scripted({("", "a"): {"text": "guess", "rel": 0.05}}, hits="a").answer(k=50, abstain_below=0.1)
    assert (answer.answer, answer.abstained, answer.segments) == ("", True, ())
    assert answer.confidence == pytest.approx(0.05)


def test_a_closed_gate_answers_without_searching():
    model = Scripted({("", None): {"text": "Hello!"}}, gate=SKIP)
    assert model.answer().to_dict()["segments"] == [
        {
            "text": "Hello!",
            "retrieved": False,
            "relevance": None,
            "support": None,
            "passage": None,
            "passages": [],
            "marks": [],
        }
    ]
    assert model.queries == []


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.floats(0.01, 1), min_size=12, max_size=12), st.floats(0, 3))
def test_a_wide_beam_finds_what_exhaustive_search_does(chances, w_rel):
    first = dict(zip("abc", chances[:3], strict=True))
    second = dict(zip([p + q for p in "abc" for q in "abc"], chances[3:], strict=True))
    script = {("", p): {"text": f"1{p}", "p": chance, "then": SEARCH} for p, chance in first.items()}
    script |= {(f"1{p}", q): {"text": f"2{q}", "rel": rel} for (p, q), rel in second.items()}
    totals = {f"1{p} 2{q}": first[p] + w_rel * rel for (p, q), rel in second.items()}
    found = Scripted(script, hits="abc").answer(beam=3, w_rel=w_rel, grounded=False).answer
    assert totals[found] == pytest.approx(max(totals.values()))


def test_a_calibrated_confidence_decides_abstention_and_the_nearest_passages_remain():
    world = Scripted({("", "a"): {"text": "x"}}, hits="abcd")
    calibration = Calibration(Logistic(0.0, {}), Logistic(0.0, {"lead": [0.0, math.log(3)]}))
    said, withheld = (
        Decoder(world, world).decode([Query("q")], Weights(k=1, abstain_below=level), calibration)[0].answer
        for level in (0.37, 0.38)
    )
    assert (said.answer, said.confidence, said.nearest) == ("x", pytest.approx(0.5 * 0.75), ())
    assert (withheld.abstained, withheld.segments, [p.id for p in withheld.nearest]) == (True, (), ["a", "b", "c"])


def test_a_question_with_no_filter_has_its_own_chance_of_being_answerable():
    world, even = Scripted({("", "a"): {"text": "x"}}, hits="a"), Logistic(0.0, {})
    calibration = Calibration.from_row(asdict(Calibration(even, even, unfiltered=Logistic(-math.log(4), {}))))
    found = Decoder(world, world).decode([Query("q", {"doc": "doc"}), Query("q")], Weights(k=1), calibration)
    assert [each.answer.confidence for each in found] == pytest.approx([0.5 * 0.5, 0.2 * 0.5])


@pytest.mark.parametrize("abstain", [True, False])
def test_it_never_says_that_the_documents_lack_an_answer_without_searching_them(abstain):
    world = Scripted({("", None): {"text": "No."}, ("", "a"): {"text": "Yes."}}, "a", SKIP)
    lenient, strict = (
        Decoder(world, world).decode([Query("Can I?")], Weights(abstain_below=level), abstain=abstain)[0]
        for level in (0.0, 1.0)
    )
    assert (lenient.answer.answer, lenient.searches) == ("No.", 0)
    assert (strict.answer.answer, strict.searches) == ("" if abstain else "Yes.", 1)


@pytest.mark.parametrize(("threshold", "expected"), [(0.2, "Call a doctor."), (1.0, "")])
def test_a_mere_echo_of_the_request_leads_to_a_search_unless_searching_is_off(threshold, expected):
    world = Scripted({("", None): {"text": "I have chest pain."}, ("", "a"): {"text": "Call a doctor."}}, "a", SKIP)
    (decoded,) = Decoder(world, world).decode([Query("I have chest pain, help")], Weights(threshold=threshold))
    assert decoded.answer.answer == expected


def three_ways():
    grades = {"a": (0.99, 0.2), "b": (0.7, 0.7), "c": (0.6, 0.6)}
    return {
        ("", p): {"text": p * 2, "rel": rel, "sup": (sup, 0, 1 - sup), "p": 0.99 - sup}
        for p, (rel, sup) in grades.items()
    }


def test_the_weight_free_selectors_take_the_geometric_mean_and_pareto_shows_its_front():
    world = Scripted(three_ways(), hits="abc")
    assert world.answer().answer == "aa"
    geometric, pareto = (world.answer(selector=name, w_rel=9) for name in ("geometric", "pareto"))
    assert (geometric.answer, geometric.alternatives) == ("bb", ())
    assert (pareto.answer, [other["answer"] for other in pareto.to_dict()["alternatives"]]) == ("bb", ["aa"])
    assert world.answer(selector="pareto", abstain_below=0.3).alternatives == ()


def test_the_pareto_beam_holds_no_dominated_path():
    script = {key: {**value, "then": KEEP} for key, value in three_ways().items()}
    script |= {(p * 2, p): {"text": "end"} for p in "abc"}
    for selector, continued in (("pareto", "ba"), ("geometric", "bca")):
        world = Scripted(script, hits="abc")
        world.answer(selector=selector, beam=3)
        assert "".join(request.passage.id for request in world.batches[1]) == continued


def test_marginal_relevance_passes_over_a_near_copy():
    texts = ["masks reduce spread indoors", "masks reduce spread indoors greatly", "vaccines prevent severe illness"]
    hits = [Hit(Passage(str(n), "d", "", text), 0, 1 - n / 10) for n, text in enumerate(texts)]
    for diversity, expected in ((0.3, "02"), (0.0, "01")):
        chosen = passages_to_read(hits, Weights(k=2, selector="pareto", diversity=diversity))
        assert "".join(hit.passage.id for hit in chosen) == expected


def against_a_weak_rival(text, question="q", **weights):
    model = Scripted({("", "a"): {"text": text, "p": 0.9}, ("", "b"): {"text": "rival", "p": 0.1, "sup": (0, 0, 1)}})
    return Decoder(model, model).decode([Query(question)], Weights(**weights), traced=True)[0].answer


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("It costs 9 euros.", 'the passage lacks the number "9"'),
        ("It is due on May 1.", 'the passage lacks the date "May 1"'),
        ("Title.", "it is only a heading"),
        ("See below.", "it only points elsewhere"),
        ("The passage does not mention it.", "it declines to answer"),
    ],
)
def test_grounded_decoding_drops_what_is_no_answer(text, why):
    answer = against_a_weak_rival(text, "Is it 9 euros?", grounded=True)
    assert (answer.answer, answer.trace[0].candidates[1].lost) == ("rival", why)
    assert against_a_weak_rival(text, grounded=False).answer == text


def test_a_name_that_the_passage_lacks_leaves_no_support():
    answer = against_a_weak_rival("It is in Paris.", grounded=True)
    assert (answer.answer, answer.segments[0].support, answer.confidence) == ("It is in Paris.", 0, 0)
    assert answer.trace[0].candidates[0].score == pytest.approx(0.9 + 0.9)
    assert 'the name "Paris"' in answer.trace[1].note
    assert against_a_weak_rival("It is in Paris.", grounded=True, forbid=(tokens.NO_SUPPORT,)).abstained


def test_a_denial_of_the_questions_number_keeps_its_support():
    answer = against_a_weak_rival("No, you cannot book for five hours.", "Can I book for 5 hours?", grounded=True)
    assert (answer.answer[:3], answer.segments[0].support) == ("No,", 1)


def test_a_closed_set_is_not_grounded():
    assert Scripted({("", "a"): {"text": "3"}}, "a").answer(closed=True, grounded=True).answer == "3"


def test_an_unfinished_sum_says_nothing_in_any_mode():
    script = {("", None): {"text": "14 - 14 ="}, ("", "a"): {"text": "14 - 14 ="}, ("", "b"): {"text": "x", "p": 0.1}}
    assert Scripted(script, gate=SKIP).answer(grounded=False).answer == "x"
