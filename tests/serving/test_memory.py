"""What a server keeps is bounded, however many different questions it is asked."""

import threading

import torch

from selfrag.inference.prefix_cache import MAX_PREFIXES, PrefixCache
from selfrag.run.cached import GATE
from selfrag.serving import batcher as batching
from selfrag.serving.memory import MAX_MEMOISED, tidy
from selfrag.text.alignment import alignment


def test_a_prefix_cache_with_room_to_spare_keeps_only_the_latest_sequences():
    cache = PrefixCache(10**6, torch.clone)
    for first in range(2 * MAX_PREFIXES):
        cache.add((first, 1), torch.zeros(1, 2))
    assert [cache.longest([first, 1]).shape[1] for first in (MAX_PREFIXES - 1, MAX_PREFIXES)] == [0, 2]


def test_tidying_empties_a_cache_of_texts_only_once_it_is_large():
    alignment.cache_clear()
    for number in range(MAX_MEMOISED + 1):
        tidy() if number == MAX_MEMOISED else None
        alignment(f"Question {number}?", "Yes.", "", "A passage.")
    assert alignment.cache_info().currsize == MAX_MEMOISED + 1
    tidy()
    assert alignment.cache_info().currsize == 0


def test_the_model_thread_tidies_in_a_pause(monkeypatch):
    tidied, batcher = threading.Event(), batching.Batcher()
    monkeypatch.setattr(batching, "tidy", tidied.set)
    with batcher.serving(batching.Ticket()):
        batcher.wrap(GATE, None, list)([str(number) for number in range(batching.TIDY_WHEN_IDLE)])
    assert tidied.wait(10)
