from collections import defaultdict

import pytest

PASSAGE = "Open Settings > Picture > Expert Settings. Hold the Select button for three seconds, then tap Reset Picture."


@pytest.mark.parametrize(
    ("sentence", "missing"),
    [
        ("Use Settings → Picture → Expert Settings, and press Select for 3 seconds.", []),
        ("2. Choose Reset Picture.", []),
        ("Go to Settings > Sound.", ['the menu path "Settings > Sound"']),
        ("Go to Expert Settings > Select > Settings.", ['the menu path "Expert Settings > Select > Settings"']),
        ("Press the Home button.", ['the button or option "Home"']),
        ("Hold it for 30 seconds.", ['the number "30"']),
    ],
)
def test_menus_buttons_and_numbers_must_be_in_the_passage(plugins, sentence, missing):
    broken = plugins["support"].hooks.get("verify")(sentence, PASSAGE)
    assert broken == [f"{what} is not in the passage" for what in missing]


@pytest.mark.parametrize(
    ("query", "expanded"),
    [
        ("Could you explain sound output?", "sound output?"),
        ("I can’t hear anything", "I can’t hear anything volume speaker mute"),
        ("Please explain", "Please explain"),
    ],
)
def test_queries_are_put_in_the_manuals_words(plugins, query, expanded):
    assert plugins["support"].hooks.get("expand_query")(query, {}) == expanded


def test_e_manual_has_every_question_and_keeps_paraphrases_together(load):
    documents, questions = load("support", "e-manual")
    assert len(questions) == 684
    assert {documents[q.doc].meta["product"] for q in questions} == {"tv"}
    assert sum(d.meta["product"] == "phone" for d in documents.values()) > 440
    splits = defaultdict(set)
    for question in questions:
        for key in (question.doc, question.text.lower(), *(a for a in question.answers if a != "Yes")):
            splits[key].add(question.split)
    assert {len(found) for found in splits.values()} == {1}

    pairing = next(q for q in questions if q.text == "How can I connect Samsung-Smart-Remote to TV?")
    section = documents[pairing.doc]
    assert section.title == "Connecting the Samsung Smart Remote to the TV"
    assert "If the Samsung Smart Remote does not pair" in section.text  # wrapped in the source
    assert "- 7 -" not in section.text
    assert len(pairing.evidence) == 4  # its two cross-references are garbled in the section
