"""How settings changed from release to release. Every name that a release accepted is accepted for good."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from selfrag.settings.layers import flatten, merge, nest

_FORMAT_1 = json.loads(files(__package__).joinpath("format_1.json").read_bytes())


@dataclass(frozen=True)
class Migration:
    """One release's changes, by dotted keys.

    ``added`` gives each new setting the value under which a run behaves as before. One that is not listed counts as
    added with its default, which may then never change. ``removed`` gives the last default of a setting that format 1
    did not have; those that it had need not be listed. ``renamed`` maps an old key to the new one.
    """

    added: Mapping[str, Any] = field(default_factory=dict)
    removed: Mapping[str, Any] = field(default_factory=dict)
    renamed: Mapping[str, str] = field(default_factory=dict)


MIGRATIONS: tuple[Migration, ...] = (
    Migration(
        added={
            "patches": True,
            "documents.encoding": "",
            "documents.ocr": True,
            "llm.url": "",
            "llm.model": "",
            "llm.role": "both",
            "llm.max_tokens": 256,
            "llm.options": {},
            "llm.thinking_tokens": 2048,
            "llm.requests": 8,
            "llm.cache": True,
            "questions.unanswerable": 0.0,
            "index.pooling": "mean",
            "index.query_prefix": "",
            "index.passage_prefix": "",
            "index.spellings": False,
            "index.typos": False,
            "questions.follow_ups": 0.0,
            "reflection.enabled": False,
            "reflection.questions": 64,
            "reflection.layers": 4,
            "reflection.learning_rate": 3e-4,
            "reflection.epochs": 2,
            "reflection.batch_size": 2,
            "reflection.kl_weight": 10.0,
            "teacher.rubric": False,
            "search.adapt": "never",
            "listwise.weight": 0.0,
            "listwise.questions": 500,
            "decoding.grounded": False,
            "decoding.w_align": 0.0,
            "decoding.w_evidence": 0.0,
            "decoding.quote_below": 0.0,
            "facts.answer_score": 0.0,
            "decoding.max_passages": 1,
            "decoding.clarify": False,
            "decoding.small_talk": False,
            "decoding.history_tokens": 1024,
            "tune.wrong_cost": 0.0,
            "tune.search_modes": [],
            "tune.rerankers": [],
            "tune.max_k": 0,
            "eval.setup_questions": 0,
            "engine.write_above": 0.0,
            "decoding.verbatim": False,
            "generator.text_epochs": 0,
            "feedback.corrections": True,
            "feedback.reworded": True,
            "feedback.similarity": 0.7,
            "feedback.embedder": "sentence-transformers/all-MiniLM-L6-v2",
            "feedback.nli": "cross-encoder/nli-deberta-v3-small",
            "feedback.log": False,
            "tracking.to": "",
            "tracking.project": "selfrag",
        }
    ),
)

FORMAT_1_DEFAULTS = flatten(_FORMAT_1["laptop"])
ADDED = {key: value for migration in MIGRATIONS for key, value in migration.added.items()}
REMOVED = {key: value for migration in MIGRATIONS for key, value in migration.removed.items()}


def format_1_defaults(profile: str) -> dict[str, Any]:
    """The defaults of that profile in the first release, whose runs did not record them."""
    return merge(_FORMAT_1["laptop"], _FORMAT_1[profile])


def present_key(key: str) -> str:
    for migration in MIGRATIONS:
        key = migration.renamed.get(key, key)
    return key


def with_present_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """A layer of settings with renamed keys replaced. Apply it to each layer before merging them."""
    tables = {name: dict(table) if isinstance(table, Mapping) else table for name, table in values.items()}
    for old in (key for migration in MIGRATIONS for key in migration.renamed):
        name, _, option = old.partition(".")
        if isinstance(table := tables.get(name), dict) and option in table:
            value = table.pop(option)
            tables = merge(tables, nest({present_key(old): value}))
    return tables


def migrate_stored(values: Mapping[str, Any]) -> dict[str, Any]:
    """The complete settings that a run stored, with those added since at the values that keep its behaviour."""
    return merge(with_present_keys(nest(ADDED)), with_present_keys(values))
