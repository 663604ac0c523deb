"""reStructuredText, with the directives and roles that docutils does not know, such as Sphinx's, kept as text."""

import re
import textwrap
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser

from selfrag.corpus.encoding import decode_text
from selfrag.corpus.readers.inline import END, LOWERED, RAISED, formula, note
from selfrag.corpus.readers.outline import PICTURES, Cell, Outline
from selfrag.settings.schema import DocumentSettings

_DIRECTIVE = re.compile(r"\.\. +([\w:.+-]+?) ?::(.*)\n?((?:[ \t]+:[^:\n]+:(?: .*)?(?:\n|\Z))*)")
_ROLE = re.compile(r":[\w:.+-]+:`[~!]?(.*?)(?:\s<[^<>]*>)?`", re.DOTALL)
_CODE = {"code", "code-block", "sourcecode", "doctest", "testcode", "testoutput", "math", "productionlist"}
_NO_TEXT = {"include", "literalinclude", "raw", "toctree", "index", "highlight", "currentmodule", "tabularcolumns"}
_DEFINES = re.compile(r"(?:\w+:)?(?:function|method|attribute|data|exception|(?:cmd)?option|envvar|confval|describe)")
_INVISIBLE = nodes.comment, nodes.substitution_definition, nodes.raw, nodes.pending


def read_rst(raw: bytes, name: str, limits: DocumentSettings) -> Outline:
    walk = _Walk(Outline(name, limits))
    walk.read(decode_text(raw, name, limits.encoding), level=0, depth=0)
    return walk.outline


class _Walk:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self._notes: dict[Any, str] = {}
        self._substitutions: dict[str, Any] = {}

    def read(self, text: str, level: int, depth: int) -> None:
        # The parser alone reads no docutils.conf and runs no transforms.
        settings = frontend.get_default_settings(Parser)
        settings.file_insertion_enabled = settings.raw_enabled = False
        settings.report_level = settings.halt_level = 5
        settings.syntax_highlight = "none"
        settings.line_length_limit = len(text) * 8 + 1
        tree = utils.new_document(self.outline.name, settings)
        Parser().parse(text, tree)
        self._substitutions.update(tree.substitution_defs)
        unused = list(tree.findall(nodes.footnote))
        for mark in tree.findall(nodes.footnote_reference):
            names = [mark["refname"]] if "refname" in mark else []
            if target := next((each for each in unused if each["names"] == names), None):
                unused.remove(target)
                self._notes[mark] = note(" ".join(self._text(p) for p in target if not isinstance(p, nodes.label)))
                target.clear()
        self._visit(tree, level, depth)

    def _visit(self, node: Any, level: int, depth: int) -> None:
        self.outline.check_depth(depth)
        if isinstance(node, _INVISIBLE):
            return
        if isinstance(node, nodes.system_message):
            # A warning quotes what the parser read anyway; an error quotes what it dropped.
            for quoted in node.findall(nodes.literal_block) if node["level"] >= 3 else ():
                self._salvage(quoted.astext(), level, depth)
        elif isinstance(node, nodes.title) and isinstance(node.parent, nodes.section):
            self.outline.heading(level, self._text(node))
        elif isinstance(node, nodes.tgroup):
            rows = [row for part in node.children for row in part.children if isinstance(row, nodes.row)]
            self.outline.table([list(map(self._cell, row.children)) for row in rows])
        elif isinstance(node, nodes.definition_list_item | nodes.option_list_item):
            *terms, definition = node.children
            terms = terms[0].children if isinstance(node, nodes.option_list_item) else terms
            with self.outline.definition(", ".join(map(self._text, terms)), len(definition.astext().split())):
                self._visit(definition, level, depth + 1)
        elif isinstance(node, nodes.literal_block | nodes.doctest_block):
            self.outline.code(node.astext())
        elif isinstance(node, nodes.TextElement | nodes.Text | nodes.image | nodes.field):
            self.outline.paragraph(self._text(node))
        else:
            for number, child in enumerate(node.children, node.get("start", 1)):
                if isinstance(node, nodes.enumerated_list):
                    self.outline.lead(f"{number}.")
                self._visit(child, level + isinstance(node, nodes.section), depth + 1)

    def _cell(self, cell: Any) -> Cell:
        spans = cell.get("morerows", 0) + 1, cell.get("morecols", 0) + 1
        return Cell(self._text(cell), isinstance(cell.parent.parent, nodes.thead), *spans)

    def _salvage(self, source: str, level: int, depth: int) -> None:
        directive = _DIRECTIVE.match(source)
        if not directive:
            self.outline.paragraph(re.sub(r"(?m)^([^\w\s])\1{2,}$", "", source))
        elif directive[1] not in _NO_TEXT:
            body = textwrap.dedent(source[directive.end() :])
            if directive[1] in _CODE:
                self.outline.code(body)
            elif _DEFINES.fullmatch(directive[1]):
                with self.outline.definition(directive[2], len(body.split())):
                    self.read(body, level, depth + 1)
            else:
                self.outline.paragraph(_ROLE.sub(r"\1", directive[2]))
                self.read(body, level, depth + 1)

    def _text(self, node: Any, substitute: bool = True) -> str:
        if isinstance(node, nodes.Text):
            return node.astext()
        if isinstance(node, nodes.system_message):
            return " ".join(quoted.astext() for quoted in node.findall(nodes.literal_block))
        if isinstance(node, _INVISIBLE):
            return ""
        if node in self._notes:
            return self._notes[node]
        if isinstance(node, nodes.image):
            self.outline.unread[PICTURES] += "alt" not in node
            return node.get("alt", "")
        if isinstance(node, nodes.math | nodes.math_block):
            return formula(node.astext())
        if isinstance(node, nodes.superscript | nodes.subscript):
            return f"{RAISED if isinstance(node, nodes.superscript) else LOWERED}{node.astext()}{END}"
        if isinstance(node, nodes.problematic):
            return _ROLE.sub(r"\1", node.astext())
        if substitute and isinstance(node, nodes.substitution_reference) and node["refname"] in self._substitutions:
            # One level only: definitions that refer to each other could grow without bound.
            return "".join(self._text(part, False) for part in self._substitutions[node["refname"]].children)
        parts = [self._text(child, substitute) for child in node.children]
        if isinstance(node, nodes.TextElement):
            return "".join(parts)
        return (": " if isinstance(node, nodes.field) else " ").join(parts)
