"""Regenerates both papers' figures and tables through the public API."""
