"""Finds the user's own line behind an operation or a mistake, and words the refusal.

The *tracer*, in this folder, records a learner's operations by calling its methods with a `Symbol`
in place of each array. An error that names that class suggests an operation that it lacks.
"""

import inspect
import os
import traceback
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from gridsocl.errors import InputError

_LIBRARIES = tuple(
    f"{Path(file).parent}{os.sep}" for file in (__file__, np.__file__, scipy.__file__)
)
_BUILT_IN = f"{Path(__file__).parents[2] / 'learners'}{os.sep}"

SUPPORTED = (
    "arithmetic, comparisons, np.where, exp, log, sqrt, abs, minimum, maximum, clip, sign, tanh, "
    "dot, scipy.special.expit, ndtr and softmax, gs.softmax, and sum, mean, max and min over the "
    "arms"
)


def is_learners(file: str) -> bool:
    """Whether code belongs to a learner, and not to the tracer, NumPy or SciPy."""
    return not file.startswith(_LIBRARIES)


def describe_line(file: str, line: int | None) -> str:
    return f"{Path(file).name}, line {line}"


def first_line(method: Any) -> str:
    """Where a method is defined."""
    code = getattr(inspect.unwrap(method), "__code__", None)
    return describe_line(code.co_filename, code.co_firstlineno) if code else "one of its methods"


def refusal(name: str, method: Any, error: Exception) -> InputError:
    """The message for an error that a learner's method raised, or that its result caused."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_learners(f.filename)]
    place = first_line(method)
    if frames:
        # The user's code is the first that is not a built-in learner's. It may call other packages,
        # so the line to show is the last in that same file.
        own = next((f for f in frames if not f.filename.startswith(_BUILT_IN)), frames[0])
        frame = [f for f in frames if f.filename == own.filename][-1]
        place = describe_line(frame.filename, frame.lineno)
        if frame.line:
            place += f" (`{frame.line}`)"
    reason = str(error)
    if not isinstance(error, InputError):
        reason = f"{type(error).__name__}: {reason.rstrip('. ')}."
        if isinstance(error, TypeError | ValueError) or "Symbol" in reason:
            reason += f" A learner can use {SUPPORTED}."
    return InputError(f"The learner {name}, in {place}: {reason}")
