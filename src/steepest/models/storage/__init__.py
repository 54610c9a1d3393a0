"""Saving a fitted record to one file, and loading it."""

from steepest.models.storage.archive import DAMAGE, ModelFileError, Wrapper, load, read, save

__all__ = ["DAMAGE", "ModelFileError", "Wrapper", "load", "read", "save"]
