import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag import tokens
from selfrag.errors import DataError
from selfrag.records import Case, Passage
from selfrag.released import annotated_from_released, case_from_input, critic_row, generator_row
from selfrag.segments import Annotated, Step

PIECES = st.sampled_from(["owl", "µg", " ", "\n", "[1]", "\nEvidence: ", "\nOutput: ", "</s>", *tokens.ALL_TOKENS])
TEXTS = st.lists(PIECES, max_size=6).map(lambda parts: f"a{''.join(parts)}z")
OUTPUT = (
    "[No Retrieval]Well.[Retrieval]<paragraph>Owls\nThey hunt.</paragraph>[Relevant]They hunt.[Fully supported]"
    "[Continue to Use Evidence]At night.[Utility:4]"
)


def test_a_generator_row_is_read_and_written_unchanged():
    row = {"instruction": "Tell me.", "input": "Owls", "output": OUTPUT, "id": "7", "dataset_name": "birds"}
    read = annotated_from_released(row, "row 1")
    assert [step.passage and step.passage.text for step in read.steps] == [None, "They hunt.", "They hunt."]
    assert generator_row(read, "birds") == row


def test_a_row_may_open_with_text_that_needs_no_evidence():
    rows = (
        {"instruction": "Tell me.", "output": output} for output in (OUTPUT, OUTPUT.removeprefix(tokens.NO_RETRIEVAL))
    )
    marked, bare = (annotated_from_released(row, "row 1") for row in rows)
    assert bare.steps == marked.steps


@settings(max_examples=60, derandomize=True)
@given(TEXTS, TEXTS, TEXTS)
def test_no_text_can_forge_a_token_or_a_field(question, passage, answer):
    step = Step(tokens.RETRIEVAL, answer, Passage("p", "d", "T", passage), tokens.RELEVANT, tokens.NO_SUPPORT)
    read = annotated_from_released(generator_row(Annotated("q", question, (step,), "[Utility:1]"), "d"), "row")
    assert [(s.mode, s.relevance, s.support) for s in read.steps] == [(step.mode, step.relevance, step.support)]
    assert read.utility == "[Utility:1]"
    row = critic_row(Case("support", question, passage, sentence=answer), tokens.FULLY)
    case = case_from_input("support", row["input"], "row")
    assert [len(text.split()) for text in (case.instruction, case.passage, case.sentence)] == [
        len(text.split()) for text in (question, passage, answer)
    ]


@pytest.mark.parametrize("output", ["Plain text.", "[Retrieval]No passage.", "[Retrieval]<paragraph>Never closed", ""])
def test_a_malformed_generator_row_names_its_place(output):
    with pytest.raises(DataError, match="row 9"):
        annotated_from_released({"instruction": "Why?", "output": output}, "row 9")
