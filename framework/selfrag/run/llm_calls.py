"""A chat server's model and the critic, as a run's decoder, strategies and baselines call them."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Literal, TypeVar

from selfrag.decoding.protocols import Generator
from selfrag.domain.prompts import Prompts
from selfrag.inference.llm_generator import Critic, LlmGenerator, LlmWriter
from selfrag.models.chat_cache import CachedChat
from selfrag.records import Case
from selfrag.run import versions
from selfrag.run.cached import CachedGenerator, CallCache, CallKind, DiskCache, NoCache, Version
from selfrag.run.server_trust import require_own_server
from selfrag.run.stored_run import StoredRun
from selfrag.segments import Probs
from selfrag.strategies.plans import Batch

T = TypeVar("T")
R = TypeVar("R")

CRITIQUE = CallKind[Case, Probs]("critique", Probs, 96, "grading")


class MemoryCache:
    """A ``CallCache`` for one command. A server's replies have their own, which keeps no blank or cut one."""

    def wrap(self, kind: CallKind[T, R], _: Version, compute: Batch[T, R], /) -> Callable[[Sequence[T]], list[R]]:
        known: dict[Hashable, R] = {}

        def cached(items: Sequence[T]) -> list[R]:
            keys = list(map(kind.key, items))
            if new := {key: item for key, item in zip(keys, items, strict=True) if key not in known}:
                known.update(zip(new, compute(list(new.values())), strict=True))
            return [known[key] for key in keys]

        return cached


def open_writer(run: StoredRun, table: Literal["llm", "strategies"]) -> LlmWriter:
    require_own_server(run, table)
    settings, prompts = run.settings, Prompts(run.task.domain.folder)
    prompts.require_answer_prompt()
    return LlmWriter(CachedChat.of(settings, table), prompts, settings.answer, settings.llm.max_tokens)


def for_server(calls: CallCache) -> CallCache:
    """What stands before a chat server where ``calls`` stands before local models.

    A study asks for each candidate again in every trial. An HTTP server's requests each wait for the chat server in
    their own thread, and not in the one that runs the models.
    """
    return MemoryCache() if isinstance(calls, DiskCache) else NoCache()


def cached_critic(run: StoredRun, calls: CallCache, critic: Critic) -> Critic:
    return calls.wrap(CRITIQUE, partial(versions.critiques, run), critic)


def llm_generator(run: StoredRun, calls: CallCache, writer: Callable[[], LlmWriter], critic: Critic) -> Generator:
    """``writer`` is called when the first question is asked."""
    grade = cached_critic(run, calls, critic)
    return CachedGenerator(for_server(calls), None, cache(lambda: LlmGenerator(writer(), grade)))
