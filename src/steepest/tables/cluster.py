"""Rows that stay on Dask's workers. A pass sends them weights, and gets back sums."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

import dask
from distributed import Client, Future, get_client

from steepest.tables.rows import Block, Rows, T

# How often one block is sent again after the worker that held it was lost.
MAX_RESENDS = 3
CONNECT_SECONDS = 10
# Rows held whole are sent in blocks of about this many cells, so that every worker gets some.
BLOCK_CELLS = 2**22


def on_each(task: Callable[..., T], *parts: Sequence[Any], shared: tuple[Any, ...] = ()) -> list[T]:
    """``task(*partitions, *shared)`` for each row of partitions, where those are kept.

    Dask works out a lost worker's partitions again, so its death costs only time.
    """
    job = Job(task, shared)
    if (client := _client()) is None:
        return list(dask.compute(*map(job.later, *parts)))
    return client.gather(client.map(job, *parts, key=f"steepest-{uuid4().hex}", pure=False))


def derive(task: Callable[..., Any], *parts: Sequence[Any], shared: tuple[Any, ...] = ()) -> list[Any]:
    """As ``on_each``, but the results stay where they are made, as new partitions."""
    job = Job(task, shared)
    if (client := _client()) is None:
        return list(map(job.later, *parts))
    return client.map(job, *parts, key=f"steepest-{uuid4().hex}", pure=False)


@dataclass(frozen=True)
class Job:
    """A task with its arguments, which Dask would otherwise search for keys and collections."""

    task: Callable[..., Any]
    shared: tuple[Any, ...]

    def __call__(self, *parts: Any) -> Any:
        return self.task(*parts, *self.shared)

    def later(self, *parts: Any) -> Any:
        return dask.delayed(self.__call__, pure=False)(*parts)


def _client() -> Client | None:
    try:
        return get_client()
    except ValueError:
        return None


def kept(parts: list[Any]) -> list[Any]:
    """Delayed partitions, from one computation. A cluster keeps them; a local scheduler reads afresh."""
    return parts if (client := _client()) is None else client.compute(parts)


@dataclass(frozen=True)
class Partitioned:
    """``Rows`` made of Dask partitions, each the fields of a block."""

    blocks: list[Any]
    shape: tuple[int, int]

    def map(self, task: Callable[..., T], *args: Any) -> Iterator[T]:
        return iter(on_each(_on_fields, self.blocks, shared=(task, *args)))


@contextmanager
def on_cluster(rows: Rows, address: str) -> Iterator[Rows]:
    """These rows, sent once to the workers of the scheduler at ``address``. They need not share a disk."""
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError as error:
            raise OSError(
                f"The Dask scheduler at {address} has no workers. Start some with `dask worker`."
            ) from error
        yield _Scattered(client, rows)


class _Scattered:
    """Local blocks copied to workers. Dask cannot rebuild what it was handed, so a lost one is sent again."""

    def __init__(self, client: Client, rows: Any) -> None:
        self.client, self.shape = client, rows.shape
        self.blocks: Any = _cut(rows) if isinstance(rows, Block) else rows
        self.copies = [self._send(index) for index in range(len(self.blocks))]

    def map(self, task: Callable[..., T], *args: Any) -> Iterator[T]:
        job = Job(_on_fields, (task, *args))
        running = [self.client.submit(job, copy, pure=False) for copy in self.copies]
        return iter([self._finish(job, index, future) for index, future in enumerate(running)])

    def _finish(self, job: Job, index: int, future: Future) -> Any:
        for _ in range(MAX_RESENDS):
            try:
                return future.result()
            except CancelledError:
                self.copies[index] = self._send(index)
                future = self.client.submit(job, self.copies[index], pure=False)
        raise OSError("The cluster keeps losing its workers. See their logs; they may be short of memory.")

    def _send(self, index: int) -> Future:
        # A dict, whose size Dask can measure, so that it spreads the blocks and spills them when it must.
        return self.client.scatter([vars(self.blocks[index])], hash=False)[0]


def _cut(block: Block) -> list[Block]:
    rows = block.shape[0]
    step = max(BLOCK_CELLS * rows // max(block.X.size, 1), 1)
    return [replace(block.take(slice(top, top + step)), start=top) for top in range(0, rows, step)]


def _on_fields(fields: dict[str, Any], task: Callable[..., T], *args: Any) -> T:
    return task(Block(**fields), *args)
