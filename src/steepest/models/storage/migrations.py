"""Bringing a file of an earlier version up to the present one, before anything else looks at it."""

from typing import Any

from numpy.typing import NDArray


def _from_version_1(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    header["kind"] = "layers"
    header["loss"] = None


# In order. Each changes the header and arrays of one version, in place, into those of the next.
STEPS = (_from_version_1,)
VERSION = len(STEPS) + 1


def migrate(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    for step in STEPS[header["version"] - 1 :]:
        step(header, arrays)
