from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.corpus.chunking.chunker import Chunker
from selfrag.corpus.chunking.packing import size_of
from selfrag.corpus.chunking.sentences import load_nlp, split_sentences
from selfrag.domain.hooks import Hooks
from selfrag.records import Document
from selfrag.settings.schema import Chunking

NO_HOOKS = Hooks(Path("no-plugin.py"))


def chunk(text, by="heading", words=20, **fields):
    return Chunker(Chunking(by=by, words=words), NO_HOOKS).passages(Document("d", text, **fields))


def sentence(word, count):
    return " ".join([word.title()] + [word] * (count - 1)) + "."


@pytest.mark.parametrize(
    "sentences",
    [
        ["Lee et al. (2020) saw it, e.g. in Fig. 2 and Fig. S1.", "Others did not."],
        ["The answer was no.", "Order No. 5 stands."],
        ["He left.", '"Why?"', "(Nobody knew.)", "Odd."],
        ["1. Open the lid.", "2. See /find?Page=2 for more."],
    ],
)
def test_sentences_end_where_a_reader_would_end_them(sentences):
    assert split_sentences(load_nlp(NO_HOOKS), " ".join(sentences)) == sentences


def test_list_items_and_sentences_without_spaces_are_split():
    found = split_sentences(load_nlp(NO_HOOKS), "Parts\nLid and\nbase\n\n水を入れる。「押す。」待つ")
    assert found == ["Parts", "Lid and\nbase", "水を入れる。", "「押す。」", "待つ"]


def test_a_plugins_pipeline_reads_texts_beyond_its_own_limit(project):
    code = "import spacy\ndef nlp():\n    nlp = spacy.blank('xx')\n    nlp.max_length = 100\n    return nlp\n"
    sentences = [f"Valve {n} is shut tight." for n in range(50)]
    assert split_sentences(load_nlp(Hooks(project.write("plugin.py", code))), " ".join(sentences)) == sentences


def test_whole_sentences_are_packed_and_paragraph_ends_preferred():
    a, b, c, d = sentence("aa", 12), sentence("bb", 7), sentence("cc", 7), sentence("dd", 9)
    assert [p.text for p in chunk(f"{a} {b} {c} {d}")] == [f"{a} {b}", f"{c} {d}"]
    assert [p.text for p in chunk(f"{a}\n\n{b} {c}")] == [a, f"{b} {c}"]


def test_a_tiny_tail_takes_a_sentence_from_the_passage_before():
    a, b, tail = sentence("aa", 10), sentence("bb", 10), sentence("cc", 2)
    assert [p.text for p in chunk(f"{a} {b}\n\n{tail}")] == [a, f"{b}\n{tail}"]


MANUAL = "# Pump\nIntro.\n## Care\n### Oil\nUse grade 5.\n # not a heading\n## Spares\n## Faults\nReset it."


def test_headings_become_the_path_below_the_title():
    assert [(p.section, p.text) for p in chunk(MANUAL, title="Pump")] == [
        (None, "Intro."),
        ("Care > Oil", "Use grade 5. # not a heading"),
        (None, "Spares"),
        ("Faults", "Reset it."),
    ]


def test_chunking_by_sentence_keeps_headings_in_the_text():
    (passage,) = chunk(MANUAL, "sentence", 50)
    assert passage.text == "Pump\nIntro.\nCare\nOil\nUse grade 5. # not a heading\nSpares\nFaults\nReset it."


CONTRACT = """PAYMENT TERMS
1.1 Fees. The Buyer pays each invoice within thirty
(30) days of its date, subject to Section
4.2 of this Agreement, and without any

   - 2 -

deduction at all.
1.2 Late Payment. Interest runs on every sum that is:
(a) overdue; or
(b) disputed in bad faith.
2.   GOVERNING LAW.  This Agreement is governed by the laws
     of the State of Ohio. 3. Notices. Every notice is given in writing to the address above.

7"""


def test_clauses_start_passages_and_name_them():
    assert [(p.section, p.text) for p in chunk(CONTRACT, "clause", 60)] == [
        (
            "PAYMENT TERMS > Fees",
            "PAYMENT TERMS\n1.1 Fees. The Buyer pays each invoice within thirty (30) days of its date, subject to "
            "Section 4.2 of this Agreement, and without any\n- 2 - deduction at all.",
        ),
        (
            "PAYMENT TERMS > Late Payment",
            "1.2 Late Payment. Interest runs on every sum that is:\n(a) overdue; or\n(b) disputed in bad faith.",
        ),
        ("GOVERNING LAW", "2. GOVERNING LAW. This Agreement is governed by the laws of the State of Ohio."),
        ("Notices", "3. Notices. Every notice is given in writing to the address above.\n7"),
    ]


def test_a_passage_has_the_page_on_which_it_starts():
    passages = chunk("One.\f\fThis runs\fover the page. Next.\f", url="u", meta={"k": "v"})
    assert [(p.page, p.text) for p in passages] == [(1, "One."), (3, "This runs over the page."), (4, "Next.")]
    assert all((p.url, p.meta) == ("u", {"k": "v"}) for p in passages)


def test_ids_are_distinct_and_survive_an_edit_elsewhere():
    same = sentence("aa", 15)
    before = [p.id for p in chunk(f"{same}\n\n{same}")]
    assert len(set(before)) == 2
    assert [p.id for p in chunk(f"{sentence('new', 15)}\n\n{same}\n\n{same}")][1:] == before


@pytest.mark.parametrize("text", ["word " * 500, "x" * 30_000, "水" * 999, "a | b | " * 300, "(" * 9000], ids=range(5))
def test_text_with_no_sentence_ends_is_split_too(text):
    passages = chunk(text)
    assert max(len(p.text) for p in passages) <= 400
    assert max(size_of(p.text) for p in passages) <= 20
    assert "".join(p.text for p in passages).replace(" ", "") == text.replace(" ", "")


PIECES = ["word ", "Word ", "end. ", "et al. ", "\n", "\n\n", "\f", "\t", "1. ", "2.1 ", "(a) ", "TERM", "ARTICLE V"]
PIECES += ["水" * 30, "。", "x" * 170, "; ", '"', "é", "\u2028", "\xa0", "a b c d e f g h i "]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), min_size=5, max_size=80), st.sampled_from(["sentence", "heading", "clause"]))
def test_no_text_is_lost_and_no_passage_is_too_long(pieces, by):
    text = "".join(pieces)
    passages = chunk(text, by)
    assert "".join("".join(p.text.split()) for p in passages) == "".join(text.split())
    assert all(0 < size_of(p.text) <= 20 and "  " not in p.text and p.text == p.text.strip() for p in passages)
    assert len({p.id for p in passages}) == len(passages)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from(["# ", "## ", "### ", "", " # "]), max_size=12), st.sampled_from(["heading", "clause"]))
def test_no_heading_is_lost(marks, by):
    passages = chunk("\n".join(f"{mark}w{n}" for n, mark in enumerate(marks)), by)
    assert {f"w{n}" for n in range(len(marks))} <= {word for p in passages for word in p.content.split()}
