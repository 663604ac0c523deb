"""Any table is read with no setting."""

import io
import json

import openpyxl
import pytest
from openpyxl.styles import Font

FAQ = "Question,Answer\nMay guests row?,Yes.\nWhen does the shed open?,At seven.\n"
GAPS = "Oar | Fee: 1", "Raft | Fee: ask us", "Sail | Fee: 2"
TABLES = {
    "faq.csv": (FAQ, ["May guests row?\nYes.", "When does the shed open?\nAt seven."]),
    "boats.csv": ("Name,Description,Fee\nCanoe,Seats two.,8 euros\n", ["Canoe\nSeats two.\nFee: 8 euros"]),
    "tides.tsv": ("day\thigh\tlow\nMon\t\t0.4\n", ["tides\nday: Mon | low: 0.4"]),
    "parts.csv": ("Article;Stock\nA-17;4\n", ["parts\nArticle: A-17 | Stock: 4"]),
    "bare.csv": ("5.1,3.5,oak\n4.9,3.0,ash\n", ["bare\n5.1 | 3.5 | oak", "bare\n4.9 | 3.0 | ash"]),
    "list.csv": ("Rope\nOar\n", ["list\nRope", "list\nOar"]),
    "slipped.csv": ("a,b\nx,1\ny,z,2\n", ["slipped\na: x | b: 1", "slipped\ny | z | 2"]),
    "two.csv": (
        "Summer,\nBoat,Fee\nCanoe,8\n,\nWinter,\nShed,Rent\nLarge,90\n",
        ["two > Summer\nBoat: Canoe | Fee: 8", "two > Winter\nShed: Large | Rent: 90"],
    ),
    "gaps.csv": ("Boat,Fee\nOar,1\n,\nRaft,ask us\nSail,2\n", [f"gaps\nBoat: {r}" for r in GAPS]),
    "tags.csv": ("Question,Answer\n<b>R&amp;D</b>?,<p>Yes.</p>\n", ["R&D?\nYes."]),
    "tickets.jsonl": (
        '{"subject": "Leak", "body": "It drips.", "fix": "A new seal.", "level": 2}',
        ["Leak\nIt drips.\nfix: A new seal."],
    ),
    "club.json": ('{"dues": {"adult": 90}, "days": ["Sat", "Sun"]}', ["club\ndues adult: 90 | days: Sat, Sun"]),
    "lists.json": ('{"boats": [{"kind": "canoe"}], "sheds": [{"size": 3}]}', ["lists\nkind: canoe", "lists\nsize: 3"]),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_needs_no_setting(project, name):
    source, contents = TABLES[name]
    assert [passage.content for passage in project.read(name, source)] == contents


def test_html_in_a_row_is_prose(project):
    row = {
        "title": "Keys",
        "url": "https://a.test/api/1",
        "html_url": "https://a.test/1",
        "body": "<p>A &amp; <b>B</b>",
    }
    (passage,) = project.read("help.json", json.dumps({"articles": [row], "count": 1}))
    assert (passage.text, passage.url) == ("A & B", "https://a.test/1")


def test_every_sheet_is_read_with_its_merged_cells_and_the_rest_is_counted(project):
    book = openpyxl.Workbook()
    for title in ("North", "South", "Old"):
        sheet = book.create_sheet(title)
        for row in (["Boat", "Fee"], [None, "Day", "Week"], ["Canoe", 8, 40], [None, 6, "=B4*5"]):
            sheet.append(row)
        for area in ("A1:A2", "B1:C1", "A3:A4"):
            sheet.merge_cells(area)
    book["South"]["C3"].font, book["Old"].sheet_state = Font(strike=True), "hidden"
    book.save(buffer := io.BytesIO())
    project.write("docs/fees.xlsx", buffer.getvalue())
    corpus = project.build()
    assert [(p.section, p.text) for p in corpus.passages()] == [
        ("North", "Boat: Canoe | Fee Day: 8 | Fee Week: 40"),
        ("North", "Boat: Canoe | Fee Day: 6"),
        ("South", "Boat: Canoe | Fee Day: 8"),
        ("South", "Boat: Canoe | Fee Day: 6"),
    ]
    assert {kind: files["fees.xlsx"] for kind, files in corpus.report.unread.items()} == {
        "formulas with no saved result": 2,
        "hidden sheets": 1,
        "pieces of struck-out text": 1,
    }


def test_an_faqs_rows_serve_as_questions_with_their_own_passages_as_gold(project):
    project.write("docs/faq.csv", FAQ)
    project.write("docs/other.md", "Guests row at seven. Yes.")
    project.configure('documents = ["docs", "docs/faq.csv"]\nquestions = "docs/faq.csv"')
    corpus = project.build()
    own = {passage.title: (passage.id,) for passage in corpus.passages() if passage.doc.startswith("faq.csv")}
    assert {question.text: question.gold for question in corpus.questions()} == own
    assert (len(own), corpus.report.unresolved, corpus.report.unread) == (2, (), {})
