"""Opening stored results, in today's format and earlier ones."""

from gridsocl.storage.loading import load

__all__ = ["load"]
