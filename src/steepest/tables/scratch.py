"""The memory budget, and a place on disk for what exceeds it."""

import mmap
import os
import pickle
import re
import tempfile
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
# For a system that does not say how much it has.
ASSUMED_MEMORY = 8 * 10**9
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
ALIGNMENT = 64


def parse_memory(text: str) -> int:
    """
    >>> parse_memory("1.5 GB"), parse_memory("2KiB")
    (1500000000, 2048)
    """
    found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([kmgt]?)(i?)(b?)\s*", text.lower())
    if not found or not (found[2] or found[4]) or not float(found[1]):
        raise ValueError(f"{text!r} is not an amount of memory. Write it like 500MB or 4GB.")
    return int(float(found[1]) * (1024 ** list(UNITS).index(found[2]) if found[3] else UNITS[found[2]]))


def default_memory() -> int:
    """Half of what the machine, or the container, has."""
    total = ASSUMED_MEMORY
    if hasattr(os, "sysconf"):
        total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limits = [Path(path).read_text().strip() for path in CONTAINER_LIMITS if os.access(path, os.R_OK)]
    return min([total, *(int(limit) for limit in limits if limit.isdigit())]) // 2


class Scratch:
    """A temporary file with no name, so that the system frees it however the process ends."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(prefix="steepest-")  # noqa: SIM115
        self.lock = threading.Lock()
        self.mapping: mmap.mmap | None = None
        self.close = weakref.finalize(self, self.file.close)

    def put(self, value: Any) -> "Stored":
        arrays: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
        parts = [memoryview(outline), *(array.raw() for array in arrays)]
        try:
            with self.lock:
                start = self._align(mmap.ALLOCATIONGRANULARITY)
                spans = [(self._align(ALIGNMENT) - start, self.file.write(part)) for part in parts]
                self.file.flush()
        except OSError as error:
            raise OSError(
                f"Cannot write scratch files in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from None
        return Stored(self, start, spans)

    def view(self, start: int, size: int) -> memoryview:
        """Bytes that take memory only while they are in use.

        Each mapping costs a file handle, so there is one for the whole file, renewed when that has grown.
        """
        with self.lock:
            if self.mapping is None or len(self.mapping) < start + size:
                self.mapping = mmap.mmap(self.file.fileno(), 0)
            mapping = self.mapping
        region = np.frombuffer(mapping, np.uint8, size, start)
        if hasattr(mapping, "madvise"):
            weakref.finalize(region, mapping.madvise, mmap.MADV_DONTNEED, start, size).atexit = False
        return region.data

    def _align(self, multiple: int) -> int:
        self.file.write(bytes(-self.file.tell() % multiple))
        return self.file.tell()


@dataclass(frozen=True)
class Stored:
    """A value in a scratch file. Its arrays are mapped, not copied, and must not be changed."""

    scratch: Scratch
    start: int
    spans: list[tuple[int, int]]

    def get(self) -> Any:
        view = self.scratch.view(self.start, sum(self.spans[-1]))
        outline, *arrays = (view[offset : offset + length] for offset, length in self.spans)
        return pickle.loads(outline, buffers=arrays)
