import random
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.corpus.chunking.sentences import load_nlp
from selfrag.domain.hooks import Hooks
from selfrag.errors import DataError
from selfrag.labeling.synthetic.evidence import choose_evidence
from selfrag.labeling.synthetic.questions import QuestionWriter
from selfrag.labeling.synthetic.typing_habits import retyped
from selfrag.records import HIDDEN, Hit, Passage
from selfrag.settings.schema import Settings

SPLITS = ["train", "dev", "test"]
WINGS = [
    Passage(f"p{n}", f"doc{n}", "Rules", f"Visitors to wing {n} must wear a badge of colour c{n}.") for n in range(40)
]


@pytest.fixture(scope="module")
def nlp(tmp_path_factory):
    return load_nlp(Hooks(tmp_path_factory.mktemp("plugin") / "plugin.py"))


def test_every_document_is_asked_about_before_a_long_one_is_asked_again(nlp):
    long = [Passage(f"l{n}", "long", "", f"Rule {n} says that dogs stay on a lead.") for n in range(500)]
    asked = Counter(item.passage.doc for item in choose_evidence([*long, *WINGS], 45, nlp, 0))
    assert (len(asked), asked["long"]) == (41, 5)


def test_the_kind_of_question_fits_its_evidence_and_code_is_never_asked_about(nlp):
    lines = [
        "Gloves are banned because a blade can catch them.",
        "To restore a snapshot, choose Restore.",
        "A locker costs 5 euros a month.",
        "Members must sign in at the desk.",
        "Region: Asia | Service: Express | Price: 31 euros",
        "x = run(a[0], {b: 1}) | grep -v 7 && echo $? > /tmp/out 2>&1",
        "For more information, see the guide.",
    ]
    passages = [Passage(f"{n}/{m}", str(n), "", line) for n in range(8) for m, line in enumerate(lines)]
    texts = {}
    for item in choose_evidence(passages, 1000, nlp, 0):
        texts.setdefault(item.kind.name, set()).add(lines.index(item.text))
    assert (texts["why"], texts["how-to"], texts["quantity"], texts["first person"]) == ({0}, {1}, {2}, {3})
    assert (texts["table look-up"], texts["yes/no"], texts["fact"]) == ({4}, {0, 1, 2, 3}, {0, 1, 2, 3})


def test_documents_with_no_prose_are_refused_with_the_fix(nlp):
    with pytest.raises(DataError, match=r"0 usable questions.*Add English prose"):
        choose_evidence([Passage("p", "d", "", "1 2 3")], 100, nlp, 0)


class Search:
    """Finds a wing's passage, but for wing 1; and for wing 8 also a copy of it."""

    def retrieve(self, queries, k):
        numbers = [int(match[0]) if (match := re.search(r"\d+", query.text)) else 1 for query in queries]
        copy = Passage("copy", "copy", "", WINGS[8].text)
        others = [Passage(f"o{n}", "other", "", "Dogs stay outside.") for n in range(8)]
        return [[Hit(p, 1.0) for p in [WINGS[n]] * (n != 1) + [copy] * (n == 8) + others] for n in numbers]


def scripted(turns, *_):
    """Questions and answers 2 to 7 each have one fault."""
    questions = {2: "What does this text say of wing 2 visitors?", 3: "Where do owls sleep?"}
    answers = {
        4: "I don't know.",
        5: "They wear 17 badges of colour c5.",
        6: "Visitors to wing 6 wear it.",
        7: "Not c7.",
    }
    numbers = [int(re.search(r"wing (\d+)", turn.user)[1]) for turn in turns]
    if turns and turns[0].openings:
        return [questions.get(n, f"What must visitors wear in wing {n}?") for n in numbers]
    return [answers.get(n, f"They wear a badge of colour c{n}.") for n in numbers]


def write(nlp, **options):
    def entail(pairs):
        return [float("Not" not in claim) for _, claim in pairs]

    writer = QuestionWriter(scripted, entail, Search(), Settings(questions={"unanswerable": 1.0}), **options)
    return writer.write(choose_evidence(WINGS, 40, nlp, 0), SPLITS)


def test_only_sound_pairs_are_kept_and_they_are_split_by_document(nlp):
    questions = write(nlp)
    assert {q.doc for q in questions} == {f"doc{n}" for n in (0, *range(8, 40))}
    assert {q.split for q in questions} == set(SPLITS) and all(q.synthetic for q in questions)
    assert len({(q.doc, q.split) for q in questions}) == len({q.doc for q in questions})
    assert {q.answers for q in questions if q.doc == "doc9"} == {("They wear a badge of colour c9.",), ()}


def test_an_unanswerable_twin_hides_every_passage_that_holds_the_answer(nlp):
    twins = {q.doc: q for q in write(nlp) if not q.answers}
    assert (twins["doc9"].filter, twins["doc8"].filter) == ({HIDDEN: "p9"}, {HIDDEN: "copy p8"})
    assert not any(q.gold or q.evidence for q in twins.values())


def test_an_extractive_generator_gets_spans(nlp):
    assert {q.answers for q in write(nlp, extractive=True) if q.doc == "doc9"} == {("badge of colour c9",), ()}


def test_people_type_in_lower_case_in_keywords_and_with_typos():
    rng, tidy = random.Random(0), "What is the monthly price of a locker?"
    typed = Counter(retyped(tidy, rng) for _ in range(400))
    assert typed[tidy] > 150 and typed["monthly price locker"] > 40 and typed[tidy.lower()[:-1]] > 40
    assert {"What is the monthly price of a lokcer?", "What is the mothly price of a locker?"} <= set(typed)


@settings(max_examples=200, derandomize=True)
@given(st.text(min_size=1).filter(lambda text: text.strip("? ")), st.integers(0, 50))
def test_retyping_leaves_something_and_never_changes_a_number(text, seed):
    typed = retyped(f"What is 12 {text}?", random.Random(seed))
    assert "12" in typed.split()
