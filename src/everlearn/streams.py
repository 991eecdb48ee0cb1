"""Lazy streams of work, in bounded memory, and word of how far they are."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeAlias, TypeVar

from everlearn.machine import cores

T = TypeVar("T")
U = TypeVar("U")

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Called with a stage's name, the steps done, and the steps in all if known. To cancel the work, raise."""


def silent(stage: str, done: int, total: int | None) -> None:
    """Progress that goes nowhere."""


def batched(items: Iterable[T], size: int | None = None) -> Iterator[list[T]]:
    """Lists of `size` items; by default, enough images to keep every core busy."""
    size = size or max(32, 4 * cores())
    stream = iter(items)
    while batch := list(islice(stream, size)):
        yield batch


def in_threads(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """`map` on every core, in order. Unlike `Executor.map`, it reads only a few items ahead."""
    workers = cores()
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[U]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
