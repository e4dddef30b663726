"""python -m bench [NAME ...]"""

import argparse
import os
from importlib import import_module
from pathlib import Path

BENCHMARKS = {
    "peers": "time and error beside PyMC and SciPy (needs the peers extra)",
    "kernels": "cost per cell and trial, vector instructions, and other processors' targets",
    "scaling": "time and memory against trials, hidden trials, arms and participants",
    "startup": "the first fit, later fits and --help",
    "honesty": "true against stated errors on hard cases",
    "calibration": "simulation-based calibration",
    "contrasts": "contrasts when there is no difference",
    "real_data": "the Gershman, Najar and Bahrami files (needs --data)",
    "corpus": "regenerates the tests' PyMC runs (needs the peers extra)",
}


def main() -> None:
    listing = "\n".join(f"  {name:12} {what}" for name, what in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "python -m bench", epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: the first four")
    parser.add_argument("--out", type=Path, default=Path("figures"), help="default: %(default)s")
    parser.add_argument("--data", type=Path, help="the folder of other labs' files")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {unknown.pop()}")
    # One core for every method, unless a benchmark starts processes of its own.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MPLBACKEND="agg")
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.names or list(BENCHMARKS)[:4]:
        print(f"\n== {name}", flush=True)
        data = [options.data] if name in ("peers", "real_data") else []
        import_module(f"bench.{name}").run(options.out, *data)


if __name__ == "__main__":
    main()
