from collections import Counter

import pytest

CLAUSE = (
    "From the 1st day of March, 2024, the Buyer shall pay $1,500.00 and five percent (5%) within thirty (30) days. "
    "The Seller may terminate on forty-five business days' notice. Neither party may assign this Agreement."
)


@pytest.mark.parametrize(
    ("sentence", "broken"),
    [
        ("The Buyer must pay $1,500 and 5% within 30 days of March 1, 2024.", []),
        ("The Seller can terminate after 45 business days, from March 2024.", []),
        ("The Buyer cannot assign it.", []),
        ("It costs $15,000.", ['the amount "$15000" is not in the passage']),
        ("It starts on March 2, 2024.", ['the date "march 2 2024" is not in the passage']),
        ("Payment is due within thirty months.", ['the period "30 month" is not in the passage']),
        ("Notice is 45 days.", ['the period "45 day" is not in the passage']),
        ("The Buyer may pay.", ['the passage says "shall pay", not "may pay"']),
        ("The Seller shall not terminate.", ['the passage says "may terminate", not "may not terminate"']),
        ("Either party may assign it.", ['the passage says "may not assign", not "may assign"']),
    ],
)
def test_figures_and_duties_must_be_the_clauses(plugins, sentence, broken):
    assert plugins["legal"].hooks.get("verify")(sentence, CLAUSE) == broken


def test_queries_lose_the_contracts_name_and_gain_the_clauses_words(plugins):
    expand = plugins["legal"].hooks.get("expand_query")
    expanded = expand("In the supply agreement between Acme and Bolt, which law governs the contract?", {})
    assert expanded == "which law governs the contract? governed construed in accordance with laws of the state"
    for kept in ("In the event of a fire, who pays?", "In the event that the contract ends, who pays?"):
        assert expand(kept, {}) == kept


def test_cuad_sample_covers_every_category_and_gives_nothing_away(plugins, load):
    documents, questions = load("legal", "cuad")
    assert (len(documents), len(questions), sum(not q.answers for q in questions)) == (429, 2000, 400)
    assert len(Counter(q.id.rpartition(": ")[2] for q in questions if q.answers)) == 41
    expand = plugins["legal"].hooks.get("expand_query")
    for question in questions:
        assert question.filter == documents[question.doc].meta == {"contract": question.doc}
        assert bool(question.answers) == bool(question.evidence)
        assert not any("<omitted>" in text for text in question.answers + question.evidence)
        asked = question.text.partition(", ")[2]
        assert expand(question.text, {}).startswith(f"{asked} ")
        if question.id.endswith(": Document Name"):
            assert question.text.startswith("In the contract")
        if question.id.endswith(": Parties"):
            assert len(question.answers) <= 1
            assert " between " not in question.text and " with " not in question.text
