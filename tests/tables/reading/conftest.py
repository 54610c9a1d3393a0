import pytest

from steepest.tables.chunks import open_table
from steepest.tables.read import Options, read_table


@pytest.fixture
def write(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


@pytest.fixture
def read(write):
    """The columns of a text, as lists."""
    return lambda text, **options: read_table(write(text), **options).to_dict(as_series=False)


@pytest.fixture
def column(read):
    """The values of some cells, in a file with one other column."""

    def column(cells, delimiter=",", **options):
        rows = "".join(f'"{cell}"{delimiter}k\n' for cell in cells)
        return read(f"x{delimiter}other\n{rows}", **options)["x"]

    return column


@pytest.fixture
def read_like(write, read):
    """The columns of a new text, read in the way that a training text was."""

    def read_like(training, new, columns=(), **options):
        with open_table(write(training, "training.csv"), Options(**options)) as table:
            layout = table.layout | {"target": list(table.schema)[-1]}
        return read(new, layout=layout, columns=columns or list(table.schema)[:-1])

    return read_like
