"""The text of a new plugin's files. The defaults that it shows are read from the settings, so they cannot drift."""

from pathlib import Path
from typing import Any

import tomlkit
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from selfrag.settings.schema import Settings

TEMPLATES = Path(__file__).parents[1] / "templates"

# The settings that people change first.
NOTES = {
    "documents.exclude": 'Files to leave out, such as ["drafts/*"].',
    "documents.columns": 'For documents in a table, which column is which: { text = "body", title = "subject" }.',
    "chunking.by": 'Where passages end: "heading", "clause" (numbered, as in contracts) or "sentence".',
    "chunking.words": "The size of a passage.",
    "questions.columns": 'For unusual headers, which column is which: { question = "Q", answer = "reply" }.',
    "questions.synthetic": '"auto" writes training questions when yours are too few; "never" uses yours alone.',
    "questions.synthetic_count": "How many to try. Filters keep about a third.",
    "answer.style": '"short" (a sentence or two), "long" (several) or "closed" (one of the choices).',
    "answer.choices": 'For the closed style, such as ["yes", "no"].',
    "index.url": "An Elasticsearch or OpenSearch server. Empty means the embedded index. Never put a password here.",
    "index.mode": '"bm25" (words), "dense" (embeddings) or "hybrid" (both).',
    "index.stemmer": "The language of the documents, for matching word forms.",
    "index.synonyms": 'Words that find each other, such as ["laptop, notebook", "pto, leave, holiday"].',
    "search.reranker": "A cross-encoder that reorders the hits. Empty means none, which is faster and less accurate.",
    "llm.url": "A chat server that answers and teaches, such as Ollama's. Its key goes in SELFRAG_LLM_API_KEY.",
    "llm.model": "The model's name on that server.",
    "teacher.model": "An instruct model that labels by prompts/. Empty means gold labels and small classifiers.",
    "teacher.url": "An OpenAI-compatible server for that model. Its key goes in SELFRAG_TEACHER_API_KEY.",
    "generator.model": "The model to adapt: encoder-decoder or decoder-only, as a Hub id or a folder.",
    "reflection.questions": "How many training questions an instruct model answers, to learn to grade itself.",
    "decoding.k": "How many passages to try for each answer.",
    "tune.trials": "How many weightings of the critique scores to try.",
    "tune.wrong_cost": "How many refusals one wrong answer is worth. Raise it to refuse more.",
}


def setting_tables() -> dict[str, list[tuple[str, Any, str]]]:
    """For each table, the key, default and note of its settings that have a note."""
    tables: dict[str, list[tuple[str, Any, str]]] = {}
    for table, values in Settings.model_validate({}).model_dump(mode="json").items():
        for key, value in values.items() if isinstance(values, dict) else ():
            if note := NOTES.get(f"{table}.{key}"):
                tables.setdefault(table, []).append((key, value, note))
    return tables


def toml_value(value: Any) -> str:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table.as_string()
    return tomlkit.item(value).as_string()


def fill(file: str, /, **values: Any) -> str:
    """The text of one of our own templates."""
    jinja = Environment(
        loader=FileSystemLoader(TEMPLATES), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    jinja.filters["toml"] = toml_value
    return jinja.get_template(f"{file}.jinja").render(values)
