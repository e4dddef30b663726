"""One self-contained page, from a lab's file to a methods paragraph."""

from gridsocl.reporting.steps import report

__all__ = ["report"]
