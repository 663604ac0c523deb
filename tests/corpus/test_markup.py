"""What a reader of a page sees is what the model gets."""

import pytest

HEAD = "<tr><th>Lake<th>Boat<th>Fee"
CASES = {
    "powers.html": (
        "<p>10<sup>-3</sup> g of H<sub>2</sub>O costs $90<sup>2</sup> on the 1<sup>st</sup>, or 2<sup>n+1</sup>.",
        "10^-3 g of H2O costs $90 [2] on the 1st, or 2^(n+1).",
    ),
    "powers.md": ("Good for 10<sup>5</sup> bends.", "Good for 10^5 bends."),
    "powers.rst": ("Good for 10\\ :sup:`5` bends [#]_.\n\n.. [#] If dry.", "Good for 10^5 bends (If dry.)."),
    "struck.md": ("Pay in ~~ten~~ five days.\n\n~~Or never.~~", "Pay in five days."),
    "struck.html": (
        "<style>.c1{text-decoration:line-through}</style><p>Pay <s>80</s><b>95</b><span class=c1>0</span> euros.",
        "Pay 95 euros.",
    ),
    "hidden.html": (
        '<p hidden>A<p style=display:none>B<div id="cookie-banner">C</div><p>Shown.<div class="accordion" hidden>Too.',
        "Shown.\nToo.",
    ),
    "cookies.html": ('<section id="cookies"><p>We set two.</section>', "We set two."),
    "spans.html": (
        f"<table>{HEAD}<tr><td rowspan=2>North<td>Canoe<td>8<tr><td><td>20<tr><td colspan=3>Fees are daily.</table>",
        "Lake: North | Boat: Canoe | Fee: 8\nLake: North | Fee: 20\nFees are daily.",
    ),
    "two headers.html": (
        "<table><tr><th rowspan=2>Boat<th colspan=2>Fee<tr><th>Day<th>Week<tr><td>Canoe<td>8<td>40</table>",
        "Boat: Canoe | Fee Day: 8 | Fee Week: 40",
    ),
    "groups.html": (
        f"<table>{HEAD}<tr><td colspan=3>Winter<tr><td>North<td>Canoe<td>8</table>",
        "Winter\nWinter | Lake: North | Boat: Canoe | Fee: 8",
    ),
    "no header.html": ("<table><tr><td>1<td>2<td>3<tr><td>4<td><td>6</table>", "1 | 2 | 3\n4 | – | 6"),
    "names and values.html": ("<table><tr><td>Hull<td>Oak<tr><td>Mast<td>9 m</table>", "Hull | Oak\nMast | 9 m"),
    "wiki.html": (
        '<ac:structured-macro><ac:parameter ac:name="language">sh</ac:parameter><ac:plain-text-body>'
        '<![CDATA[a <in >out]]></ac:plain-text-body></ac:structured-macro><p>Lit: <img src="y.svg" alt="(tick)">',
        "```\na <in >out\n```\nLit: (tick)",
    ),
    "encyclopedia.html": (
        '<main><header><h1>Oar</h1><div class="vector-dropdown">9 languages</div></header>'
        '<p>An oar rows.<sup class="reference"><a href="#c">[1]</a></sup></main>',
        "An oar rows.",
    ),
    "tabs.html": (
        '<div><div role="tablist"><button role="tab">Sail</button><button role="tab">Oar</button></div>'
        '<div role="tabpanel"><p>Dock 1.</div><div role="tabpanel" hidden><p>Dock 2.</div></div>',
        "Sail: Dock 1.\nOar: Dock 2.",
    ),
    "line numbers.html": (
        '<pre><span class="linenos">1</span>lock open\n<span class="linenos">2</span>  lock fill</pre>',
        "```\nlock open\n  lock fill\n```",
    ),
    "components.mdx": (
        "import {\n  Tab,\n} from 'x';\n\n{/* old */}\n<Tabs>\n    <Tab label=\"Sail\" on={() => 1}>\n    Dock **1**.\n"
        "    </Tab>\n</Tabs>\n\n:::tip\nWrite `<Tab>`.\n:::\n\n```js\nimport a from 'b';\n```\n",
        "Sail: Dock 1.\nTip: Write <Tab>.\n```\nimport a from 'b';\n```",
    ),
    "mkdocs.md": (
        '!!! note\n\n    Bring **it**.[^g]\n\n    === "Sail"\n\n        1. Rig\n        2. Go\n\nEnd.\n\n[^g]: Any.',
        "Note: Bring it. (Any.)\nSail:\n1. Rig\n2. Go\nEnd.",
    ),
    "terms.html": (
        "<dl><dt>-q</dt><dt>--quiet</dt><dd><p>Say less.</dd><div><dt>Is it free?<dd>Yes.</div><dt>Hull:<dd>Oak"
        "<dt>Mast</dt><dt>Keel</dl>",
        "-q, --quiet: Say less.\nIs it free? Yes.\nHull: Oak\nMast\nKeel",
    ),
    "terms.rst": ("Hull\n   Oak.\n\n-q, --quiet  Say less.", "Hull: Oak.\n-q, --quiet: Say less."),
    "contents.html": ('<div class="toc"><dl><dt><a href="#a">Oars</a></dl></div><p>An oar rows.', "An oar rows."),
    "fences.md": ("````\n```\n!!! note\n# kept\n```\n````", "````\n```\n!!! note\n# kept\n```\n````"),
}


@pytest.mark.parametrize("name", CASES)
def test_markup_is_read_as_it_is_shown(project, name):
    source, text = CASES[name]
    assert [passage.text for passage in project.read(name, source)] == [text]


def test_a_sites_banner_is_not_the_title_and_its_copies_are_not_read(project):
    page = '<title>Tides</title><header><h1>Club</h1><a href="/">Home</a></header><p>High at six.<footer>Legal</footer>'
    project.write("docs/_sources/tides.rst.txt", "High at six.")
    project.write("docs/search/search_index.json", '{"docs": [{"text": "High at six."}]}')
    assert [p.content for p in project.read("tides.html", page)] == ["Tides\nHigh at six."]
    report = project.build().report
    assert (len(report.unread["second copies in a built site"]), report.skipped) == (2, ())


def test_each_part_of_a_long_row_has_its_label_and_its_columns_name(project):
    rules = " ".join(f"Rule {n} holds all year." for n in range(12))
    source = f"| Lake | Rules | Fee |\n|-|-|-|\n| North | {rules} | 8 |\n| South | None | 9 |"
    lines = [line for p in project.read("a.md", source, {"chunking.words": 30}) for line in p.text.split("\n")]
    assert len(lines) > 3 and all(line.startswith("Lake: North | Rules: Rule ") for line in lines[:-1])
    assert lines[-2].endswith("year. | Fee: 8") and lines[-1] == "Lake: South | Rules: None | Fee: 9"
    assert sum(line.count("holds all year.") for line in lines) == 12


@pytest.mark.parametrize("by", ["sentence", "heading", "clause"])
def test_long_code_is_cut_between_lines_and_stays_with_its_introduction(project, by):
    code = [f"{'  ' * (n % 3)}# step {n}" for n in range(20)]
    source = "Nothing here but a sentence of ten words in all.\n\nRun this:\n\n```\n" + "\n".join(code) + "\n```"
    texts = [p.text for p in project.read("a.md", source, {"chunking.words": 20, "chunking.by": by})]
    assert texts[1].startswith("Run this:\n```\n# step 0\n") and all(text.count("```") == 2 for text in texts[1:])
    assert [line for text in texts for line in text.split("\n") if "#" in line] == code


LONG = " ".join(f"Rule {n} holds all year." for n in range(6))


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.html", f"<h1>Locks</h1><h2>Keys</h2><dl><dt>wait<dd>{LONG}<dt>size<dd>{LONG} Or 2.</dl><p>That is all."),
        (
            "a.rst",
            f"Locks\n=====\n\nKeys\n----\n\nwait\n   {LONG}\n\n.. option:: size\n\n   {LONG} Or 2.\n\nThat is all.",
        ),
    ],
)
def test_a_long_definition_is_a_subsection_that_ends_with_it(project, name, source):
    assert [(p.section, p.text) for p in project.read(name, source)] == [
        ("Keys > wait", LONG),
        ("Keys > size", f"{LONG} Or 2."),
        ("Keys", "That is all."),
    ]


def test_definitions_nest_and_a_later_heading_is_not_under_one(project):
    source = f"<h1>Locks</h1><dl><dt>Gate<dd>{LONG}<dl><dt>open()<dd>{LONG} Go.</dl>Shut.</dl><h4>Fees</h4>Free."
    assert [(p.section, p.text[-5:]) for p in project.read("a.html", source)] == [
        ("Gate", "year."),
        ("Gate > open()", ". Go."),
        ("Gate", "Shut."),
        ("Fees", "Free."),
    ]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.html", "<h1>Locks</h1><h2>Fees</h2><div class=note><h3>Note</h3><p>Cash only.</div><p>Pay at the gate."),
        ("a.md", "# Locks\n\n## Fees\n\n> #### Note\n> Cash only.\n\nPay at the gate."),
    ],
)
def test_the_text_after_a_note_is_not_under_its_title(project, name, source):
    assert [(p.section, p.text) for p in project.read(name, source)] == [("Fees", "Note: Cash only.\nPay at the gate.")]


def test_the_heading_of_an_aside_ends_with_it(project):
    source = "<h1>Locks</h1><h2>Fees</h2><aside><h3>In 1900</h3>A penny.</aside><p>A pound."
    assert [(p.section, p.text) for p in project.read("a.html", source)] == [
        ("Fees > In 1900", "A penny."),
        ("Fees", "A pound."),
    ]


def test_a_label_stays_with_the_text_that_it_names(project):
    first, second = (f"The {name} lock is open on all days but for Sundays in winter." for name in ("upper", "lower"))
    source = f"**Upper lock**\n\n{first}\n\n**Lower lock**\n\n{second}"
    texts = [p.text for p in project.read("a.md", source, {"chunking.words": 20})]
    assert texts == [f"Upper lock\n{first}", f"Lower lock\n{second}"]


def test_a_heading_that_links_to_the_table_of_contents_is_read(project):
    source = '<h1>FAQ</h1><h2><a class="toc-backref" href="#id2" role="doc-backlink">Is it free?</a></h2><p>Yes.'
    assert [(p.section, p.text) for p in project.read("a.html", source)] == [("Is it free?", "Yes.")]


def test_a_sites_name_and_a_link_to_the_source_are_in_no_heading(project):
    entry = f'<dl><dt>shut(gate)<a href="m.html"><span class="viewcode-link">[source]</span></a></dt><dd>{LONG}</dl>'
    page = f'<div><h1><a href="../index.html">Canal docs</a></h1></div><h1>Locks</h1>{entry}'
    assert [passage.heading for passage in project.read("a.html", page)] == ["Locks > shut(gate)"]
