"""Saving a fitted record to one file, and loading it."""

from steepest.models.storage.archive import (
    DAMAGE,
    ModelFileError,
    Wrapper,
    layers_from,
    load,
    read,
    read_as,
    save,
    write,
)

__all__ = ["DAMAGE", "ModelFileError", "Wrapper", "layers_from", "load", "read", "read_as", "save", "write"]
