import contextlib
import io
import json
import unicodedata
import zipfile

import docx
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from selfrag.corpus.readers.html import read_html
from selfrag.corpus.readers.markdown import read_markdown
from selfrag.corpus.readers.rst import read_rst
from selfrag.errors import DataError
from selfrag.settings.schema import DocumentSettings


def shown(passages):
    return [(passage.heading, passage.text) for passage in passages]


MARKDOWN = r"""---
title: "Café guide"
url: https://example.org/guide
---
# Café guide<a name="top"></a>

Read [the *rules*](rules.md) first\. Copy to s3://<bucket>/x, not <script> or {{ x }}. <!-- draft -->

## Set-up {#setup}

3. Open it
4. **Close it **

```sh
# install it
make
```

| Plan | Price |
| --- | --- |
| Basic | 3 \(net\) |
"""


def test_markdown_is_read_as_it_is_shown(project):
    passages = project.read("a.md", MARKDOWN)
    assert shown(passages) == [
        ("Café guide", "Read the rules first. Copy to s3://<bucket>/x, not <script> or {{ x }}."),
        ("Café guide > Set-up", "3. Open it\n4. Close it\n```\n# install it\nmake\n```\nPlan: Basic | Price: 3 (net)"),
    ]
    assert passages[0].url == "https://example.org/guide"


@pytest.mark.parametrize("name", ["a.md", "a.txt", "a.rst", "a.html"])
def test_how_a_file_was_saved_changes_nothing(project, name):
    clean = project.read(name, MARKDOWN)
    copies = [MARKDOWN.replace("\n", "\r\n"), unicodedata.normalize("NFD", MARKDOWN)]
    for copy in copies + [MARKDOWN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")]:
        assert project.read(name, copy) == clean


def test_a_hash_in_plain_text_starts_no_heading(project):
    assert shown(project.read("set_up.txt", "# a comment\nmake all")) == [("set up", "# a comment make all")]


def test_a_terminals_colour_codes_are_dropped(project):
    assert shown(project.read("log.txt", "\x1b[1;32mPassed\x1b[0m [2m]")) == [("log", "Passed [2m]")]


def test_html_keeps_the_content_and_drops_the_furniture(project):
    page = """<meta charset="windows-1251"><title>Site</title><style>p {}</style><nav>Menu</nav>
    <h1>Чай<a href="#t">¶</a></h1><p>One <b>bo</b>ld &amp; &lt;i&gt;<p>Two<script>x()</script><br>Three
    <table><tr><td><h2>Sizes</h2><table><tr><th>Cup<th>Ml<tr><td>Small<td>90</table></table>"""
    assert shown(project.read("a.html", page.encode("cp1251"))) == [
        ("Чай", "One bold & <i>\nTwo\nThree"),
        ("Чай > Sizes", "Cup: Small | Ml: 90"),
    ]


def test_unclosed_paragraphs_are_not_nesting(project):
    assert sum(p.text.count("Line") for p in project.read("a.html", "<p>Line" * 500)) == 500


def test_sphinx_markup_keeps_its_text_and_includes_no_file(project):
    secret = project.write("private.txt", "PRIVATE")
    text = f"""Guide
=====

Call :func:`start` in |name|, see :ref:`the notes <notes>`.

.. |name| replace:: Pumpkit
.. a comment
.. include:: {secret}
.. csv-table::
   :file: {secret}

.. raw:: html

   <b>RAW</b>

Usage
-----

.. py:function:: start(speed)
   :noindex:

   Starts the *pump*.

   .. versionadded:: 2.0 Speed is new.

.. code-block:: sh
   :caption: Shell

   # comment
   run

===== =====
Plan  Price
===== =====
Basic 3
===== =====
"""
    assert shown(project.read("a.rst", text)) == [
        ("Guide", "Call start in Pumpkit, see the notes."),
        (
            "Guide > Usage",
            "start(speed): Starts the pump.\n2.0 Speed is new.\n```\n# comment\nrun\n```\nPlan: Basic | Price: 3",
        ),
    ]


def word_file():
    file = docx.Document()
    file.add_heading("Handbook", 0)
    file.add_heading("Leave", 1)
    file.add_paragraph("# of days:\t25")
    table = file.add_table(2, 3)
    for index, text in enumerate(["Kind", "Days", "Paid", "Sick", "10", "Yes"]):
        table.cell(*divmod(index, 3)).text = text
    file.add_heading("Forms", 2)
    file.add_paragraph("Ask ").add_run("early.").bold = True
    file.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_a_word_file_keeps_headings_and_tables_in_order(project):
    assert shown(project.read("a.DOCX", word_file())) == [
        ("Handbook > Leave", "# of days: 25\nKind: Sick | Days: 10 | Paid: Yes"),
        ("Handbook > Leave > Forms", "Ask early."),
    ]


ROWS = [{"ID": 7, "Title": "Oil", "Body": "# 5 grade; thin.", "Link": "u", "year": 2020}]


def parquet_file(rows):
    parquet.write_table(pyarrow.Table.from_pylist(rows), buffer := io.BytesIO())
    return buffer.getvalue()


TABLES = {
    "a.jsonl": json.dumps(ROWS[0]),
    "wide.jsonl": json.dumps(ROWS[0]).encode("utf-16"),
    "indented.jsonl": json.dumps(ROWS[0], indent=1),
    "a.json": json.dumps({"data": ROWS}),
    "a.csv": 'Export\n\nID;Title;Body;Link;year\n7;Oil;"# 5 grade; thin.";u;2020\n',
    "a.tsv": "ID\tTitle\tBody\tLink\tyear\n7\tOil\t# 5 grade; thin.\tu\t2020\n",
    "a.parquet": parquet_file(ROWS),
}


@pytest.mark.parametrize("name", TABLES)
def test_rows_are_documents(project, name):
    (p,) = project.read(name, TABLES[name])
    text = "# 5 grade; thin." + "\nID: 7 | year: 2020" * name.endswith("sv")  # a spreadsheet shows all its columns
    assert (p.doc, p.title, p.text, p.url, p.meta) == ("7", "Oil", text, "u", {"year": "2020"})


def test_a_chosen_text_column_is_all_that_is_read_and_spoils_no_other_table(project):
    project.write("docs/b.csv", "Part,Price\nLid,4\n")
    passages = project.read("a.csv", "n,reply\n1,Turn it off.\n", {"documents.columns.text": "Reply"})
    assert [p.text for p in passages] == ["Turn it off.", "Part: Lid | Price: 4"]


def test_a_bad_line_stops_no_other_line(project):
    lines = '{"text": "A\u2028a"}\n{"text": oops}\n3\n{"text": "B \\ud800"}\n'
    line = project.refusal("a.jsonl", lines)
    assert line.startswith("a.jsonl, line 2: not valid JSON") and "1 more" in line
    assert [p.text for p in project.build().passages()] == ["A a", "B \ufffd", "Fine."]


def archive(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return buffer.getvalue()


def test_an_archive_is_read_like_a_folder(project):
    files = {"../up.md": "Up.", "bad.pdf": "no", "__MACOSX/x.md": "Junk.", "in.zip": archive({"b/c.txt": "Deep."})}
    assert project.refusal("a.zip", archive(files)).startswith("a.zip/bad.pdf")
    assert [p.doc for p in project.build().passages()] == ["a.zip/in.zip/b/c.txt", "a.zip/up.md", "zz-good.txt"]
    assert not list(project.root.rglob("up.md"))


BAD_FILES = {
    "empty.md": ("", "has no text"),
    "gap.csv": ("id,text\n1,\n2,Here.\n", 'row 2: "text" is empty'),
    "cut.docx": (word_file()[:500], "damaged"),
    "spans.html": ("<table><tr><td rowspan=99 colspan=999>a<td>b" + "<tr>" * 99, "expands past"),
    "other.docx": (archive({"a": "b"}), "damaged"),
    "binary.txt": (bytes(range(256)) * 3 + b"x", "binary"),
    "large.txt": ("x" * 200_000, "limit of 0.1 MB"),
    "deep.html": ("<div>" * 5000 + "x", "limit of 200 levels"),
    "deep.md": ("> " * 300 + "x", "limit of 200 levels"),
    "deep.rst": ("".join(f"{' ' * n}x\n\n" for n in range(300)), "nesting"),
    "deep.json": ("[" * 5000, "limit of 200 levels"),
    "deep.jsonl": ('{"text": ' + "[" * 300 + "]" * 300 + "}", "limit of 200 levels"),
    "deep.zip": (archive({"2.zip": archive({"3.zip": archive({"4.zip": archive({"a.txt": "x"})})})}), "limit of 3"),
    "swells.zip": (archive({"a.txt": "x" * 2_000_000}), "expands to 2.0 MB"),
    "swells.docx": (archive({"word/document.xml": "x" * 2_000_000}), "expands to 2.0 MB"),
    "swells.epub": (archive({"a.xhtml": "x" * 2_000_000}), "expands to 2.0 MB"),
    "swells.pptx": (archive({"ppt/slides/slide1.xml": "x" * 2_000_000}), "expands to 2.0 MB"),
    "boxes.md": ("".join(f"{chr(9) * n}!!! note\n" for n in range(300)), "nesting"),
    "swells.parquet": (parquet_file([{"text": "x" * 1_200_000}]), "expands to"),
    "repeats.parquet": (parquet_file([{"id": n, "text": "x " * 1000} for n in range(1000)]), "expands"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause(project, name):
    content, cause = BAD_FILES[name]
    assert cause in project.refusal(name, content, {"documents.max_file_mb": 0.1, "documents.max_expanded_mb": 1})


MARKUP = [
    *"#*`[]()<>|&\\\n :",
    "\n\n",
    "<table>",
    "<td>",
    "</p>",
    "</html>",
    "<ol>",
    "<li>",
    "---",
    ".. x::",
    "==",
    "a",
]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from(MARKUP), max_size=25))
def test_broken_markup_never_crashes_a_reader(pieces):
    raw = ("Start\n\n" + "".join(pieces)).encode()
    for reader in (read_markdown, read_html, read_rst):
        with contextlib.suppress(DataError):
            assert "Start" in reader(raw, "a", DocumentSettings()).text
