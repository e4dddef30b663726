"""Every Numba option, and the cache of compiled code."""

import hashlib
import logging
import os
import pickle
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from llvmlite import ir
from numba import types
from numba.core import caching, ccallback, event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic
from numpy.typing import NDArray

from gridsocl.files import atomic

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# NaN must propagate, and reassociation would undo the rounding trick in `vecmath`.
# No `parallel` either, which kills forked children and aborts under Python threads.
_MATH: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}
_STEP_ARGUMENTS = (types.CPointer(types.float64), types.int64) * 2


def _cache_folder() -> str:
    """A folder named for all the kernels' source, as Numba misses changes to a callee's file."""
    files = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    marks = rb"@(lean_)?kernel|@inline|@helper|NamedTuple\):|Final\b"
    source = b"".join(text for text in files if re.search(marks, text))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("gridsocl")
    folder = Path(root, hashlib.sha256(source).hexdigest()[:16])
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return str(folder) if os.access(folder, os.W_OK) else ""


_CACHE_FOLDER = _cache_folder()


class _CheckedFile(caching.IndexDataCacheFile):
    """Compression adds a checksum, so damaged machine code is never run."""

    def _save_data(self, name: str, data: Any) -> None:
        with self._open_for_write(self._data_path(name)) as file:
            file.write(zlib.compress(self._dump(data), 1))

    def _load_data(self, name: str) -> Any:
        return pickle.loads(zlib.decompress(Path(self._data_path(name)).read_bytes()))


class _Cache(caching.FunctionCache):
    """A damaged entry or a full disk costs a compilation, and nothing else."""

    def __init__(self, function: Callable[..., Any]) -> None:
        config: Any = numba.config
        theirs, config.CACHE_DIR = config.CACHE_DIR, _CACHE_FOLDER
        try:
            super().__init__(function)
        finally:
            config.CACHE_DIR = theirs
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


class _Announcer(event.Listener):
    """Says once why the first fit is slow."""

    has_spoken = False

    def on_start(self, compilation: Any) -> None:
        dispatcher = compilation.data["dispatcher"]
        is_kernel = "no_cpython_wrapper" not in dispatcher.targetoptions
        is_ours = (dispatcher.py_func.__module__ or "").startswith("gridsocl.")
        if is_kernel and is_ours and not self.has_spoken:
            self.has_spoken = True
            later = (
                "Later runs reuse them." if _CACHE_FOLDER else "Set NUMBA_CACHE_DIR to keep them."
            )
            logging.getLogger("gridsocl").warning("gridsocl is compiling its kernels. %s", later)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use, and keep the result on disk where there is somewhere to write."""
    options = {"nogil": True, "no_cfunc_wrapper": True, **_MATH, **options}
    compiled: Any = numba.njit(**options)(function)
    # Numba would compile it again for each constant that a caller passes.
    typed = compiled.get_call_template
    compiled.get_call_template = lambda args, named: typed(tuple(map(types.unliteral, args)), named)
    if _CACHE_FOLDER:
        with suppress(OSError, RuntimeError):
            compiled._cache = _Cache(function)
    return cast(Function, compiled)


def lean_kernel(function: Function) -> Function:
    """For a kernel that allocates nothing.

    Without Numba's runtime it skips the atomic reference counts, which cost more than a trial.
    """
    return kernel(function, _nrt=False)


def helper(function: Function, **options: Any) -> Function:
    """For a piece of a kernel that Python never calls. It neither allocates nor returns arrays."""
    return kernel(function, _nrt=False, no_cpython_wrapper=True, **options)


def inline(function: Function) -> Function:
    """For a helper that is compiled into its caller's loop."""
    return helper(function, forceinline=True)


def reduction(function: Function) -> Function:
    """For a helper whose sums may be reordered, so that they run in vectors."""
    return helper(function, fastmath={"contract", "nsz", "reassoc"})


def compile_step(source: str, names: dict[str, Any]) -> Any:
    """Compile generated source that defines `step`. The result has the function's `address`."""
    name = "step_" + hashlib.sha256(source.encode()).hexdigest()[:20]
    source, path = source.replace("def step(", f"def {name}("), Path(_CACHE_FOLDER, f"{name}.py")
    # What runs is the text made here. The file is for Numba's cache, and for the curious.
    scope = names | {"__name__": __name__}
    exec(compile(source, path, "exec"), scope)
    options = _MATH | {"_nrt": False}
    with global_compiler_lock:
        function: Any = scope[name]
        step: Any = ccallback.CFunc(function, (_STEP_ARGUMENTS, types.void), {}, options)
        with suppress(OSError, RuntimeError):
            if _CACHE_FOLDER:
                if not path.exists():
                    with atomic(path) as temporary:
                        temporary.write_text(source)
                step._cache = _Cache(function)
        step.compile()
    return step


@intrinsic
def _call(_typing: Any, address: Any, lanes: Any, count: Any, rows: Any, mode: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = [context.make_array(signature.args[i])(context, builder, values[i]) for i in (1, 3)]
        arguments = [data[0].data, values[2], data[1].data, values[4]]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)
        return context.get_dummy_value()

    return types.none(types.int64, lanes, types.int64, rows, types.int64), emit


@intrinsic
def _prefer_512_bits(_typing: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        # llvmlite's own `add` admits no attribute that takes a value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), emit


@intrinsic
def _select(_typing: Any, condition: Any, first: Any, second: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.select(*values)

    return types.float64(types.boolean, types.float64, types.float64), emit


# `a if condition else b` with no branch, which Numba compiles several times sooner.
select: Any = _select
# Calling a step by its address lets every kernel be compiled once for all learners.
call_step: Any = _call
# Lets the calling function use 512-bit vectors, which LLVM passes over on Intel chips.
wide_vectors: Any = _prefer_512_bits
