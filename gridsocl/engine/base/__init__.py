"""What every part of the engine stands on: Numba's options, arithmetic, threads and constants."""
