import json
from dataclasses import replace

import pyarrow
import pytest
from pyarrow import parquet

from selfrag.corpus.questions.reader import read_questions
from selfrag.errors import DataError
from selfrag.records import Question
from selfrag.settings.schema import QuestionSettings

CONTEXT = (
    "Gate 4 opened in 1990 for the ferries of the north. Gate 9 was shut in 1990 after the great storm. It rusted."
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="q.csv", need_answers=True, **settings):
        if not isinstance(content, str):
            content, name = json.dumps(content), "q.json"
        (tmp_path / name).write_bytes(content.encode())
        return read_questions(tmp_path / name, QuestionSettings(**settings), need_answers=need_answers)

    return read


@pytest.mark.parametrize(
    "header",
    [
        "question,answer,doc,evidence,filter,split",
        " QUERY , Expected Answer ,Source File,Quote,Filters,Data-Split",
        "\ufeffQuestion,Answer_True,Document_True,gold_context,Filter,Split",
    ],
)
def test_headers_are_known_by_any_case_spacing_or_synonym(read, header):
    [question] = read(f"{header}\nWho\xa0won?,Al,a.md,Al won.,year=2020,Validation\n")
    assert replace(question, id="") == Question("", "Who won?", ("Al",), "a.md", ("Al won.",), {"year": "2020"}, "dev")


def test_a_true_name_beats_a_synonym_and_a_setting_beats_both(read):
    text = "question,answer,response,source\nWho?,Al,Bo,email\n"
    assert [(q.answers, q.doc) for q in read(text)] == [(("Al",), "email")]
    assert [(q.answers, q.doc) for q in read(text, columns={"answer": "Response", "doc": ""})] == [(("Bo",), None)]


def test_a_chosen_key_may_be_absent_from_some_records(read):
    records = [{"question": "Who?", "answer": "Al"}, {"question": "Why?", "answers": ["So"], "page": "a.md"}]
    assert [question.doc for question in read(records, columns={"doc": "page"})] == [None, "a.md"]


@pytest.mark.parametrize(
    "content",
    [
        'question,answer\nWho?,"[""Al"", ""Bo""]"\n',
        "question,answers\nWho?,\"['Al', 'Bo']\"\n",
        "question,answer\nWho?,Al\nWho?,Bo\nWho?,Al\n",
        "question,Answer 1,Answer 2,Answer 3\nWho?,Al,Bo,\n",
        [{"question": "Who?", "answers": ["Al", "", None, {"text": "Bo"}]}],
    ],
)
def test_several_answers(read, content):
    assert [question.answers for question in read(content)] == [("Al", "Bo")]


@pytest.mark.parametrize("answer", ["None", "N/A", "0", "no", "null", "NaN", "[1]", "[optional]", "=1+1", "007"])
def test_an_answer_that_looks_like_something_else_stays_text(read, answer):
    assert read(f"question,answer\nWhat?,{answer}\n")[0].answers == (answer,)


@pytest.mark.parametrize(
    ("value", "answers"), [("", ()), (" ", ()), (None, ()), ([], ()), ("[]", ()), (0, ("0",)), (False, ("false",))]
)
def test_only_an_empty_answer_is_unanswerable(read, value, answers):
    assert read([{"question": "What?", "answer": value}])[0].answers == answers


@pytest.mark.parametrize(
    "value",
    [
        {"doc": "Al, Inc.pdf", "year": 2020, "unset": None},
        '{"doc": "Al, Inc.pdf", "year": 2020}',
        "Doc = Al, Inc.pdf; year=2020",
        ["doc=Al, Inc.pdf", "year=2020"],
    ],
)
def test_filters(read, value):
    assert read([{"question": "Who?", "answer": "", "filter": value}])[0].filter == {
        "doc": "Al, Inc.pdf",
        "year": "2020",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("question,reply\nWho?,Al\n", r'no column "answer" \(found: question, reply\).*columns\.answer = "reply"'),
        ("question,gold answer,response\nWho?,Al,Bo\n", r'"gold answer" and "response" could each be the answer'),
        ("question,Answer_True,Answer 2\nWho?,Al,\n", '"Answer_True" and "Answer 2" could each be the answer'),
        ("question,answer,quote,evidence 2\nWho?,Al,Al did,\n", '"quote" and "evidence 2" could each be'),
        ("question,answer,answer\nWho?,Al,Bo\n", "could each be the answer"),
        ("question,question,answer\nWho?,Why?,Bo\n", "could each be the question"),
        ("question,answer\nWho?,Al\n\nWhy?\n", r"q\.csv, row 4: the row ends before its answer"),
        ("question,answer\n,Al\n", r'q\.csv, row 2: the answer "Al" has no question'),
        ("question,answer,split\nWho?,Al,tset\n", r'row 2: "tset" is not a split\. Did you mean "test"'),
        ("question,answer,filter\nWho?,Al,europe\n", "row 2: cannot read the filter europe"),
        ("question,answer,filter\nWho?,Al,a=1; a=2\n", "Give each key one value"),
        ("question,answer\n", "holds no questions"),
        ([{"question": "Who?", "answer": "Al"}, {"question": "Why?", "anwser": "So"}], 'item 2: no column "answer"'),
        ([{"question": "Who?", "answer": "Al", "doc": ["a", "b"]}], "the doc is a list of 2"),
        ({"data": [{"paragraphs": "text"}]}, '"paragraphs" is not a list of objects'),
    ],
)
def test_what_is_ambiguous_is_explained(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_ids_are_distinct_and_outlast_new_and_reordered_rows(read):
    rows = ["Who?,Al,a.md", "Why?,So,a.md", "Who?,Bo,b.md"]
    before = read("\n".join(["question,answer,doc", *rows]))
    after = read("\n".join(["question,answer,doc", "When?,Now,a.md", *reversed(rows)]))
    assert len({question.id for question in before}) == 3
    assert after[:0:-1] == before


def test_squad_gives_the_sentence_of_the_nearest_occurrence(read):
    off_by_three = CONTEXT.rindex("1990") + 3
    asked = [
        {"id": 1, "question": "When shut?", "answers": [{"text": "1990", "answer_start": off_by_three}]},
        {"id": 2, "question": "Why?", "answers": [], "is_impossible": True, "plausible_answers": [{"text": "x"}]},
    ]
    assert read(
        {"version": "v2.0", "data": [{"title": "Port", "paragraphs": [{"context": CONTEXT, "qas": asked}]}]}
    ) == [
        Question("1", "When shut?", ("1990",), "Port", ("Gate 9 was shut in 1990 after the great storm.",)),
        Question("2", "Why?", (), "Port"),
    ]


def test_flat_squad_in_parquet(tmp_path):
    row = {
        "title": "Port",
        "context": CONTEXT,
        "question": "When?",
        "answers": {"text": ["1990"], "answer_start": [17]},
    }
    parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "q.parquet")
    [question] = read_questions(tmp_path / "q.parquet", QuestionSettings())
    assert (question.answers, question.doc) == (("1990",), "Port")
    assert question.evidence == ("Gate 4 opened in 1990 for the ferries of the north.",)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.txt", "Why?\r\n\r\nWho, then?\r\nWhy?"),
        ("q.csv", "Question\nWhy?\nWho, then?\nWhy?"),
        ("q.json", '["Why?", "Who, then?", "Why?"]'),
    ],
)
def test_questions_to_ask_keep_their_order_and_repeats(read, name, text):
    questions = read(text, name, need_answers=False, columns={"answer": "reply"})
    assert [question.text for question in questions] == ["Why?", "Who, then?", "Why?"]
    assert len({question.id for question in questions}) == 3


def test_the_aws_questions_read_unedited(mirror):
    path = mirror.parent / "data" / "aws-docs" / "QA_true.csv"
    if not path.is_file():
        pytest.skip("no copy of aws-docs beside the mirror")
    questions = read_questions(path, QuestionSettings())
    assert len(questions) == 100
    assert (questions[10].answers, questions[10].doc) == (("64,000",), "amazon-ec2-user-guide/AmazonEBS.md")


def test_all_of_covid_qa_has_evidence_around_its_answer(mirror):
    questions = read_questions(next(mirror.rglob("200423_covidQA.json")), QuestionSettings())
    assert len(questions) == 1380
    assert all(question.answers[0] in " ".join(question.evidence) for question in questions)
    assert all(len(question.evidence[0]) < len(question.answers[0]) + 220 for question in questions)
