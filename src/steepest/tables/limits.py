"""How wide a table may be. Past these, a fit is far more likely a mistake than a wish."""

MAX_COLUMNS = 50_000
MAX_LEVELS = 100_000
MAX_ENCODED_COLUMNS = 1_000_000


def check_columns(count: int, where: str = "The table") -> None:
    if count > MAX_COLUMNS:
        raise ValueError(f"{where} has {count:,} columns; the limit is {MAX_COLUMNS:,}.")


def check_levels(count: int, column: str) -> None:
    if count > MAX_LEVELS:
        raise ValueError(
            f"Column {column!r} has more than {MAX_LEVELS:,} levels, which is the limit. "
            "Leave it out, or group its rare levels."
        )


def check_encoded_columns(count: int) -> None:
    if count > MAX_ENCODED_COLUMNS:
        raise ValueError(
            f"The categories make {count:,} columns; the limit is {MAX_ENCODED_COLUMNS:,}. "
            "Leave out the columns with the most levels."
        )
