"""Working a few chunks ahead in threads, without ever holding more than those few."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import polars as pl

S = TypeVar("S")
T = TypeVar("T")
# Each thread holds a chunk, and copying is soon bound by memory rather than by cores.
MAX_THREADS = 4


def ahead(task: Callable[[S], T], items: Iterable[S]) -> Iterator[T]:
    """``map(task, items)``, with results and errors in order.

    >>> list(ahead(abs, [-1, 2, -3]))
    [1, 2, 3]
    """
    threads = min(pl.thread_pool_size(), MAX_THREADS)
    items = iter(items)
    if len(first := list(islice(items, 2))) < 2:
        yield from map(task, first)
        return
    running: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in chain(iter(first), items):
            running.append(pool.submit(task, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
