"""Every use of a name that Numba does not promise to keep.

All of it makes kernels compile or run sooner, and changes no more of a result than its rounding. If
an imported name or one in `_NEEDED` is gone, importing this file fails, and `jit` compiles with
Numba's public interface alone. Other methods, and instances' attributes, are not checked. That is
why the package bounds Numba's version.

Numba turns a function into LLVM code, optimises that in a *library*, and keeps the machine code in
a *dispatcher*, which is the object that is called. The classes here replace those parts:

    _Cache, _CheckedFile       keep machine code on disk, in a given folder and with a checksum
    _Library, _HelperLibrary   do less optimising, for a kernel and for a helper
    _Callee                    loads a shared kernel ahead of a cached function that calls it
    _Squares                   rewrites a function before its types are known
    _Compiler                  gives each function that rewriting, and one of those libraries
    _Kernel, _Helper           are the dispatchers

`allow_512_bit_vectors` marks one function for the widest vector instructions.

A *kernel* can be called from Python, and a *helper* is compiled only for kernels to call. Numba
copies a callee's code into each caller, but a *shared* kernel is compiled just once. In LLVM,
a *module* is a collection of functions, and a *pass* is one transformation of it. A function's
*linkage* says who may call it: an "internal" one can be called only within its module, so LLVM
deletes it once nothing there does.
"""

import gc
import operator
import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numba
from llvmlite import binding
from numba import types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.cpu import CPUTargetOptions
from numba.core.ir import Block
from numba.core.ir_utils import find_const, guard
from numba.core.registry import CPUDispatcher
from numba.core.sigutils import normalize_signature
from numba.core.untyped_passes import IRProcessing

# Without Numba's runtime, code skips the atomic reference counts, which cost more than a trial.
NO_RUNTIME = {"_nrt": False}
# The wrappers through which C and Python call a function take as long to compile as it does.
NO_C_WRAPPER = {"no_cfunc_wrapper": True}
NO_PYTHON_WRAPPER = {"no_cpython_wrapper": True}

_NEEDED = {
    CPUTargetOptions: (*NO_RUNTIME, *NO_C_WRAPPER, *NO_PYTHON_WRAPPER),
    CPUDispatcher: ("get_call_template",),
    JITCodeLibrary: (
        "_optimize_final_module",
        "_optimize_functions",
        "_get_module_for_linking",
        "add_linking_library",
    ),
    CompileResult: ("reload_init",),
    JITCPUCodegen: ("_function_pass_manager", "_module_pass_manager", "_pass_builder"),
    Compiler: ("compile_extra", "define_pipelines"),
    PassManager: ("add_pass_after", "finalize"),
    Block: ("find_exprs",),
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
            compiled = super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that save at once can give one file's name to code for different types.
        wanted_types, _ = normalize_signature(signature)
        return compiled if compiled and compiled.signature.args == tuple(wanted_types) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _Callee(NamedTuple):
    """A shared kernel, for one set of types.

    A caller is cached with these in its `reload_init`. Numba calls each before it loads the caller,
    which would otherwise refer to machine code that is not there.
    """

    module: str
    name: str
    argument_types: tuple
    symbol: str  # by which the caller knows it; another compilation would name it differently

    def __call__(self) -> None:
        kernel = getattr(import_module(self.module), self.name)
        kernel.compile(self.argument_types)
        compiled = kernel.overloads[self.argument_types]
        address = compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name)
        binding.add_symbol(self.symbol, address)


_shared: set[Callable[..., Any]] = set()  # the shared kernels' Python functions
_shared_libraries: set[Any] = set()  # and their code
_callees: list[list[_Callee]] = []  # of each function that is being compiled, the innermost last


class _Library(JITCodeLibrary):
    """A function's code."""

    def add_linking_library(self, library: Any) -> None:
        """Copy in a callee's code, unless it is shared. That is called by its name instead."""
        if library not in _shared_libraries:
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        """Numba would run a fresh optimiser over each of the module's declarations too."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        """As Numba's, but with no spare copy of each helper, and no unrolling of scalar loops."""
        # Numba links in callees as `linkonce_odr`, which other modules may share. Ours become
        # internal, so that none is kept once it has been inlined.
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr and "gridsocl" in function.name:
                function.linkage = "internal"

        # A cheap first round inlines, so that the full one sees each loop with all of its body.
        inlining, builder = self._codegen._module_pass_manager(
            loop_vectorize=False, slp_vectorize=False, opt=0, cost="cheap"
        )
        inlining.run(self._final_module, builder)

        # The full round turns loops into vector code, but not straight runs of statements (SLP).
        tuning = binding.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = True
        tuning.slp_vectorization = False
        tuning.loop_unrolling = False
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()  # which drops changes to reference counts that cancel
        passes.run(self._final_module, builder)


class _HelperLibrary(_Library):
    """Keeps a helper's code for its callers, which link it in and optimise it as their own.

    Numba would also make machine code for the helper alone, which nothing can call.
    """

    def _optimize_final_module(self) -> None:
        """Save the code for callers, and leave no function to be turned into machine code."""
        # `_get_module_for_linking` keeps the copy. It would first finalise the library, which is
        # what is under way, so the library is marked as finalised already.
        self._finalized = True
        self._get_module_for_linking()
        # Once all the functions are internal, nothing outside can reach them, so they are deleted.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "internal"
        passes = binding.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, self._codegen._pass_builder())


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Compiling makes millions of objects, and looking for garbage among them takes an eighth."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


@register_pass(mutates_CFG=False, analysis_only=False)
class _Squares(FunctionPass):
    """Turns `x ** 2` into `x * x`.

    Numba makes every whole power a loop. Only unrolling would remove it, which `_Library` skips,
    and a loop with another inside it does not run in vectors.
    """

    _name = "gridsocl_squares"

    def __init__(self) -> None:  # Numba's is abstract.
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        for block in code.blocks.values():
            for operation in block.find_exprs("binop"):
                if operation.fn is not operator.pow:
                    continue
                power = guard(find_const, code, operation.rhs)
                if isinstance(power, int) and power == 2:
                    operation.fn = operator.mul
                    operation.rhs = operation.lhs
        return True


class _Compiler(Compiler):
    def define_pipelines(self) -> list[Any]:
        (passes,) = super().define_pipelines()
        passes.add_pass_after(_Squares, IRProcessing)
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        kind = _HelperLibrary if state.flags.no_cpython_wrapper else _Library
        state.library = kind(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        _callees.append(state.reload_init)
        try:
            with _without_collecting():
                return super().compile_extra(function)
        finally:
            _callees.pop()


OWN_COMPILER: dict[str, Any] = {"pipeline_class": _Compiler}


class _Kernel(CPUDispatcher):
    """Is compiled once for each type, where Numba would compile it for each constant passed."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba asks this for each call in a function that it is compiling."""
        found = super().get_call_template(tuple(map(types.unliteral, args)), kws)
        _, _, argument_types, _ = found
        compiled: Any = self.overloads[tuple(argument_types)]
        needed = set(compiled.reload_init)
        if self.py_func in _shared:
            _shared_libraries.add(compiled.library)
            symbol = compiled.fndesc.mangled_name
            needed.add(
                _Callee(self.__module__, self.py_func.__name__, tuple(argument_types), symbol)
            )
        if _callees:
            _callees[-1] += needed
        return found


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
    compiled: Any = numba.njit(**options, **OWN_COMPILER)(function)
    compiled.__class__ = _Helper if NO_PYTHON_WRAPPER.keys() <= options.keys() else _Kernel
    _keep_in(folder, compiled, function)
    return compiled


def share(function: Callable[..., Any]) -> None:
    """Have other kernels call one copy of this one's machine code. It must be a module's global."""
    _shared.add(function)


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
    """Let the function being built use AVX-512, which LLVM avoids by default on many processors."""
    # llvmlite's own `add` admits no attribute that takes a value.
    if isinstance(builder.function.attributes, set):
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
