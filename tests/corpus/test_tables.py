import csv
import io
import json
from datetime import date, datetime, time

import openpyxl
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from selfrag.corpus.tables.reader import read_table
from selfrag.errors import DataError
from selfrag.settings.schema import DocumentSettings

KNOWN = ("question", "answer")
ROWS = [{"question": "Who, then?", "answer": 'Al; "Bo"'}, {"question": "Why?", "answer": ""}]


def read(path, text=None, **options):
    if text is not None:
        path.write_bytes(text.encode())
    return [dict(row.cells) for row in read_table(path, known=KNOWN, **options)]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize(
    "text",
    [
        'question,answer\n"Who, then?","Al; ""Bo"""\nWhy?,\n',
        'question;answer\r\nWho, then?;"Al; ""Bo"""\r\n;\r\n\r\nWhy?;',
        'question\tanswer\nWho, then?\tAl; "Bo"\nWhy?\t\n',
        'sep=^\nquestion^answer\nWho, then?^Al; "Bo"\nWhy?^\n',
        'Questions\nExported, by us, today\n\nquestion | answer\nWho, then? | Al; "Bo"\nWhy? |\n',
        'question, answer\n"Who, then?", "Al; \\"Bo\\""\nquestion,answer\nWhy?,,,\n',
        '```csv\nquestion,answer\n"Who, then?","Al; ""Bo"""\nWhy?,\n```\n',
    ],
)
def test_delimited_text_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path / "t.csv", text) == ROWS


def test_commas_in_a_single_column_are_punctuation(tmp_path):
    assert read(tmp_path / "t.csv", "question\nWho, then?\nWhy?\n") == [{"question": r["question"]} for r in ROWS]


def test_a_huge_cell_is_read_whole(tmp_path):
    assert len(read(tmp_path / "t.csv", f'question,answer\nWhy?,"{"x" * 2_000_000}"')[0]["answer"]) == 2_000_000


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.tuples(*[st.text(',;\t|"\\\n \u2028xé', max_size=8).map(str.strip)] * 2).filter(any), max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([KNOWN, *rows])
    found = read(tmp_path_factory.getbasetemp() / "round.csv", text.getvalue())
    assert [tuple(row.values()) for row in found] == rows


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS, indent=2),
        json.dumps({"version": 2, "data": ROWS}),
        json.dumps({"faq": ROWS}),
        "// exported\n" + "\r\n\r\n".join(map(json.dumps, ROWS)),
    ],
)
@pytest.mark.parametrize("name", ["t.json", "t.JSONL"])
def test_json_is_read_by_its_shape_and_not_its_extension(tmp_path, name, text):
    assert read(tmp_path / name, text) == ROWS


def test_a_json_record_keeps_line_separators_and_decimal_places(tmp_path):
    text = '{"question": "a\u2028b", "answer": 1.10}\n{"question": "c", "answer": 0}\n'
    assert [tuple(row.values()) for row in read(tmp_path / "t.jsonl", text)] == [("a\u2028b", "1.10"), ("c", 0)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "question,answer\nWhy?,So\nWho, then?,Al\n", r"t\.csv, row 3: 3 cells .* 2.*quotes"),
        ("t.csv", 'question,answer\nWho?,"Al\nWhy?,"So"\n', r't\.csv, row 2: the quote that opens "Al is not closed'),
        ("t.jsonl", '{"question": "a"}\n\n{"question": }\n', r"t\.jsonl, line 3: not valid JSON"),
        ("t.json", '[{"question": "a"}, 7]', r"t\.json, item 2: 7 is not an object"),
        ("t.json", json.dumps({"train": ROWS, "test": ROWS}), r"several lists of records \(train, test\)"),
        ("t.json", "[" * 100_000, "limit of 200 levels"),
        ("t.xlsx", "question,answer", "not a readable XLSX"),
        ("t.parquet", "question,answer", "not a readable Parquet"),
        ("t.xls", "", "Save it as CSV"),
        ("absent.csv", None, "Check the path"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_named_with_its_place_and_cause(tmp_path, name, text, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path / name, text)


def test_brackets_inside_strings_are_not_nesting(tmp_path):
    assert read(tmp_path / "t.json", json.dumps({"question": '\\"' + "[" * 999})) == [{"question": '\\"' + "[" * 999}]


def test_spreadsheet_cells_read_as_they_are_shown(tmp_path):
    cases = [
        (3.0, "General", "3"),
        (0.1 + 0.2, "General", "0.3"),
        (0.125, "0%", "13%"),
        (64000, "#,##0", "64,000"),
        (12.5, '"$"#,##0.00', "$12.50"),
        (12.5, "#,##0.00\\ [$€-407]", "12.50 €"),
        (501, "00000", "00501"),
        (True, "General", "TRUE"),
        (date(2024, 3, 5), "mm-dd-yy", "2024-03-05"),
        (date(2024, 3, 5), "d mmmm yyyy", "5 March 2024"),
        (datetime(2024, 3, 5, 14, 7), "dd/mm/yy hh:mm", "05/03/24 14:07"),
        (time(14, 7), "h:mm AM/PM", "2:07 PM"),
    ]
    book = workbook(tmp_path / "t.xlsx", Sheet=[KNOWN, *(["Why?", value] for value, _, _ in cases)])
    for number, (_, layout, _) in enumerate(cases, 2):
        book["Sheet"].cell(number, 2).number_format = layout
    book.save(tmp_path / "t.xlsx")
    assert [row["answer"] for row in read(tmp_path / "t.xlsx")] == [shown for _, _, shown in cases]


def test_the_sheet_with_the_known_columns_is_chosen(tmp_path):
    table = [["Our FAQ"], [], KNOWN, *(list(row.values()) for row in ROWS)]
    workbook(tmp_path / "t.xlsx", Notes=[["Read", "me"]], Empty=[], FAQ=table)
    assert read(tmp_path / "t.xlsx") == ROWS
    assert next(read_table(tmp_path / "t.xlsx", known=KNOWN)).place == 't.xlsx, sheet "FAQ", row 4'


def test_two_fitting_sheets_need_a_choice(tmp_path):
    path = tmp_path / "t.xlsx"
    workbook(path, Old=[KNOWN, ["Why?", "1"]], New=[KNOWN, ["Why?", "2"]])
    with pytest.raises(DataError, match=r"\(Old, New\).*questions\.sheet"):
        read(path)
    with pytest.raises(DataError, match='Did you mean "New"'):
        read(path, sheet="Neww")
    assert read(path, sheet="new") == [{"question": "Why?", "answer": "2"}]


def test_files_past_a_limit_are_refused(tmp_path):
    workbook(tmp_path / "t.xlsx", Sheet=[KNOWN, *([str(n), str(n) + "x" * 30_000] for n in range(40))])
    parquet.write_table(pyarrow.table({"question": [str(n) + "x" * 30_000 for n in range(40)]}), tmp_path / "t.parquet")
    for path in (tmp_path / "t.xlsx", tmp_path / "t.parquet"):
        assert len(read(path)) == 40
        with pytest.raises(DataError, match=r"expands to 1\.2 MB, over the limit of 1 MB"):
            read(path, limits=DocumentSettings(max_expanded_mb=1))
        with pytest.raises(DataError, match=r"over the limit of 0\.001 MB"):
            read(path, limits=DocumentSettings(max_file_mb=0.001))
