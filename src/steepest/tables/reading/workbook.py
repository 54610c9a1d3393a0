"""A spreadsheet as comma-separated text, so that it is read by the same rules as any other file."""

from typing import Any

import fastexcel
import polars as pl

from steepest.tables.names import listing, match

# A sheet this large is a table in its own right; a smaller one beside it is taken for notes.
MIN_TABLE_ROWS = 10


def sheet_as_text(content: str | bytes, name: str, sheet: str | None, notes: list[str]) -> bytes:
    """One line for each row of the sheet."""
    try:
        book = fastexcel.read_excel(content)
        chosen = _choose(book, name, notes) if sheet is None else _named(book, name, str(sheet))
        texts, numbers = (
            book.load_sheet(chosen, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
            for dtype in ("string", "float")
        )
    except fastexcel.FastExcelError as error:
        raise ValueError(
            f"{name} cannot be read as a workbook ({str(error).splitlines()[0]}). "
            "If it is a zip archive, unpack it; if it has a password, save it without."
        ) from None
    cells = pl.DataFrame([_exact(text, number) for text, number in zip(texts, numbers, strict=True)])
    return cells.write_csv(include_header=False).encode() if cells.width else b""


def _exact(text: pl.Series, number: pl.Series) -> pl.Series:
    """As text, fastexcel rounds a number to nine decimals, and dates a time of day to the end of 1899."""
    rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    text = text.str.strip_prefix("1899-12-31 ").str.replace_all(r"[\r\n]+", " ")
    return number.cast(pl.String).zip_with(rounded, text)


def _named(book: Any, name: str, sheet: str) -> str:
    numbered = {str(place): title for place, title in enumerate(book.sheet_names, 1)}
    if sheet in numbered and sheet not in book.sheet_names:
        return numbered[sheet]
    return match(sheet, book.sheet_names, "sheet", f" in {name}")


def _choose(book: Any, name: str, notes: list[str]) -> str:
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    sheets = [book.load_sheet(title, header_row=None) for title in book.sheet_names]
    tables = [s.name for s in sheets if s.visible == "visible" and s.width > 1 and s.height >= MIN_TABLE_ROWS]
    if len(tables) > 1:
        raise ValueError(f"{name} has tables on the sheets {listing(tables)}. Choose one with --sheet.")
    chosen = tables[0] if tables else max(sheets, key=lambda sheet: sheet.width * sheet.height).name
    if sum(sheet.width > 0 for sheet in sheets) > 1:
        notes.append(f"Read the sheet {chosen!r} of {name}; --sheet chooses another.")
    return chosen
