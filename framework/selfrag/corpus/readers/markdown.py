"""Markdown, rendered to HTML so that the HTML inside it is read the same way."""

import re
from functools import cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt

from selfrag.corpus.encoding import decode_text
from selfrag.corpus.readers import html
from selfrag.records import Document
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


def read_markdown(raw: bytes, name: str, limits: DocumentSettings) -> Document:
    text, fields = decode_text(raw, name), {}
    if front := _FRONT_MATTER.match(text):
        fields = {key.lower(): value for key, _, value in _FIELD.findall(front[2])}
        text = text[front.end() :]
    page = _HEADING_ID.sub("", _parser(limits.max_nesting).render(text))
    url = fields.get("url", "")
    outline = html.outline_of(html.parse(page, name, limits))
    return outline.document(name, fields.get("title", ""), url if url.startswith(("http://", "https://")) else None)


@cache
def _parser(max_nesting: int) -> MarkdownIt:
    # markdown-it drops what lies deeper than its own limit, so ours, in the HTML parser, must be met first.
    parser = MarkdownIt("commonmark", {"maxNesting": max_nesting + 2}).enable(["table", "strikethrough"])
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
