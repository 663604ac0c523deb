"""A chat model's replies, kept in the user's cache as they arrive, so that none is paid for twice."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

from selfrag.errors import ModelError
from selfrag.files import cache_dir, fingerprint
from selfrag.models.chat import LocalChat, RemoteChat, open_chat
from selfrag.models.loading import identity
from selfrag.progress import note

CHARACTERS_PER_TOKEN = 4


class CachedChat:
    """The file holds a hash of each prompt, and not the prompt. The model is opened only if a reply is missing."""

    def __init__(self, model: str, url: str, device: str) -> None:
        self._where = model, url, device
        self._identity = (model, url) if url else identity(model)
        self._path = cache_dir() / "replies.sqlite3"

    @cached_property
    def _chat(self) -> LocalChat | RemoteChat:
        return open_chat(*self._where)

    def complete(self, prompts: Sequence[str], *, max_tokens: int, attempt: int = 0, label: str = "") -> list[str]:
        keys = [fingerprint(self._identity, prompt, max_tokens, attempt) for prompt in prompts]
        self._path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._path, timeout=60, isolation_level=None)) as db:
                db.execute("CREATE TABLE IF NOT EXISTS replies (key PRIMARY KEY, reply)")
                replies = dict(row for key in keys for row in db.execute("SELECT * FROM replies WHERE key = ?", [key]))
                missing = {key: prompt for key, prompt in zip(keys, prompts, strict=True) if key not in replies}
                if missing:
                    _announce(label, len(prompts), list(missing.values()), max_tokens)
                    replies |= self._ask(db, missing, max_tokens=max_tokens, attempt=attempt, label=label)
        except sqlite3.Error as error:
            raise ModelError(f"Cannot use {self._path}: {error}. Free some space or delete that file.") from error
        return [replies[key] for key in keys]

    def _ask(self, db: sqlite3.Connection, missing: dict[str, str], **options: Any) -> dict[str, str]:
        keys = list(missing)

        def keep(index: int, reply: str) -> None:
            db.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", [keys[index], reply])

        return dict(zip(keys, self._chat.complete(list(missing.values()), arrived=keep, **options), strict=True))


def _announce(label: str, total: int, prompts: Sequence[str], max_tokens: int) -> None:
    prompt_tokens = sum(map(len, prompts)) // CHARACTERS_PER_TOKEN
    note(
        f"  {label or 'asking'}: {len(prompts):,} of {total:,} prompts are new: "
        f"about {prompt_tokens:,} tokens to read, and at most {len(prompts) * max_tokens:,} to write"
    )
