"""The numerics. The engine sees arrays, and knows no labels, files or xarray."""
