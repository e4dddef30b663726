"""Start-up times, as multiples of importing what gridsocl stands on."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench.timing import timed, warm_median

REFERENCE = Path(__file__).parents[1] / "tests" / "reference"
FITS = {
    "the example": ["--example"],
    "complete data": [str(REFERENCE / "far-complete.csv"), "--preset", "paper"],
    "hidden rewards": [str(REFERENCE / "far-10-rewards.csv"), "--preset", "paper"],
}


def _python(cache: str, *arguments: str) -> None:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, check=True)


def run(out: Path) -> None:
    bare = warm_median(partial(_python, "", "-c", "import numba, xarray, scipy.stats"), 5)[0]
    print(f"bare import: {bare:.2f} s")
    print(f"--help: {warm_median(partial(_python, '', '-m', 'gridsocl', '--help'))[0]:.2f} s")
    for name, arguments in FITS.items():
        with tempfile.TemporaryDirectory() as cache:
            fit = partial(_python, cache, "-m", "gridsocl", "fit", *arguments)
            first, later = timed(fit)[0], warm_median(fit, 4)[0]
        print(
            f"{name}: first {first:.1f} s ({first / bare:.1f}x), "
            f"later {later:.2f} s ({later / bare:.2f}x)"
        )
