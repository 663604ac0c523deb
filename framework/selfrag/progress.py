"""Progress on standard error: a bar with time left on a terminal, a line now and then in a log."""

import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from selfrag.text.control import printable

T = TypeVar("T")
LOG_EVERY_SECONDS = 20.0

# Messages quote users' text, which must not be read as markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(message: str) -> None:
    console.print(printable(message))


def warn(message: str) -> None:
    console.print(f"warning: {printable(message)}", style="yellow")


@contextmanager
def meter(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of finished work. With no label, nothing is shown."""
    if not label:
        yield lambda _: None
        return
    if not console.is_terminal:
        yield _log_meter(label, total)
        return
    columns = TextColumn("  {task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(label), total=total)
        yield lambda amount: bar.advance(task, amount)


def _log_meter(label: str, total: int | None) -> Callable[[int], None]:
    start = last = time.monotonic()
    done = 0

    def advance(amount: int) -> None:
        nonlocal done, last
        done += amount
        now = time.monotonic()
        if done and now - last >= LOG_EVERY_SECONDS:
            last = now
            left = timedelta(seconds=round((now - start) * max((total or 0) - done, 0) / done))
            note(f"  {label}: {done}/{total}, {left} left" if total else f"  {label}: {done}")

    return advance


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Iterate over ``items``, showing progress. ``total`` is for an iterable with no length."""
    with meter(label, len(items) if isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance(1)
