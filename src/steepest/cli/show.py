"""``steepest show``."""

from pathlib import Path
from typing import Annotated

import typer

from steepest.cli.files import AsJson
from steepest.tables.text import printable

ModelFile = Annotated[Path, typer.Argument(help="A file written by fit --save or steepest.save.")]


def show(model: ModelFile, as_json: AsJson = False) -> None:
    """Print a saved model, and the text from its data that the file holds."""
    from steepest.cli.curve_model import CurveModel, load_any
    from steepest.cli.describe import print_model
    from steepest.models.assessment import Assessment
    from steepest.models.storage.contents import texts_in

    loaded, texts = load_any(model), texts_in(model)
    if isinstance(loaded, CurveModel):
        loaded.print(as_json, text=texts)
    else:
        print_model(Assessment.of(loaded), as_json, text=texts)
    if not as_json:
        _print_texts(texts)


def _print_texts(texts: dict[str, list[str]]) -> None:
    print("\nText in this file:")
    for heading, items in texts.items():
        print(f"  {printable(heading)}: {', '.join(map(repr, items))}")
