"""Reading a table from files as people save them."""

import sys
from typing import Any

import polars as pl

from steepest.tables.chunks import open_table
from steepest.tables.reading.options import Options, layout_of
from steepest.tables.reading.sources import Paths

__all__ = ["Options", "layout_of", "read_table"]


def read_table(source: Paths, *, notes: list[str] | None = None, **options: Any) -> pl.DataFrame:
    """Read CSV, TSV, gzip, Parquet or xlsx into a Polars frame of numbers, dates and text.

    ``source`` is a path, a pattern, a list of them, or "-" for standard input. The options are those of
    the command line: ``encoding``, ``delimiter``, ``decimal``, ``header``, ``skip``, ``dates``, ``sheet``,
    ``missing``, ``keep``, ``categorical``, ``columns`` and ``drop``. What the reader did, such as skipping
    a title, is appended to ``notes``.

    A cell that is faulty or ambiguous raises ValueError, with its line and the option that settles it.
    """
    with open_table(source, Options(**options), memory=sys.maxsize) as table:
        if notes is not None:
            notes += table.notes
        return pl.concat(table.frames()).cast({pl.selectors.enum(): pl.String})
