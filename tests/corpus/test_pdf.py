"""PDFs are drawn here piece by piece, so that each test controls where text stands and in what order it comes."""

import io

import pypdfium2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfrag.corpus.readers.pdf import read_pdf
from selfrag.settings.schema import DocumentSettings

FONTS = {"F": "Helvetica", "B": "Helvetica-Bold", "C": "Courier"}
SCAN = "q 612 0 0 792 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID x EI Q"
NO_OCR = {"documents.ocr": False}


def at(x, y, *lines, size=10, font="F"):
    return "".join(f"BT /{font} {size} Tf {x} {y - 13 * n} Td ({line}) Tj ET\n" for n, line in enumerate(lines))


def rule(x0, y0, x1, y1):
    return f"{x0} {y0} m {x1} {y1} l S\n"


def row(y, *cells, font="F"):
    return "".join(at(55 + 120 * n, y, cell, font=font) for n, cell in enumerate(cells) if cell)


def pdf(*pages, trailer="", page="", catalog=""):
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(pages)))
    fonts = "".join(f"/{key}<</Type/Font/Subtype/Type1/BaseFont/{name}>>" for key, name in FONTS.items())
    objects = [f"<</Type/Catalog/Pages 2 0 R{catalog}>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for n, stream in enumerate(pages):
        own = f"/MediaBox[0 0 612 792]/Resources<</Font<<{fonts}>>>>/Contents {4 + 2 * n} 0 R{page}"
        objects += [f"<</Type/Page/Parent 2 0 R{own}>>", f"<</Length {len(stream)}>>stream\n{stream}\nendstream"]
    body = "".join(f"{n} 0 obj\n{value}\nendobj\n" for n, value in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R{trailer}>>\n%%EOF".encode()


def blocks(*pages, **options):
    return [block for block in read_pdf(pdf(*pages, **options), "a.pdf", DocumentSettings()).blocks if block != "\f"]


def test_a_pdf_is_read_to_its_last_page_and_its_scanned_pages_are_counted(project):
    project.write("docs/a.pdf", pdf(at(50, 700, "Oil it."), "", SCAN, at(50, 700, "# of bolts: 42.")))
    corpus = project.build(NO_OCR)
    assert [(p.page, p.text) for p in corpus.passages()] == [(1, "Oil it."), (4, "# of bolts: 42.")]
    assert corpus.report.unread == {"scanned pages, which need OCR": {"a.pdf": 1}}


def test_a_citation_names_its_section_and_page_under_a_real_title(project):
    first = at(50, 720, "Boat club rules", size=20) + at(50, 680, "Mooring", size=14)
    first += at(50, 660, "Every boat is tied up at both ends before its crew leaves.")
    second = at(50, 700, "Winter", font="B") + at(50, 680, "Masts come down by the last day of October.")
    passages = project.read("a.pdf", pdf(first, second, trailer="/Info<</Title(PowerPoint Presentation)>>"))
    assert [(p.heading, p.page) for p in passages] == [
        ("Boat club rules > Mooring", 1),
        ("Boat club rules > Mooring > Winter", 2),
    ]


def test_running_heads_are_dropped_and_a_sentence_stays_whole_across_pages(project):
    bodies = ["Keys are lent at the office. A key that is not back is charged for after", "30 days. Ask first.", "End."]
    pages = [
        at(50, 760, "Boat club") + at(50, 700, text) + at(50, 30, f"Members only. Sheet {n + 7} of 12")
        for n, text in enumerate(bodies)
    ]
    assert [(p.page, p.text) for p in project.read("a.pdf", pdf(*pages))] == [
        (1, f"{bodies[0]} 30 days."),
        (2, "Ask first."),
        (3, "End."),
    ]


def test_a_first_line_that_counts_along_with_the_pages_is_no_running_head():
    pages = [at(50, 750, f"Gate {n} is shut at night.", "It opens at six.") for n in range(1, 5)]
    assert " ".join(blocks(*pages)).count("is shut at night") == 4


@pytest.mark.parametrize(
    ("end", "start", "word"),
    [
        ("regis-", "tration", "registration"),
        ("Ober-", "schwaben", "Oberschwaben"),
        ("out-", "side", "outside"),
        ("load-", "bearing", "load-bearing"),
        ("re-", "count", "re-count"),
        ("FLT-", "17", "FLT-17"),
        ("8-", "12", "8-12"),
        ("sync -", "quiet", "sync -quiet"),
        ("pre-", "and post-sale", "pre- and post-sale"),
    ],
)
def test_a_hyphen_at_a_lines_end_goes_only_where_it_breaks_a_word(end, start, word):
    (text,) = blocks(at(50, 700, f"This line is long enough to be wrapped at {end}", f"{start} and then it ends."))
    assert f" {word} " in text


def test_each_value_of_a_table_with_no_rules_has_its_column_also_on_the_next_page():
    first = row(700, "Berth", "Summer", "Winter", "Crane") + row(682, "Inner", "", "90", "15")
    first += row(664, "Outer", "70", "", "12") + row(651, "pontoon")
    assert blocks(first, row(600, "Buoy", "40", "", "9")) == [
        "Berth: Inner | Winter: 90 | Crane: 15",
        "Berth: Outer pontoon | Summer: 70 | Crane: 12",
        "Berth: Buoy | Summer: 40 | Crane: 9",
    ]


def test_a_grid_gives_merged_and_wrapped_cells_to_their_rows():
    grid = "".join(rule(x, 630, x, 712) for x in (50, 170, 290, 410))
    grid += "".join(rule(x, y, 410, y) for x, y in ((50, 712), (50, 695), (170, 662), (50, 630)))
    cells = row(700, "Lake", "Boat", "Fee", font="B") + at(55, 660, "North") + at(175, 682, "Canoe with", "Paddles")
    cells += at(295, 675, "8") + row(645, "", "Dinghy", "20")
    assert blocks(grid + cells) == [
        "Lake: North | Boat: Canoe with Paddles | Fee: 8",
        "Lake: North | Boat: Dinghy | Fee: 20",
    ]


def test_columns_are_read_in_turn_in_whatever_order_they_were_drawn():
    left = ["Oars are kept in the long shed and", "must be rinsed after each outing in", "salt water."]
    right = ["Sails dry in the loft above it and", "are folded by the crew that used", "them last."]
    by_row = "".join(at(50, 700 - 13 * n, left[n]) + at(320, 700 - 13 * n, right[n]) for n in range(3))
    assert blocks(by_row) == blocks(at(50, 700, *left) + at(320, 700, *right)) == [" ".join(left), " ".join(right)]


def test_powers_notes_struck_text_drop_caps_and_code():
    power = "BT /F 10 Tf 50 700 Td (It lasts 10) Tj /F 7 Tf 4 Ts (7) Tj /F 10 Tf 0 Ts ( turns.) Tj ET\n"
    marked = "BT /F 10 Tf 50 660 Td (Hire is free.) Tj /F 7 Tf 4 Ts (1) Tj 0 Ts ET\n"
    struck = at(50, 620, "80 95 euros a year.") + rule(50, 623, 61, 623)
    drop = at(50, 567, "W", size=28) + at(77, 580, "ind is measured daily.")
    code = at(50, 520, "if wet:", font="C") + at(62, 507, "dry", font="C")
    foot = "BT /F 5 Tf 50 200 Td 3 Ts (1) Tj /F 8 Tf 0 Ts ( Not on Sundays.) Tj ET\n"
    assert blocks(power + marked + struck + drop + code + foot) == [
        "It lasts 10^7 turns.",
        "Hire is free. (Not on Sundays.)",
        "95 euros a year.",
        "Wind is measured daily.",
        "```\nif wet:\n  dry\n```",
    ]


def test_a_page_that_lies_on_its_side_is_read_upright():
    table = row(500, "Berth", "Summer", "Winter") + row(482, "Inner", "", "90")
    assert blocks(f"0 1 -1 0 600 0 cm {table}") == ["Berth: Inner | Winter: 90"]


def test_a_filled_form_has_its_values_beside_their_labels():
    field = "<</Type/Annot/Subtype/Widget/FT/Tx/T(f)/V(310 euros)/Rect[150 695 300 712]>>"
    form = {"page": f"/Annots[{field}]", "catalog": f"/AcroForm<</Fields[{field}]>>"}
    assert blocks(at(50, 700, "Yearly dues:"), **form) == ["Yearly dues: 310 euros"]


LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>/ID[<00><00>]"
BAD_FILES = {"has no text": pdf(""), "needs OCR": pdf(SCAN), "encrypted": pdf(at(9, 9, "Text."), trailer=LOCK)}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_pdf_is_named_with_its_cause(project, cause):
    assert cause in project.refusal("a.pdf", BAD_FILES[cause], NO_OCR)


def test_a_page_whose_letters_are_drawn_as_paths_needs_ocr_too(project):
    assert "needs OCR" in project.refusal("a.pdf", pdf("50 50 m 54 58 l 58 50 l f\n" * 200), NO_OCR)


def test_a_picture_too_small_for_a_scan_is_counted_and_a_broken_one_named(project):
    pytest.importorskip("rapidocr")
    pypdfium2.PdfDocument(pdf(""))[0].render(scale=0.1).to_pil().save(logo := io.BytesIO(), "PNG")
    project.write("docs/logo.png", logo.getvalue())
    assert "not a picture" in project.refusal("a.png", "no")
    assert project.build().report.unread == {"pictures with no text": {"logo.png": 1}}


def test_a_scan_is_read_with_the_ocr_extra(project):
    pytest.importorskip("rapidocr")
    page = pypdfium2.PdfDocument(pdf(at(50, 700, "The slipway closes at 7 in winter.", size=14)))[0]
    page.render(scale=2, crop=(30, 560, 300, 0)).to_pil().save(scan := io.BytesIO(), "PDF", resolution=200)
    (passage,) = project.read("a.pdf", scan.getvalue())
    assert (passage.page, passage.text) == (1, "The slipway closes at 7 in winter.")


PLACES = st.tuples(st.sampled_from([50, 170, 200, 320]), st.integers(0, 14), st.sampled_from("FBC"), st.booleans())


@settings(derandomize=True, deadline=None, max_examples=120)
@given(st.lists(PLACES, min_size=1, max_size=25, unique_by=lambda place: place[:2]), st.integers(0, 4))
def test_no_layout_loses_a_word(places, boxes):
    page = "".join(f"{45 + 120 * (n % 2)} {558 - 39 * (n // 2)} 120 39 re S\n" for n in range(boxes))
    for n, (x, line, font, is_long) in enumerate(places):
        page += at(x, 600 - 13 * line, f"w{n}x" + " and so on it goes" * (is_long and x != 170), font=font)
    text = " ".join(blocks(page))
    assert [n for n in range(len(places)) if f"w{n}x" not in text] == []
