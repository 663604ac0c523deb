"""HTML pages as a browser shows them, less the site around them; also EPUB, and the HTML that Markdown renders to."""

import io
import posixpath
import re
from html import escape
from itertools import groupby
from typing import Any
from urllib.parse import unquote

from lxml import etree

from selfrag.corpus.encoding import decode_text
from selfrag.corpus.readers.archives import open_archive, parse_xml
from selfrag.corpus.readers.inline import END, LOWERED, RAISED, formula, note, plain
from selfrag.corpus.readers.outline import HIDDEN, PICTURES, STRUCK, Cell, Outline
from selfrag.settings.schema import DocumentSettings

BLOCKS = frozenset(
    "address article aside blockquote body caption center dd details div dl dt fieldset figcaption figure footer form "  # noqa: SIM905
    "h1 h2 h3 h4 h5 h6 header hr li main ol p pre section summary table tbody td tfoot th thead tr ul".split()
)
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_NO_TEXT = {"head", "title", "script", "style", "template", "noscript", "nav", "svg", "iframe", "select", "dialog"}
_FURNITURE_ROLES = {"navigation", "banner", "contentinfo", "search", "dialog", "alertdialog", "doc-backlink"}
_FURNITURE = re.compile(
    r"(?:^| )(?:cookies?|linenos?|linenodiv|line-number|ln|lnt|headerlink|breadcrumbs?|skip-link|copybtn|noprint"
    r"|nav(?:igation|header|footer|bar)?|sphinxsidebar|site-(?:header|footer)|toc|toctree-wrapper"
    r"|viewcode-link|footnote-back\w*|fn-bracket|navbox|catlinks|vector-(?:dropdown|page-toolbar)|mw-(?:portlet|editsection|jump-link"
    r"|cite-backlink)|interlanguage-link)(?: |$)|(?:cookie|consent|gdpr)[-_]*(?:banner|notice|bar\b|consent|popup)"
)
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden|mso-hide\s*:\s*all")
_HIDING_CLASSES = re.compile(r"(?:^| )(?:hidden|d-none)(?: |$)(?!.*(?::|d-\w\w-)(?:block|flex|inline|grid|table))")
# What a click brings into view is part of the page.
_FOLDED = re.compile(r"\btab|tab\b|accordion|collaps|expand|answer|faq|panel|until-found")
_ADMONITION = re.compile(r"\W*(?:note|tip|hint|important|caution|warning|danger)\W*", re.IGNORECASE)
_CHARSET = re.compile(rb"""(?:<meta[^<>]{0,200}?charset|<\?xml[^<>]{0,50}?encoding)\s*=\s*["']?([\w-]+)""", re.I)
_CDATA = re.compile(r"<!\[CDATA\[((?:(?!<!\[CDATA\[).)*?)\]\]>", re.DOTALL)
_TABS_AND_PANELS = etree.XPath(
    "//*[@role='tablist' or @role='tabpanel' or contains(@class, 'tabbed-labels') or contains(@class, 'tabbed-block')]"
)
_IS_A_LINK = "a[@href][not(contains(@href, '#'))][normalize-space() = normalize-space(..)]"
_MAX_NOTE_USES = 20


def read_html(raw: bytes, name: str, limits: DocumentSettings) -> Outline:
    outline = Outline(name, limits)
    root = parse(_decode(raw, name, limits), outline)
    _Walk(outline, root).read(_content(root))
    outline.url = root.xpath("string(//link[@rel='canonical']/@href)")
    title = plain(root.findtext("head/title", ""))
    if not any(block.startswith("# ") for block in outline.blocks) and (outline.first_heading or "\0") not in title:
        outline.title = title
    return outline


def read_epub(raw: bytes, name: str, limits: DocumentSettings) -> Outline:
    outline = Outline(name, limits)
    with open_archive(io.BytesIO(raw), name, limits.max_expanded_mb * 1e6) as book:
        path = parse_xml(book.read("META-INF/container.xml")).find(".//{*}rootfile").get("full-path")
        package = parse_xml(book.read(path))
        outline.title = package.findtext(".//{*}title", "")
        files = {item.get("id"): unquote(item.get("href")) for item in package.iter("{*}item")}
        for key in dict.fromkeys(item.get("idref") for item in package.iter("{*}itemref")):
            chapter = book.read(posixpath.normpath(posixpath.join(posixpath.dirname(path), files[key])))
            add_html(_decode(chapter, name, limits), outline)
    return outline


def add_html(text: str, outline: Outline) -> None:
    """Add all of a piece of HTML, which has no site around it."""
    root = parse(text, outline)
    _Walk(outline, root).read(root)


def _decode(raw: bytes, name: str, limits: DocumentSettings) -> str:
    declared = _CHARSET.search(raw[:4096])
    return decode_text(raw, name, limits.encoding or (declared[1].decode() if declared else ""))


def parse(text: str, outline: Outline) -> Any:
    """The root element. Parsing stops as soon as the nesting passes its limit."""
    parser = etree.HTMLPullParser(("start", "end"), encoding="utf-8", huge_tree=True, remove_comments=True)
    data, depth = _CDATA.sub(lambda match: escape(match[1]), text).strip().encode() or b"<p>", 0
    for start in range(0, len(data), 1 << 16):
        parser.feed(data[start : start + (1 << 16)])
        for event, _ in parser.read_events():
            outline.check_depth(depth := depth + (1 if event == "start" else -1))
    root = parser.close()
    return etree.Element("html") if root is None else root


def _content(root: Any) -> Any:
    """The page's one main part, or else the page without the site's banner and footer."""
    if len(mains := root.xpath("(//main | //*[@role='main'])[not(ancestor::main or ancestor::*[@role='main'])]")) == 1:
        return mains[0]
    outside = "[not(ancestor::article or ancestor::section or ancestor::blockquote)]"
    for part in root.xpath(f"(//footer | //header[.//a[not(starts-with(@href, '#'))] or //article]){outside}"):
        part.set("role", "banner")
    # With no such markup, the site's name is a first heading that links home, above the page's own.
    if len(tops := root.xpath("//h1")) > 1 and tops[0].xpath(_IS_A_LINK):
        tops[0].set("role", "banner")
    return root


class _Walk:
    def __init__(self, outline: Outline, root: Any) -> None:
        self._outline = outline
        self._words: list[str] = []
        self._notes: dict[Any, str] = {}
        # Only rules for one class or id, outside any @media: word processors export their formatting so.
        sheet = re.sub(r"@media[^{@]*+\{(?:[^{}]*+\{[^{}]*+\})*+", "}", "}".join(root.xpath("//style/text()")))
        rules = (rule.rpartition("{") for rule in sheet.lower().split("}"))
        self._styles = {name.strip(): style for names, _, style in rules for name in names.split(",")}
        self._label_tabs(root)
        self._find_notes(root)

    def _label_tabs(self, root: Any) -> None:
        """A row of tabs is followed by as many panels, which may hold rows of their own."""
        rows: list[tuple[Any, list[Any], list[Any]]] = []
        for element in _TABS_AND_PANELS(root):
            if element.get("role") == "tablist" or "tabbed-labels" in element.get("class", ""):
                rows.append((element, element.xpath(".//*[@role='tab'] | label"), []))
            elif rows:
                tabs, labels, panels = rows[-1]
                panels.append(element)
                if len(panels) == len(labels):
                    for label, panel in zip(labels, panels, strict=True):
                        panel.set("data-tab", plain(self._flat(label, bare=True)))
                    tabs.set("role", "navigation")
                    rows.pop()

    def _find_notes(self, root: Any) -> None:
        """A footnote is read in the place of its mark, and not where it stands."""
        marks = root.xpath("//a[starts-with(@href, '#')][contains(concat(@role, @class, ../@class), 'note')]")
        marks += root.xpath("//a[@*[name()='epub:type']='noteref']")
        targets = {f"#{element.get('id')}": element for element in root.xpath("//*[@id]")} if marks else {}
        uses: dict[Any, list[Any]] = {}
        for mark in marks:
            kind = " ".join([*mark.attrib.values(), mark.getparent().get("class", "")])
            if re.search("note-?ref", kind) and (target := targets.get(mark.get("href"))) is not None:
                uses.setdefault(target, []).append(mark)
        texts = {target: re.sub(r"^\s*\[?\d+\]?\s\s+", "", self._flat(target, bare=True)) for target in uses}
        for target, its_marks in uses.items():
            target.set("role", "doc-backlink")
            for mark in its_marks[:_MAX_NOTE_USES]:
                self._notes[mark.getparent() if mark.getparent().tag == "sup" else mark] = note(texts[target])

    def read(self, element: Any) -> None:
        self._visit(element)
        self._flush()

    def _flush(self) -> None:
        if self._words:
            self._outline.paragraph("".join(self._words))
            self._words.clear()

    def _instead(self, element: Any) -> str | None:
        """The text of an element that does not show as its content, which is empty if it does not show at all."""
        tag = element.tag
        if tag in _NO_TEXT or not isinstance(tag, str):
            return ""
        if element in self._notes:
            return self._notes[element]
        style = ""
        if element.attrib and tag not in ("html", "body", "main"):
            classes, key, role = (element.get(name, "").lower() for name in ("class", "id", "role"))
            if role == "doc-backlink" and "toc-backref" in classes:
                return None  # docutils links a heading's own words to the table of contents
            names = f"{classes} {key}" if tag == "div" and "section" not in classes else classes
            if role in _FURNITURE_ROLES or _FURNITURE.search(names) or (tag, classes) == ("sup", "reference"):
                return ""
            selectors = (f"#{key}", *(f"{owner}.{name}" for name in classes.split() for owner in ("", tag)))
            style = ";".join([element.get("style", "").lower(), *(self._styles.get(name, "") for name in selectors)])
            is_hidden = "hidden" in element.attrib or _HIDING.search(style) or _HIDING_CLASSES.search(classes)
            if is_hidden and not _FOLDED.search(f"{classes} {key} {role} {element.get('hidden')}"):
                self._outline.unread[HIDDEN] += any(map(str.strip, element.itertext()))
                return ""
            if element.get("aria-hidden") == "true" and tag in ("i", "span") and "katex" in classes:
                return ""
        if tag in ("del", "s", "strike") or "line-through" in style:
            self._outline.unread[STRUCK] += 1
            return ""
        if tag in ("sup", "sub") or (style and re.search(r"vertical-align\s*:\s*su", style)):
            return (RAISED if tag == "sup" or "super" in style else LOWERED) + self._flat(element, bare=True) + END
        return self._special(element, tag) if tag not in BLOCKS else None

    def _special(self, element: Any, tag: str) -> str | None:
        match tag:
            case "a" if (element.text or "").strip() in ("¶", "#", "§"):
                return ""
            case "img":
                words = element.get("alt", element.get("title"))
                if words is None or re.fullmatch(r"\S+\.\w{3,4}|image|img", words, re.IGNORECASE):
                    self._outline.unread[PICTURES] += 1
                    return " "
                return f" {words} "
            case "input" if element.get("type") == "checkbox" and "hidden" not in element.attrib:
                return "☑ " if "checked" in element.attrib else "☐ " * ("id" not in element.attrib)
            case "math" if latex := element.get("alttext") or element.findtext(".//annotation"):
                return formula(latex)
            case "msup" | "mfrac" if len(element) == 2:
                first, second = (self._flat(part, bare=True) for part in element)
                return f"{first}^({second})" if tag == "msup" else f"({first})/({second})"
            case "label" | "button":
                return f" {self._flat(element, bare=True)} "
            # Confluence's storage format.
            case "ac:parameter":
                return f"{element.text or ''} " if element.get("ac:name") == "title" else ""
            case "ac:emoticon":
                return f" ({element.get('ac:name')}) "
            case "ri:page" if element.getnext() is None:
                return element.get("ri:content-title")
        return None

    def _flat(self, element: Any, bare: bool = False, gap: str = " ") -> str:
        """An element's text. ``bare`` takes it even if the element itself would be shown another way."""
        if not bare and (text := self._instead(element)) is not None:
            return text
        inner = "".join(self._flat(child, gap=gap) + (child.tail or "") for child in element)
        text = (element.text or "") + inner
        if element.tag == "br" or (element.tag in BLOCKS and not bare):
            return f" {text} " if gap == " " else text.removesuffix("\n") + "\n"
        return text

    def _visit(self, element: Any) -> None:
        tag = element.tag
        if (text := self._instead(element)) is not None:
            self._words.append(text)
            return
        if is_block := tag in BLOCKS or tag in ("br", "ac:plain-text-body"):
            self._flush()
        if label := element.get("data-tab"):
            self._outline.lead(f"{label}:")
        if tag in _HEADINGS and _titles_an_admonition(element):
            self._outline.lead(f"{plain(self._flat(element, bare=True)).rstrip(':')}:")
        elif tag in _HEADINGS:
            self._outline.heading(int(tag[1]), self._flat(element, bare=True))
        elif tag == "table" and not _is_layout(element):
            self._table(element)
        elif tag in ("aside", "blockquote"):
            with self._outline.inset():
                self._children(element)
                self._flush()
        elif tag == "dl" or (tag == "div" and element.getparent().tag == "dl"):
            self._definitions(element)
        elif tag in ("pre", "ac:plain-text-body"):
            self._outline.code(self._flat(element, bare=True, gap="\n"))
        else:
            self._children(element)
        if is_block:
            self._flush()

    def _children(self, element: Any) -> None:
        self._words.append(element.text or "")
        number = _count(element, "start", 10**9) if element.tag == "ol" else 0
        for child in element:
            if is_step := number and child.tag == "li":
                self._flush()
                kind, number = element.get("type", ""), _count(child, "value", 10**9, number)
                self._outline.lead(f"{chr(ord(kind) + number - 1) if kind in ('a', 'A') and number < 27 else number}.")
                number += 1
            self._visit(child)
            if is_step:
                self._outline.lead("")
            self._words.append(child.tail or "")

    def _definitions(self, element: Any) -> None:
        """Terms in a row share the definitions that follow them."""
        self._words.append(element.text or "")
        terms: list[str] = []
        for tag, group in groupby(element, lambda child: child.tag):
            children = list(group)
            self._flush()
            if tag == "dt":
                terms = [term for child in children if (term := plain(self._flat(child) + (child.tail or "")))]
                continue
            words = sum(len("".join(child.itertext()).split()) for child in children if tag == "dd")
            with self._outline.definition(", ".join(terms), words):
                for child in children:
                    self._visit(child)
                    self._words.append(child.tail or "")
                self._flush()
            terms = []
        for term in terms:
            self._outline.paragraph(term)

    def _table(self, table: Any) -> None:
        for caption in table.iter("caption"):
            self._outline.paragraph(self._flat(caption))
        rows = [row.iterchildren("td", "th") for row in table.iter("tr") if self._instead(row) is None]
        self._outline.table([list(map(self._cell, row)) for row in rows])

    def _cell(self, cell: Any) -> Cell:
        text = self._flat(cell)
        bold = cell.find(".//b") if cell.find(".//strong") is None else cell.find(".//strong")
        is_bold = bold is not None and "".join(bold.itertext()).strip() == text.strip()
        in_head = cell.getparent().getparent().tag == "thead"
        is_header = cell.tag == "th" or in_head or (is_bold and cell.getparent().getprevious() is None)
        return Cell(text, is_header, _count(cell, "rowspan", 65534), _count(cell, "colspan", 1000))


def _count(element: Any, attribute: str, most: int, default: int = 1) -> int:
    value = element.get(attribute, "").strip()
    return min(max(int(value), 1), most) if re.fullmatch(r"[0-9]{1,9}", value) else default


def _titles_an_admonition(heading: Any) -> bool:
    """Such as "Note", in a box of its own. The text after that box is not under it."""
    box, title = heading.getparent(), "".join(heading.itertext())
    if not (box.tag in ("div", "aside", "blockquote") and _ADMONITION.fullmatch(title)):
        return False
    return len(list(box.iter(*_HEADINGS))) == 1 and "".join(box.itertext()).strip() != title.strip()


def _is_layout(table: Any) -> bool:
    """A table that holds headings, other tables or text outside its cells arranges a page rather than data."""
    if next(table.iterdescendants("table", *_HEADINGS), None) is not None or table.get("role") == "presentation":
        return True
    return table.xpath(
        "count(.//td | .//th) < 2 or (.//pre and not(.//th))"
        " or .//text()[normalize-space()][not(ancestor::td/parent::tr or ancestor::th or ancestor::caption)]"
    )
