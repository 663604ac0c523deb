"""A chat model's replies, kept in the user's cache as they arrive, so that none is paid for twice."""

import os
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from typing import Literal, Self

from selfrag.errors import ModelError, Unreachable
from selfrag.files import cache_dir, fingerprint
from selfrag.models.chat import LocalChat
from selfrag.models.endpoint import key_variable
from selfrag.models.loading import identity
from selfrag.models.remote_chat import ChatReply, RemoteChat
from selfrag.progress import note, warn
from selfrag.settings.schema import LlmSettings, Settings
from selfrag.text.chat_markup import without_thinking
from selfrag.text.sentences import shortened

CHARACTERS_PER_TOKEN = 4
FAULTS_SHOWN = 3


class CachedChat:
    """The model of that name on the server at ``url``, or on ``device`` where there is no URL.

    The file holds a hash of each prompt, and not the prompt. It never holds a blank reply, nor one that a server cut
    short. The model is opened only if a reply is missing.
    """

    def __init__(
        self, model: str, url: str, device: str, table: str = "teacher", options: LlmSettings | None = None
    ) -> None:
        self._server = (options or LlmSettings()).model_copy(update={"model": model, "url": url})
        self._device, self._table, self._has_replied = device, table, False
        self._identity = (model, url) if url else identity(model)

    @classmethod
    def of(cls, settings: Settings, table: Literal["llm", "teacher", "strategies"]) -> Self:
        """The model that a table of the settings names. Tables with the same URL share their key."""
        config, llm = getattr(settings, table), settings.llm
        sharing = [name for name in ("strategies", "llm", "teacher") if getattr(settings, name).url == config.url]
        owner = next((name for name in sharing if os.environ.get(key_variable(name))), sharing[0])
        options = llm if (config.url, config.model) == (llm.url, llm.model) else llm.model_copy(update={"options": {}})
        return cls(config.model, config.url, settings.device, owner, options)

    @cached_property
    def _chat(self) -> LocalChat | RemoteChat:
        server = self._server
        return RemoteChat(server, self._table) if server.url else LocalChat(server.model, self._device)

    def complete(self, prompts: Sequence[str], *, max_tokens: int, attempt: int = 0, label: str = "") -> list[str]:
        return [reply.text for reply in self.replies(prompts, max_tokens, attempt, label)]

    def replies(
        self, prompts: Sequence[str], max_tokens: int, attempt: int = 0, label: str = "", system: str = ""
    ) -> list[ChatReply]:
        """A prompt that gets no reply is named in a warning. It is an error if a server has not replied to any yet."""
        extra = [each for each in (system, self._server.options) if each]
        keys = [fingerprint(self._identity, prompt, max_tokens, attempt, *extra) for prompt in prompts]
        path = cache_dir() / "replies.sqlite3"
        try:
            if self._server.cache:
                path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(path if self._server.cache else ":memory:", 60, isolation_level=None)) as db:
                db.execute("CREATE TABLE IF NOT EXISTS replies (key PRIMARY KEY, reply)")
                replies = _stored(db, keys)
                if missing := {key: prompt for key, prompt in zip(keys, prompts, strict=True) if key not in replies}:
                    names, asked = list(missing), list(missing.values())

                    def keep(index: int, reply: ChatReply) -> None:
                        if reply.text and not reply.cut:
                            db.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", [names[index], reply.text])

                    _announce(label, len(prompts), asked, max_tokens)
                    new = self._chat.replies(asked, max_tokens, attempt, label, keep, system)
                    replies |= zip(names, new, strict=True)
        except (sqlite3.Error, OSError) as error:
            raise ModelError(
                f"Cannot use {path}: {error}. Free some space or delete that file, or set llm.cache = false."
            ) from error
        results = [replies[key] for key in keys]
        self._has_replied |= any(reply.text for reply in results)
        if not attempt:
            self._report_faults(prompts, results)
        return results

    def _report_faults(self, prompts: Sequence[str], replies: Sequence[ChatReply]) -> None:
        faults = {prompt: reply.fault for prompt, reply in zip(prompts, replies, strict=True) if reply.fault}
        if not faults:
            return
        if self._server.url and not self._has_replied:
            raise Unreachable(
                f'"{self._server.model}" at {self._server.url} replied to no prompt: {next(iter(faults.values()))}. '
                f"Check {self._table}.model and the server's settings, then run again."
            )
        lines = Counter(line for prompt in set(prompts) for line in set(prompt.splitlines()))
        for prompt, fault in list(faults.items())[:FAULTS_SHOWN]:
            # Prompts share their instructions, so their rarest lines tell them apart.
            rarest = sorted(filter(None, reversed(prompt.splitlines())), key=lines.__getitem__)[:2]
            quoted = " and ".join(f'"{shortened(line, 16)[:200]}"' for line in rarest)
            warn(f"Skipped the prompt with {quoted}: {fault}.")
        if len(faults) > FAULTS_SHOWN:
            warn(f"{len(faults) - FAULTS_SHOWN:,} more of these {len(prompts):,} prompts got no reply.")


def _stored(db: sqlite3.Connection, keys: Sequence[str]) -> dict[str, ChatReply]:
    """Earlier releases stored blanks and unfinished thinking too. Those are asked for again."""
    rows = (row for key in keys for row in db.execute("SELECT * FROM replies WHERE key = ?", [key]))
    return {key: ChatReply(text) for key, reply in rows if (text := without_thinking(reply))}


def _announce(label: str, total: int, prompts: Sequence[str], max_tokens: int) -> None:
    if label:
        prompt_tokens = sum(map(len, prompts)) // CHARACTERS_PER_TOKEN
        note(
            f"  {label}: {len(prompts):,} of {total:,} prompts are new: "
            f"about {prompt_tokens:,} tokens to read, and at most {len(prompts) * max_tokens:,} to write"
        )
