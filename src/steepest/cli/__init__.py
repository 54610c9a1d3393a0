"""The ``steepest`` command: parse, call, print."""

from steepest.cli.app import main

__all__ = ["main"]
