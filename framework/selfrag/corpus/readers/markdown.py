"""Markdown, also as MDX, MkDocs and GitHub write it, rendered to HTML so that the HTML inside is read the same way."""

import re
import textwrap
from functools import cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin

from selfrag.corpus.encoding import decode_text
from selfrag.corpus.readers import html
from selfrag.corpus.readers.outline import Outline
from selfrag.settings.schema import DocumentSettings

_FRONT_MATTER = re.compile(
    r"\s*(---|\+\+\+)[ \t]*\n(?=(?:#.*\n)*[\w\"'-]+[ \t]*[:=])((?:.*\n){1,200}?)(?:\1|\.\.\.)[ \t]*(?:\n|\Z)"
)
_FIELD = re.compile(r"^(title|url)[ \t]*[:=][ \t]*([\"']?)([^>|\s].*?)\2[ \t]*$", re.MULTILINE | re.IGNORECASE)
_TAG = re.compile(r"</?([A-Za-z][\w:-]*)[^<>]*>")
_FORMATTING = html.BLOCKS | set(
    "a abbr b br cite code col colgroup del em font i img ins kbd mark picture q s samp small span strike strong sub "  # noqa: SIM905
    "sup tt u var".split()
)
_LOOSE_BOLD = re.compile(r"(?<!\S)\*\*([^*\s][^*]{0,200} )\*\*(?!\*)")
_HEADING_ID = re.compile(r" \{ ?#[\w.:-]+ ?\}(?=</h[1-6]>)")
# Each pattern of a dialect is tried after this one, so that code stays as it is.
_CODE = r"(?P<code>^[ \t>]*+(?P<fence>```++|~~~++)[^`\n]*+\n(?s:.*?)(?:^[ \t>]*+(?P=fence)|\Z)|`[^`\n]++`)"
_BOXES = re.compile(
    _CODE + r"|^(?P<indent> *+)(?:!!!|\?\?\?\+?|===[!+]?) +(?=[\w\"])(?P<kind>[\w-]*)[\w -]*+(?:\"(?P<title>.*)\")? *"
    r"(?P<body>(?:\n(?:[ \t]*+$|(?P=indent)(?: {4}|\t).*))*+)"
    r"|^ *+:::+ *+\{?(?P<box>[\w-]*+)\}?\[?(?P<caption>[^\]\n]*+)\]?$"
    r"|^> *\[!(?P<alert>\w+)\]"
    r"|^ *+(?P<shortcode>\{% *(?:end)?(?:hint|tabs?|raw)\b.*%\}|\{\{[<%].*[>%]\}\}) *$",
    re.MULTILINE,
)
_JSX = re.compile(
    _CODE + r"|^(?:import (?:[\w*]+(?: as \w+)?,? ?)?(?:\{[^{}]*+\})? ?(?:from )?['\"].*"
    r"|export (?:const|default|function)\b.*(?:\n.+)*+)|\{/\*(?s:.{0,5000}?)\*/\}"
    r"|(?P<tag></?[A-Z][\w.]*+(?:\"[^\"]*+\"|\{(?:[^{}]|\{[^{}]*+\})*+\}|[^<>\"{]){0,2000}+>)",
    re.MULTILINE,
)
_HAS_BOXES = re.compile(r'!!! |\?\?\?|===[!+]? "|:::|\[!|\{%|\{\{[<%]')
_IMPORTS_COMPONENTS = re.compile(r"\s*import .* from ['\"]|.*?\nimport \w+ from ['\"]@(?:theme|site)/", re.DOTALL)


def read_markdown(raw: bytes, name: str, limits: DocumentSettings) -> Outline:
    text, outline = decode_text(raw, name, limits.encoding), Outline(name, limits)
    if front := _FRONT_MATTER.match(text):
        fields = {key.lower(): value for key, _, value in _FIELD.findall(front[2])}
        outline.title, outline.url, text = fields.get("title", ""), fields.get("url", ""), text[front.end() :]
    if is_mdx := name.lower().endswith(".mdx") or ("import " in text and bool(_IMPORTS_COMPONENTS.match(text[:2000]))):
        text = _JSX.sub(_component, text)
    parser = _parser(limits.max_nesting, is_mdx, "[^" in text)
    html.add_html(_HEADING_ID.sub("", parser.render(_unboxed(text, outline, 0))), outline)
    return outline


def _label(attributes: str) -> str:
    named = re.search(r"\b(?:label|title|name|summary)=[\"']([^\"']+)", attributes)
    return f"\n{named[1]}: " if named else ""


def _component(match: re.Match[str]) -> str:
    return match["code"] or _label(match["tag"] or "").replace("\n", "\n\n")


def _unboxed(text: str, outline: Outline, depth: int) -> str:
    """Write admonitions and tabs as a label before their content."""

    def unbox(match: re.Match[str]) -> str:
        if match["code"] or match["shortcode"]:
            return match["code"] or _label(match["shortcode"])
        if match["alert"]:
            return f"> {match['alert'].capitalize()}:"
        kind = (match["kind"] or match["box"] or "").capitalize()
        label = ": ".join(filter(None, (kind, (match["title"] or match["caption"] or "").strip())))
        body = _unboxed(textwrap.dedent(match["body"] or "").strip("\n"), outline, depth + 1)
        gap = " " if re.match(r"[^\W\d]", body) and "|" not in body.partition("\n")[0] else "\n\n" if body else ""
        return textwrap.indent(f"\n{label}:{gap}{body}" if label else body, match["indent"] or "") + "\n" * bool(body)

    outline.check_depth(depth)
    return _BOXES.sub(unbox, text) if _HAS_BOXES.search(text) else text


@cache
def _parser(max_nesting: int, is_mdx: bool, has_notes: bool) -> MarkdownIt:
    # markdown-it drops what lies deeper than its own limit, so ours, in the HTML parser, must be met first.
    parser = MarkdownIt("commonmark", {"maxNesting": max_nesting + 2}).enable(["table", "strikethrough"])
    if is_mdx:
        parser.disable("code")  # there, indentation only shows how components nest
    if has_notes:
        parser.use(footnote_plugin, inline=False)
    parser.add_render_rule("html_inline", _raw_html)
    parser.add_render_rule("html_block", _raw_html)
    parser.add_render_rule("text", _text)
    # Only the text of links is kept, so their targets need no normalising, which is slow.
    parser.normalizeLink = str  # type: ignore[method-assign, assignment]
    return parser


def _text(_renderer: Any, tokens: Any, index: int, _options: Any, _env: Any) -> str:
    """Converters often write "**bold **", which by the letter of CommonMark is not bold."""
    return escape(_LOOSE_BOLD.sub(r"\1", tokens[index].content))


def _raw_html(_renderer: Any, tokens: Any, index: int, _options: Any, _env: Any) -> str:
    """Keep formatting tags. Any other, such as the placeholder in "s3://<bucket>", is text."""
    token = tokens[index]
    if token.type == "html_block" and token.content.lstrip().startswith(("<style", "<!--")):
        return token.content
    return _TAG.sub(lambda tag: tag[0] if tag[1].lower() in _FORMATTING else escape(tag[0]), token.content)
