"""Every use of a name that Numba does not promise to keep.

All of it makes kernels compile or run sooner, and none of it changes a result. If a name is gone,
importing this file fails, and `jit` compiles with Numba's public interface alone.
"""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUTargetOptions
from numba.core.registry import CPUDispatcher

# Without Numba's runtime, code skips the atomic reference counts, which cost more than a trial.
NO_RUNTIME = {"_nrt": False}
# The wrappers through which C and Python call a function take as long to compile as it does.
NO_C_WRAPPER = {"no_cfunc_wrapper": True}
NO_PYTHON_WRAPPER = {"no_cpython_wrapper": True}

_NEEDED = {
    CPUTargetOptions: (*NO_RUNTIME, *NO_C_WRAPPER, *NO_PYTHON_WRAPPER),
    CPUDispatcher: ("get_call_template",),
    FunctionCache: ("load_overload", "save_overload", "flush"),
    IndexDataCacheFile: ("_save_data", "_load_data", "_open_for_write", "_data_path", "_dump"),
}
if not all(hasattr(owner, name) for owner, names in _NEEDED.items() for name in names):
    raise ImportError("Numba's private names have changed.")


class _CheckedFile(IndexDataCacheFile):
    """Compression adds a checksum, so damaged machine code is never run."""

    def _save_data(self, name: str, data: Any) -> None:
        with self._open_for_write(self._data_path(name)) as file:
            file.write(zlib.compress(self._dump(data), 1))

    def _load_data(self, name: str) -> Any:
        return pickle.loads(zlib.decompress(Path(self._data_path(name)).read_bytes()))


class _Cache(FunctionCache):
    """A damaged entry or a full disk costs a compilation, and nothing else."""

    def __init__(self, function: Callable[..., Any], folder: str) -> None:
        config: Any = numba.config
        users_folder = config.CACHE_DIR
        config.CACHE_DIR = folder
        try:
            super().__init__(function)
        finally:
            config.CACHE_DIR = users_folder
        self._cache_file.__class__ = _CheckedFile

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _Kernel(CPUDispatcher):
    """Is compiled once for each type, where Numba would compile it for each constant passed."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class _Helper(_Kernel):
    """Has no wrapper through which Python could call it, so there it runs as Python."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.py_func(*args, **kwargs)


def _keep_in(folder: str, compiled: Any, function: Callable[..., Any]) -> None:
    if folder:
        with suppress(OSError, RuntimeError, AttributeError):
            compiled._cache = _Cache(function, folder)


def compile_kernel(function: Callable[..., Any], options: dict[str, Any], folder: str) -> Any:
    """`numba.njit`, cached in `folder` unless that is empty."""
    compiled: Any = numba.njit(**options)(function)
    compiled.__class__ = _Helper if NO_PYTHON_WRAPPER.keys() <= options.keys() else _Kernel
    _keep_in(folder, compiled, function)
    return compiled


def compile_callback(
    function: Callable[..., Any], arguments: tuple, options: dict[str, Any], folder: str
) -> Any:
    """`numba.cfunc` for a function that returns nothing, cached in `folder` unless it is empty."""
    with global_compiler_lock:
        compiled = CFunc(function, (arguments, types.void), {}, options)
        _keep_in(folder, compiled, function)
        compiled.compile()
    return compiled


def allow_512_bit_vectors(builder: Any) -> None:
    # llvmlite's own `add` admits no attribute that takes a value.
    if isinstance(builder.function.attributes, set):
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
