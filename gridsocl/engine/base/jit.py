"""How code is compiled: the decorators for kernels, and the cache of machine code.

A kernel is a function that Numba compiles on first use. Which decorator it takes depends on what it
does:

    kernel              Python calls it, and it may allocate arrays
    lean_kernel         Python calls it, and it allocates nothing
    shared_kernel       a large lean kernel, which other kernels call too
    helper              kernels call it; it neither allocates nor returns arrays
    allocating_helper   a `kernel` calls it, and it may do both
    inline              a helper that is compiled into its caller's loop
    reduction           a helper whose sums may be reordered
    inline_method       an `inline` that belongs to a NamedTuple under `with_compiled_methods`

A *step* is a learner's methods, written out as source and compiled (`learner.step`). It takes
`count` *lanes*, each the numbers of one parameter point on one history, through *rows* of trials.

With NUMBA_DISABLE_JIT=1 kernels and steps all run as plain Python, so that a debugger can enter
them.
"""

import hashlib
import inspect
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from llvmlite import binding, ir
from numba import types
from numba.core import event
from numba.extending import intrinsic, overload_method
from numpy.typing import NDArray

from gridsocl.files import atomic

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_config: Any = numba.config
IS_COMPILED = not _config.DISABLE_JIT

_private: Any
try:
    from gridsocl.engine.base import numba_private as _private
except ImportError:
    _private = None  # Kernels give the same results, more slowly, and are not kept on disk.

# Full `fastmath` would drop NaN, and reassociation would undo the rounding trick in `vecmath`.
# There is no `parallel` either, which kills forked children and aborts under Python threads.
_MATH: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}
_NO_RUNTIME = _private.NO_RUNTIME if _private else {}
_KERNEL = _MATH | {"nogil": True} | (_private.NO_C_WRAPPER if _private else {})
_ALLOCATING_HELPER = _KERNEL | (_private.NO_PYTHON_WRAPPER if _private else {})
_HELPER = _ALLOCATING_HELPER | _NO_RUNTIME
_INLINE = _HELPER | {"forceinline": True}
_METHOD = _INLINE | (_private.OWN_COMPILER if _private else {})
_REDUCTION = _HELPER | {"fastmath": _MATH["fastmath"] | {"reassoc"}}

# A file with one of these holds compiled code, or a type or constant that is compiled into it.
_COMPILED_MARKS = re.compile(
    rb"@(\w*kernel|\w*helper|inline|reduction|with_compiled_methods|intrinsic)"
    rb"|NamedTuple\):|Final\b|import numba"
)


def _cache_name() -> str:
    """A name for everything that decides the machine code.

    Numba misses a change to a callee in another file, so the name covers all the kernels' source.
    It writes its cache without a lock, so two kinds of CPU on one disk must not share a folder.
    """
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        if _COMPILED_MARKS.search(source := path.read_bytes()):
            digest.update(source)
    with suppress(RuntimeError):  # LLVM cannot list the features of every CPU.
        digest.update((_config.CPU_FEATURES or binding.get_host_cpu_features().flatten()).encode())
    cpu = _config.CPU_NAME or binding.get_host_cpu_name()
    return f"{cpu}-numba-{numba.__version__}-{digest.hexdigest()[:16]}"


def _cache_folder() -> str:
    """Where machine code is kept, or "" if there is nowhere to write."""
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("gridsocl")
    folder = Path(root, _cache_name())
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return str(folder) if os.access(folder, os.W_OK) else ""


_CACHE_FOLDER = _cache_folder()


class _Announcer(event.Listener):
    """Says once why the first fit is slow."""

    has_spoken = False

    def on_start(self, compilation: Any) -> None:
        if self.has_spoken or compilation.data["dispatcher"].py_func not in _called_from_python:
            return
        self.has_spoken = True
        if not _private:
            later = f"They cannot be kept under Numba {numba.__version__}."
        elif not _CACHE_FOLDER:
            later = "Set NUMBA_CACHE_DIR to keep them."
        else:
            later = "Later runs reuse them."
        logging.getLogger("gridsocl").warning("gridsocl is compiling its kernels. %s", later)

    def on_end(self, compilation: Any) -> None:
        pass


_called_from_python: set[Callable[..., Any]] = set()
event.register("numba:compile", _Announcer())


def _compiled(function: Function, options: dict[str, Any]) -> Function:
    if not IS_COMPILED:
        return function
    if not _private:
        return cast(Function, numba.njit(**options)(function))
    return cast(Function, _private.compile_kernel(function, options, _CACHE_FOLDER))


def _entry(function: Function, options: dict[str, Any]) -> Function:
    if IS_COMPILED:
        _called_from_python.add(function)
        return _compiled(function, options)

    @wraps(function)
    def quietly(*args: Any, **kwargs: Any) -> Any:
        with np.errstate(all="ignore"):  # Compiled code overflows and makes NaN in silence.
            return function(*args, **kwargs)

    return cast(Function, quietly)


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk where there is somewhere to write."""
    return _entry(function, _KERNEL)


def lean_kernel(function: Function) -> Function:
    """For a kernel that allocates nothing, and so needs no reference counts."""
    return _entry(function, _KERNEL | _NO_RUNTIME)


def shared_kernel(function: Function) -> Function:
    """For a lean kernel that is compiled once, where each caller would compile its own copy."""
    if _private:
        _private.share(function)
    return lean_kernel(function)


def helper(function: Function) -> Function:
    """For a piece of a kernel. It neither allocates nor returns arrays.

    Python can call it too, but it may then run as plain Python.
    """
    return _compiled(function, _HELPER)


def allocating_helper(function: Function) -> Function:
    """For a piece of a `kernel` that returns arrays."""
    return _compiled(function, _ALLOCATING_HELPER)


def inline(function: Function) -> Function:
    """For a helper that is compiled into its caller's loop."""
    return _compiled(function, _INLINE)


def reduction(function: Function) -> Function:
    """For a helper whose sums may be reordered, so that they run in vectors."""
    return _compiled(function, _REDUCTION)


def inline_method(function: Function) -> Function:
    """Mark a method that is compiled into its caller's loop. See `with_compiled_methods`."""
    vars(function)["is_compiled"] = True
    return function


def with_compiled_methods(cls: Class) -> Class:
    """Let kernels call the marked methods of a NamedTuple, with positional arguments.

    Classes may share a method's name, if they give it the same parameters. A kernel is then
    compiled once for each class that it is given, so the choice of method costs nothing when it
    runs. Outside kernels, the methods are plain Python.

        @with_compiled_methods
        class Gaussian(NamedTuple):
            sd: float

            @inline_method
            def log_density(self, error: float) -> float:
                return -0.5 * (error / self.sd) ** 2
    """
    for name, function in inspect.getmembers(cls):
        if hasattr(function, "is_compiled"):
            if name not in _methods:
                _teach_numba(name, inspect.signature(function))
            _methods.setdefault(name, {})[cls] = function
    return cls


_methods: dict[str, dict[type, Any]] = {}  # by name, and then by class


def _teach_numba(name: str, signature: inspect.Signature) -> None:
    """Let kernels call a method of this name, on any class that has it among `_methods`."""

    def dispatch(self: Any, *_: Any) -> Any:
        return _methods[name].get(getattr(self, "instance_class", tuple))

    vars(dispatch)["__signature__"] = signature
    # Under this wider type, a NamedTuple's field of the same name is still found first. It is not
    # strict, so that classes may annotate the parameters as they like.
    options: dict[str, Any] = {"jit_options": _METHOD, "strict": False}
    overload_method(types.BaseTuple, name, **options)(dispatch)


# Every step by its address. Machine code lives only as long as the object that holds it.
_steps: dict[int, Any] = {}


def compile_step(source: str, names: dict[str, Any]) -> int:
    """Compile source that defines `step(lanes, count, rows, integer)`, for `call_step` to call.

    The step's last parameter is a whole number, which each step names for its own use of it.
    `names` are the globals that the source may use, among which `real` is the type of the lanes.
    Cached code is named by only the source and that type, so the type must decide the other names.
    Returns the step's address.
    """
    name = f"step_{names['real'].__name__}_{hashlib.sha256(source.encode()).hexdigest()[:20]}"
    source = source.replace("def step(", f"def {name}(")
    # What runs is the text made here. The file is for Numba's cache, and for a debugger.
    path = Path(_CACHE_FOLDER, f"{name}.py")
    if _CACHE_FOLDER and not path.exists():
        with suppress(OSError), atomic(path) as temporary:
            temporary.write_text(source)
    scope = names | {"__name__": __name__}
    exec(compile(source, path, "exec"), scope)
    step: Any = scope[name]
    if not IS_COMPILED:
        _steps[id(step)] = step
        return id(step)
    lanes = types.CPointer(numba.from_dtype(names["real"]))
    arguments = lanes, types.int64, types.CPointer(types.float64), types.int64
    if _private:
        step = _private.compile_callback(step, arguments, _MATH | _NO_RUNTIME, _CACHE_FOLDER)
    else:
        step = numba.cfunc(types.void(*arguments), **_MATH)(step)
    _steps[step.address] = step
    return step.address


@intrinsic
def _call(_typing: Any, address: Any, lanes: Any, count: Any, rows: Any, integer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def pointer(argument: int) -> Any:
            array = context.make_array(signature.args[argument])
            return array(context, builder, values[argument]).data

        arguments = [pointer(1), values[2], pointer(3), values[4]]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)
        return context.get_dummy_value()

    return types.none(types.int64, lanes, types.int64, rows, types.int64), emit


def _memory_from(view: Array) -> Array:
    """What a pointer to the view's first element reaches: the rest of the array that owns it."""
    owner = view.base if isinstance(view.base, np.ndarray) else view
    return owner.ravel("K")[(view.ctypes.data - owner.ctypes.data) // view.itemsize :]


def _call_in_python(address: int, lanes: Array, count: int, rows: Array, integer: int) -> None:
    _steps[address](_memory_from(lanes), count, _memory_from(rows), integer)


@intrinsic
def _select(_typing: Any, condition: Any, first: Any, second: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.select(*values)

    kind = first if first == second == types.float32 else types.float64
    return kind(types.boolean, kind, kind), emit


def _select_in_python(condition: bool, first: float, second: float) -> float:
    value = first if condition else second
    return value if isinstance(value, np.floating) else np.float64(value)


@intrinsic
def _wide_vectors(_typing: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        if _private:
            _private.allow_512_bit_vectors(builder)
        return context.get_dummy_value()

    return types.none(), emit


# call_step(address, lanes, count, rows, integer) passes the two arrays as pointers to their first
# elements. Calling a step by its address lets every kernel be compiled once for all learners.
call_step: Any = _call if IS_COMPILED else _call_in_python
# select(condition, a, b) is the float `a if condition else b`. With no branch, it compiles sooner.
select: Any = _select if IS_COMPILED else _select_in_python
# wide_vectors() lets the calling function use 512-bit vectors, which LLVM avoids on Intel chips.
wide_vectors: Any = _wide_vectors if IS_COMPILED else lambda: None
