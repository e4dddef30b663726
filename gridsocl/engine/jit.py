"""Every Numba option, in one place."""

import hashlib
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# No reassociation: it would undo the rounding trick in `vecmath`. Kernels never look at a NaN.
# No `parallel` either, which kills forked children and aborts under Python threads.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"contract", "nnan", "nsz"},
}


def _cache_folder() -> str:
    """A folder named for all the kernels' source, as Numba misses changes to a callee's file."""
    files = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    source = b"".join(
        text for text in files if re.search(rb"@(lean_)?kernel|@inline|@hot|NamedTuple\):", text)
    )
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("gridsocl")
    folder = Path(root, hashlib.sha256(source).hexdigest()[:16])
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return str(folder) if os.access(folder, os.W_OK) else ""


_CACHE_FOLDER = _cache_folder()


class _Announcer(event.Listener):
    """Says once why the first fit is slow."""

    has_spoken = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self.has_spoken and module.startswith("gridsocl."):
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
    config: Any = numba.config
    theirs, config.CACHE_DIR = config.CACHE_DIR, _CACHE_FOLDER
    try:
        return cast(
            Function, numba.njit(cache=bool(_CACHE_FOLDER), **options, **_OPTIONS)(function)
        )
    finally:
        config.CACHE_DIR = theirs


def lean_kernel(function: Function) -> Function:
    """For a kernel that allocates nothing.

    Without Numba's runtime it skips the atomic reference counts, which cost more than a trial.
    """
    return kernel(function, _nrt=False)


def _helper(function: Function, **options: Any) -> Function:
    internal: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**internal, **options, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """For a helper that allocates nothing and is compiled into its caller's loop."""
    return _helper(function, forceinline=True)


def hot(function: Function) -> Function:
    """For a larger piece of a kernel that allocates nothing."""
    return _helper(function)


def wide_vectors() -> None:
    """Let the calling function use 512-bit vectors, which LLVM passes over on Intel chips.

    Call it in the function that holds the loop, and in any that this is inlined into.
    """


@intrinsic
def _prefer_512_bits(_typing_context: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        # llvmlite's own `add` admits no attribute that takes a value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return numba.types.none(), emit


@overload(wide_vectors, inline="always")
def _compiled_wide_vectors() -> Any:
    return lambda: _prefer_512_bits()  # type: ignore[call-arg]
