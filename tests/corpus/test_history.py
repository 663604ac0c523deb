"""Earlier turns, as the API and question files give them."""

import csv
import json

import pytest

from selfrag.corpus.questions.history import for_training, parse_history
from selfrag.corpus.questions.reader import read_questions
from selfrag.errors import DataError
from selfrag.files import to_json
from selfrag.records import Query, Question, Turn, question_from_row
from selfrag.settings.schema import QuestionSettings


def about(thing):
    return [{"role": "user", "content": f"What is the {thing}?"}, {"role": "assistant", "content": "A machine."}]


def test_a_chat_clients_messages_are_a_history():
    messages = [{"role": "system", "content": "Be brief."}, *about("kettle"), Turn("user", " Thanks ")]
    expected = Turn("user", "What is the kettle?"), Turn("assistant", "A machine."), Turn("user", "Thanks")
    assert parse_history(messages) == expected
    assert parse_history(None) == parse_history([]) == ()


@pytest.mark.parametrize(
    ("history", "message"),
    [
        ("What is it?", "is a str. Give a list"),
        ({"role": "user", "content": "Hi"}, "is a dict. Give a list"),
        (["Hi"], 'turn 1, has no "role"'),
        ([*about("kettle"), {"role": "bot", "content": "Hi"}], "turn 3, has the role 'bot'"),
        ([{"role": ["user"], "content": "Hi"}], "has the role"),
        ([{"role": "user", "content": 3}], 'no text as its "content"'),
        ([{"role": "user", "content": "\udcff"}], "not UTF-8"),
    ],
)
def test_a_malformed_history_is_refused(history, message):
    with pytest.raises(DataError, match=message):
        parse_history(history)


@pytest.mark.parametrize("name", ["questions.jsonl", "questions.csv"])
def test_the_same_words_in_two_conversations_are_two_questions(tmp_path, name):
    rows = [{"question": "Its price?", "answer": thing, "history": about(thing)} for thing in ("kettle", "toaster")]
    with (path := tmp_path / name).open("w", encoding="utf-8", newline="") as file:
        if name.endswith("csv"):
            csv.writer(file).writerows([rows[0], *([*list(r.values())[:2], json.dumps(r["history"])] for r in rows)])
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    kettle, toaster = read_questions(path, QuestionSettings())
    assert kettle.query.history == parse_history(about("kettle"))
    assert (toaster.answers, toaster.id != kettle.id) == (("toaster",), True)
    assert question_from_row(json.loads(to_json(kettle))) == kettle


def test_a_training_question_takes_in_its_history():
    lone = Question("1", "How long does its warranty last?", ("Three years.",), evidence=("The kettle has three.",))
    follow_up = lone.after((Turn("user", "How much water does the kettle hold?"), Turn("assistant", "Two litres.")))
    assert for_training(follow_up).query == Query("How long does its warranty last? (kettle)")
    assert for_training(lone) == lone


def test_a_lone_question_is_stored_and_fingerprinted_with_no_history():
    assert "history" not in to_json(Question("1", "Why?").after(()))
