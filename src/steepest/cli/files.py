"""The options that say how to read a file, and opening files as the commands do."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steepest.cli.terminal import progress_bar, tell
from steepest.tables.names import match

if TYPE_CHECKING:
    from steepest.tables.chunks import Table

EXAMPLE = "example:"


def _option(text: str, metavar: str, *names: str) -> Any:
    return typer.Option(
        *names, help=text, metavar=metavar, show_default=False, rich_help_panel="Reading files"
    )


Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="CSV, TSV, gzip, Parquet or xlsx; a pattern; - for standard input; or example:tips.",
    ),
]
Encoding = Annotated[str | None, _option("The text's encoding, if not UTF-8: cp1252, gbk, utf-16…", "NAME")]
Delimiter = Annotated[str | None, _option("What separates cells: a character, or tab.", "MARK")]
Decimal = Annotated[str | None, _option("The decimal mark: . or ,", "MARK")]
Header = Annotated[bool | None, _option("Whether the first row holds names.", "", "--header/--no-header")]
Skip = Annotated[int | None, _option("The number of lines above the table.", "N")]
Dates = Annotated[str | None, _option("The order of a date's parts: dmy, mdy or ymd.", "ORDER")]
Sheet = Annotated[str | None, _option("The workbook's sheet.", "NAME")]
Missing = Annotated[list[str] | None, _option("A cell that means missing. Repeatable.", "[COLUMN=]TEXT")]
Keep = Annotated[list[str] | None, _option("A cell that means what it says. Repeatable.", "[COLUMN=]TEXT")]
Memory = Annotated[str | None, _option("Stream through scratch files above this, such as 1GB.", "SIZE")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]

READING = ("encoding", "delimiter", "decimal", "header", "skip", "dates", "sheet", "missing", "keep")


@contextmanager
def reading(files: Sequence[str], given: dict[str, Any], **more: Any) -> Iterator["Table"]:
    """The table in these files, read as the command's ``given`` options say."""
    from steepest.tables.chunks import open_table
    from steepest.tables.reading.options import Options
    from steepest.tables.scratch import parse_memory

    options = Options(**{name: given[name] for name in READING}, **more)
    memory = parse_memory(given["memory"]) if given["memory"] else None
    with ExitStack() as stack:
        with progress_bar("Reading") as bar:
            table = stack.enter_context(open_table(_located(files), options, memory=memory, progress=bar))
        for note in table.notes:
            tell(note)
        yield table


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[str]) -> None:
    """Refuse, before any long work, a file that cannot be written or that would destroy another."""
    from steepest.tables.reading.sources import expand

    taken = {_identity(path) for path in expand(_located(inputs))}
    for path in filter(None, outputs):
        if _identity(path) in taken:
            raise ValueError(f"{path} is already an input or output of this command. Choose another name.")
        if path.is_dir():
            raise ValueError(f"Cannot write {path}: it is a folder. Name a file.")
        if not os.access(path.absolute().parent, os.W_OK):
            raise ValueError(f"Cannot write {path}: its folder does not exist or is read-only.")
        taken.add(_identity(path))


def _identity(path: str | Path) -> object:
    """The same for a file under any name, or as standard input."""
    try:
        status = os.stat(sys.stdin.fileno() if path == "-" else path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _located(files: Sequence[str]) -> list[str]:
    return [_example(file.removeprefix(EXAMPLE)) if file.startswith(EXAMPLE) else file for file in files]


def _example(name: str) -> str:
    """One of the small real tables that come with Plotly."""
    plotly: Any = find_spec("plotly")
    folder = Path(plotly.origin).parent / "package_data" / "datasets"
    paths = {path.name.removesuffix(".csv.gz"): path for path in sorted(folder.glob("*.csv.gz"))}
    return str(paths[match(name, paths, "example")])
