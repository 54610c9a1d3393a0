"""``steepest show``."""

from pathlib import Path
from typing import Annotated

import typer

from steepest.cli.files import AsJson

ModelFile = Annotated[Path, typer.Argument(help="A file written by fit --save or steepest.save.")]


def show(model: ModelFile, as_json: AsJson = False) -> None:
    """Print a saved model."""
    from steepest.cli.describe import print_model
    from steepest.models.assessment import Assessment
    from steepest.models.storage import load

    print_model(Assessment.of(load(model)), as_json)
