import json
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gridsocl.engine.base import jit, vecmath


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@jit.with_compiled_methods
class Line(NamedTuple):
    slope: float

    @jit.inline_method
    def height(self, x):
        return self.slope * x

    @jit.inline_method
    def apply(self, values, out):
        for i in range(len(values)):
            out[i] = self.height(values[i])


@jit.with_compiled_methods
class Growth(NamedTuple):
    slope: float

    @jit.inline_method
    def height(self, x):
        return vecmath.exp(self.slope * x)

    @jit.inline_method
    def apply(self, values, out):
        for i in range(len(values)):
            out[i] = self.height(values[i])


class Box(NamedTuple):
    height: float  # a field with a method's name


def test_kernels_call_the_method_of_each_class(monkeypatch):
    monkeypatch.setattr(jit, "_CACHE_FOLDER", "")

    @jit.lean_kernel
    def heights(curve, box, values, out):
        curve.apply(values, out)
        return curve.height(box.height)

    x, out = np.array([0.0, 1.0, 2.0]), np.empty(3)
    assert heights(Line(2.0), Box(5.0), x, out) == 10
    assert_allclose(out, 2 * x)
    assert heights(Growth(2.0), Box(5.0), x, out) == pytest.approx(np.exp(10))
    assert_allclose(out, np.exp(2 * x))
    assert Growth(2.0).height(1.0) == pytest.approx(np.exp(2))  # as plain Python


FITS = """
import json
import gridsocl as gs

model = gs.Model("delta+lapse", beta=2, lapse=0.1, reward_values=(0, 1))
seen = gs.infer(gs.Trials("ABBA", [1, 0, 1, 1]), model)
hidden = gs.infer(gs.Trials(["A", None, "B"], [1, 0, 1]), model.replace(alpha=0.3))
played = gs.simulate(model, 6, seed=1).trials
answers = [seen.log_evidence, *seen.regressors(None)["p_chosen"], hidden.log_evidence]
answers += [*hidden.choices().values.flat, *played.choice_index.tolist()]
"""


def test_fits_and_queries_run_as_plain_python():
    plain = run(FITS + "print(json.dumps(answers))", NUMBA_DISABLE_JIT="1")
    compiled = {}
    exec(FITS, compiled)
    assert_allclose(plain, compiled["answers"], atol=1e-9)


WITHOUT_PRIVATE_NAMES = """
import numba.core.caching, numba.np.ufunc, numpy as np
del numba.core.caching.IndexDataCacheFile._dump
from gridsocl.engine.base import jit
assert jit._private is None

@jit.lean_kernel
def call(step, lanes, rows):
    jit.call_step(step, lanes, 2, rows, 1)

source = "def step(lanes, n, rows, mode):\\n    wide_vectors()\\n    lanes[mode] = n * rows[0]\\n"
lanes = np.zeros(2)
names = {"wide_vectors": jit.wide_vectors, "real": np.float64}
call(jit.compile_step(source, names), lanes, np.array([3.0]))
print(lanes.tolist())
"""


def test_kernels_compile_when_numbas_private_names_change():
    assert run(WITHOUT_PRIVATE_NAMES) == [0, 6]


TWO_KERNELS = """
import numpy as np
from gridsocl.engine.base import jit

@jit.lean_kernel
def double(x):
    return 2 * x

@jit.lean_kernel
def halve(x):
    return x / 2
"""


@pytest.fixture
def define_kernels(tmp_path, monkeypatch):
    """Each call defines the two kernels afresh, by name, over one cache."""
    monkeypatch.setattr(jit, "_CACHE_FOLDER", str(tmp_path / "cache"))
    source = tmp_path / "kernels.py"
    source.write_text(TWO_KERNELS)

    def define():
        scope = {"__name__": __name__}
        exec(compile(TWO_KERNELS, source, "exec"), scope)
        return scope

    return define


def test_a_damaged_cache_is_compiled_again(tmp_path, define_kernels):
    def loaded_from_cache():
        scope = define_kernels()
        assert (scope["double"](3.0), scope["halve"](3.0)) == (6, 1.5)
        return [bool(scope[name].stats.cache_hits) for name in ("double", "halve")]

    assert loaded_from_cache() == [False, False]
    assert loaded_from_cache() == [True, True]
    (index,) = tmp_path.rglob("*double*.nbi")
    index.write_bytes(index.read_bytes()[:20])
    (code,) = tmp_path.rglob("*halve*.nbc")
    data = code.read_bytes()
    code.write_bytes(data[:-900] + b"x" * 99 + data[-801:])
    assert loaded_from_cache() == [False, False]
    assert loaded_from_cache() == [True, True]


def test_code_that_was_saved_for_other_types_is_not_run(tmp_path, define_kernels):
    def double():
        return define_kernels()["double"]

    assert [double()(3), double()(1.25)] == [6, 2.5]
    for_integers, for_floats = sorted(tmp_path.rglob("*double*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert double()(1.25) == 2.5


def test_a_square_is_a_product_and_no_loop():
    """Numba's own loop for a whole power would keep the loop around it from running in vectors."""

    def square_gaps(values, centre):
        for i in range(len(values)):
            values[i] = (values[i] - centre) ** 2

    compiled = jit._private.compile_kernel(square_gaps, jit._KERNEL, "")
    values = np.arange(3.0)
    compiled(values, 0.5)
    assert values.tolist() == [0.25, 0.25, 2.25]
    assert "int_power" not in compiled.inspect_llvm(compiled.signatures[0])


SHARED = """
from gridsocl.engine.base import jit

@jit.shared_kernel
def triple(x):
    return 3 * x

@jit.helper
def one_more(x):
    return triple(x) + 1

@jit.lean_kernel
def first(x):
    return one_more(x)

@jit.lean_kernel
def second(x):
    return -one_more(x)
"""


def test_a_cached_caller_finds_its_shared_kernel(tmp_path):
    """Each run is a new process, which has loaded no machine code."""
    (tmp_path / "sharing.py").write_text(SHARED)

    def call(name):
        script = f"from sharing import {name} as f; print([f(2.0), len(f.stats.cache_hits)])"
        path = os.pathsep.join([str(tmp_path), *sys.path])
        return run(script, PYTHONPATH=path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))

    assert call("first") == [7, 0]
    assert call("second") == [-7, 0]  # It is compiled against a helper from the cache.
    assert call("triple") == [6, 1]
    for path in (tmp_path / "cache").rglob("*triple*"):
        path.unlink()
    assert call("second") == [-7, 1]
