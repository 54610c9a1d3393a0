"""A section that cannot be drawn is named on the page. It never costs the user the run or the fit."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from steepest.report.section import Section
from steepest.report.words import Words


class DrawingWarning(UserWarning):
    """Part of a report could not be drawn."""


class Guard:
    """Collects the failures of what runs under ``with guard(title):``."""

    def __init__(self, words: Words) -> None:
        self.words = words
        self.failures: dict[str, str] = {}

    @contextmanager
    def __call__(self, title: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures[title] = cause = f"{type(error).__name__}: {error}"
            warnings.warn(f"The report leaves out {title!r}. {cause}", DrawingWarning, stacklevel=3)

    def sections(self) -> list[Section]:
        """One that names the failures, if there were any."""
        if not self.failures:
            return []
        notes = [f"{title}: {cause}" for title, cause in self.failures.items()]
        return [Section("failed", self.words("failed_title"), self.words("failed_text"), notes=notes)]
