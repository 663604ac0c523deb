import io
import zipfile

import pytest

TRANSITIONAL = "http://schemas.openxmlformats.org/{}/2006/{}"
STRICT = "http://purl.oclc.org/ooxml/{}/{}"


def archive(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return buffer.getvalue()


def relations(*targets, space=TRANSITIONAL):
    kind = space.format("officeDocument", "relationships")
    items = "".join(f'<Relationship Id="r{n}" Type="{kind}/{k}" Target="{t}"/>' for n, (k, t) in enumerate(targets))
    return f'<Relationships xmlns="{TRANSITIONAL.format("package", "relationships")}">{items}</Relationships>'


def word(body, space=TRANSITIONAL, **parts):
    names = f'xmlns:w="{space.format("wordprocessingml", "main")}" xmlns:m="{space.format("officeDocument", "math")}"'
    return archive(
        {
            "_rels/.rels": relations(("officeDocument", "word/document.xml"), space=space),
            "word/_rels/document.xml.rels": relations(*((part, f"{part}.xml") for part in parts), space=space),
            "word/document.xml": f"<w:document {names}><w:body>{body}</w:body></w:document>",
            **{f"word/{part}.xml": f"<w:{part} {names}>{xml}</w:{part}>" for part, xml in parts.items()},
        }
    )


def run(text, looks=""):
    return f'<w:r><w:rPr>{looks}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def p(*runs, looks=""):
    return f"<w:p><w:pPr>{looks}</w:pPr>{''.join(each if '<' in each else run(each) for each in runs)}</w:p>"


def cell(text, looks=""):
    return f"<w:tc><w:tcPr>{looks}</w:tcPr>{p(text)}</w:tc>"


def sign(code):
    return f'<w:r><w:sym w:font="Symbol" w:char="{code}"/></w:r>'


RAISED, TOP, BELOW = '<w:vertAlign w:val="superscript"/>', '<w:vMerge w:val="restart"/>', "<w:vMerge/>"
ROWS = [cell("Lake") + cell("Boat"), cell("North", TOP) + cell("Canoe"), cell("", BELOW) + cell("Dinghy")]
WORD = {
    "symbols": (p("Add 5 ", sign("F06D"), "l at ", sign("F02D"), "4 degrees."), "Add 5 μl at −4 degrees."),
    "symbol font": (p("Add 5 ", run("m", '<w:rFonts w:ascii="Symbol"/>'), "l."), "Add 5 μl."),
    "equation": (
        p("Take ", "<m:oMath><m:r><m:t>3×length</m:t></m:r></m:oMath>", " of rope."),
        "Take 3×length of rope.",
    ),
    "power": (p("2 x 10", run("1", RAISED), run("2", RAISED), " in 4 m", run("2", RAISED)), "2 x 10^12 in 4 m²"),
    "struck": (p("Pay ", run("80", "<w:strike/>"), "95", run(" or not", "<w:vanish/>"), "."), "Pay 95."),
    "drop cap": (p("W", looks='<w:framePr w:dropCap="drop"/>') + p("ind is measured."), "Wind is measured."),
    "tracked changes": (
        p("Pay ", "<w:del><w:r><w:delText>80</w:delText></w:r></w:del>", f"<w:ins>{run('95')}</w:ins>", "."),
        "Pay 95.",
    ),
    "content control": (f"<w:sdt><w:sdtContent>{p('Filled in.')}</w:sdtContent></w:sdt>", "Filled in."),
    "text box": (p(f"<w:r><w:pict><w:txbxContent>{p('Boxed.')}</w:txbxContent></w:pict></w:r>"), "Boxed."),
    "fixed hyphen": (p("FLT", "<w:r><w:noBreakHyphen/></w:r>", "17", "<w:r><w:tab/></w:r>", "ok"), "FLT-17 ok"),
    "wrappers": (
        p(*(f"<w:{tag}>{run(f'{tag} ')}</w:{tag}>" for tag in ("smartTag", "fldSimple", "customXml", "moveTo"))),
        "smartTag fldSimple customXml moveTo",
    ),
    "line ends": (p("One", "<w:r><w:cr/></w:r>", "Two", "<w:r><w:ptab/></w:r>", "Three"), "One\nTwo Three"),
    "merged cells": (
        f"<w:tbl><w:tr><w:trPr><w:tblHeader/></w:trPr>{'</w:tr><w:tr>'.join(ROWS)}</w:tr></w:tbl>",
        "Lake: North | Boat: Canoe\nLake: North | Boat: Dinghy",
    ),
}


@pytest.mark.parametrize("space", [TRANSITIONAL, STRICT], ids=["usual", "strict"])
@pytest.mark.parametrize("case", WORD)
def test_word_is_read_as_it_is_shown(project, case, space):
    body, text = WORD[case]
    assert [passage.text for passage in project.read("a.docx", word(body, space))] == [text]


def test_a_note_stands_beside_what_it_qualifies_and_comments_are_counted(project):
    body = p("Hire is free.", '<w:r><w:footnoteReference w:id="2"/></w:r>', " Book early.")
    notes = f'<w:footnote w:id="2">{p("Not on Sundays.")}</w:footnote>'
    project.write("docs/a.docx", word(body, footnotes=notes, comments=f'<w:comment w:id="1">{p("Sure?")}</w:comment>'))
    corpus = project.build()
    assert [passage.text for passage in corpus.passages()] == ["Hire is free. (Not on Sundays.) Book early."]
    assert corpus.report.unread == {"comments": {"a.docx": 1}}


def test_words_that_the_converter_passes_over_are_counted(project):
    project.write(
        "docs/a.docx", word(p("It is all read.") + f"<w:unheardOf>{run('Not these two words')}</w:unheardOf>")
    )
    assert list(project.build().report.unread.values()) == [{"a.docx": 2}]


def test_clauses_have_the_numbers_that_word_shows(project):
    level = '<w:lvl w:ilvl="{}"><w:start w:val="{}"/><w:numFmt w:val="{}"/><w:lvlText w:val="{}"/></w:lvl>'
    forms = (0, 4, "decimal", "%1."), (1, 1, "decimal", "%1.%2"), (2, 1, "lowerLetter", "(%3)")
    numbering = f'<w:abstractNum w:abstractNumId="0">{"".join(level.format(*form) for form in forms)}</w:abstractNum>'
    numbering += '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    duty = "The member keeps the berth tidy and free of anything that could blow away."
    items = [(0, "Berths"), (1, duty), (2, "Ropes count."), (0, "Leaving"), (1, duty)]
    body = "".join(p(t, looks=f'<w:numPr><w:ilvl w:val="{n}"/><w:numId w:val="1"/></w:numPr>') for n, t in items)
    passages = project.read("a.docx", word(body, numbering=numbering), {"chunking.by": "clause"})
    assert [(each.section, each.text) for each in passages] == [
        ("Berths", f"4. Berths\n4.1 {duty}\n(a) Ropes count."),
        ("Leaving", f"5. Leaving\n5.1 {duty}"),
    ]


def test_each_slide_is_a_page_under_its_own_title(project):
    spaces = ("p", "presentationml", "main"), ("a", "drawingml", "main"), ("r", "officeDocument", "relationships")
    names = " ".join(f'xmlns:{key}="{TRANSITIONAL.format(*parts)}"' for key, *parts in spaces)
    shape = "<p:sp><p:nvSpPr><p:nvPr>{}</p:nvPr></p:nvSpPr><p:txBody><a:p>{}</a:p></p:txBody></p:sp>"
    text = '<a:r><a:rPr baseline="{}"/><a:t>{}</a:t></a:r>'
    slides = [
        shape.format("", text.format(0, "Wear a vest."))
        + shape.format('<p:ph type="title"/>', text.format(0, "Safety")),
        shape.format("", text.format(0, "Up to 10") + text.format(30000, "3") + text.format(0, " visitors.")),
    ]
    listed = '<p:sldIdLst><p:sldId id="256" r:id="r0"/><p:sldId id="257" r:id="r1"/></p:sldIdLst>'
    files = {
        "_rels/.rels": relations(("officeDocument", "ppt/presentation.xml")),
        "ppt/presentation.xml": f"<p:presentation {names}>{listed}</p:presentation>",
        "ppt/_rels/presentation.xml.rels": relations(("slide", "slides/slide0.xml"), ("slide", "slides/slide1.xml")),
    }
    for n, shapes in enumerate(slides):
        files[f"ppt/slides/slide{n}.xml"] = f"<p:sld {names}><p:cSld><p:spTree>{shapes}</p:spTree></p:cSld></p:sld>"
    assert [(each.heading, each.page, each.text) for each in project.read("a.pptx", archive(files))] == [
        ("Safety", 1, "Wear a vest."),
        ("Safety > Slide 2", 2, "Up to 10^3 visitors."),
    ]


def open_document():
    names = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "text", "style"))
    style = '<style:style style:name="T" style:family="text"><style:text-properties style:text-position="super 58%"/>'
    text = '<text:h text:outline-level="1">Ropes</text:h><text:p>10<text:span text:style-name="T">5</text:span> bends.'
    content = f"<office:automatic-styles>{style}</style:style></office:automatic-styles>"
    content += f"<office:body><office:text>{text}</text:p></office:text></office:body>"
    content = f"<office:document-content {names}>{content}</office:document-content>"
    return archive({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})


BOOK = {
    "META-INF/container.xml": '<container><rootfiles><rootfile full-path="b/a.opf"/></rootfiles></container>',
    "b/a.opf": '<package><title>Ropes</title><item id="c" href="part%201.xhtml"/><itemref idref="c"/></package>',
    "b/part 1.xhtml": "<?xml version='1.0'?><html><head><title/></head><body>10<sup>5</sup> bends.</body></html>",
}
OTHERS = {"a.odt": open_document(), "a.epub": archive(BOOK), "Ropes.rtf": r"{\rtf1 10{\super 5} bends.\par}"}


@pytest.mark.parametrize("name", OTHERS)
def test_other_formats_keep_their_powers_too(project, name):
    assert [(each.title, each.text) for each in project.read(name, OTHERS[name])] == [("Ropes", "10^5 bends.")]
