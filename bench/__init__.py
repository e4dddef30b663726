"""Measurements of speed and accuracy, through the public API. `python -m bench --help`."""
