"""Formulas, and the matrices that they give each parameter."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gridsocl.data import label
from gridsocl.errors import InputError

Formulas = str | Iterable[str] | Mapping[str, str] | None
_MOST_CELLS = 16


def _parsed(text: str) -> Any:
    import formulaic  # which takes a third of a second, and most fits have no formula

    try:
        return formulaic.Formula(text)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise InputError(
            f"Cannot read the formula {text!r}: {str(error).splitlines()[0]}"
        ) from None


def by_parameter(formulas: Formulas, free: tuple[str, ...]) -> dict[str, str]:
    """Each parameter's right-hand side. A formula with no left side is for all of them."""
    if isinstance(formulas, Mapping):
        formulas = [f"{name} ~ {text.rpartition('~')[2]}" for name, text in formulas.items()]
    found: dict[str, str] = {}
    for text in [formulas] if isinstance(formulas, str) else formulas or ():
        left, _, right = text.rpartition("~")
        if "|" in right:
            raise InputError(
                f"Leave the '|' out of {text!r}: every effect within people varies by person."
            )
        for name in left.replace(",", " ").replace("+", " ").split() or free:
            if name not in free or name in found:
                fault = "has two formulas" if name in found else f"is not one of {', '.join(free)}"
                raise InputError(f"In the formula {text!r}, {name} {fault}.")
            found[name] = right.strip()
    return found


def variables(formulas: Mapping[str, str]) -> set[str]:
    return {str(name) for text in formulas.values() for name in _parsed(text).required_variables}


def _matrix(formula: Any, table: pd.DataFrame) -> Any:
    from formulaic.errors import FormulaicError

    try:
        matrix = formula.get_model_matrix(table, context={}, na_action="raise")
    except (FormulaicError, ValueError) as error:
        raise InputError(
            f"Cannot work out the formula {formula}: {str(error).splitlines()[0]}"
        ) from None
    values = matrix.to_numpy(float)
    if list(matrix.columns[:1]) != ["Intercept"] or not np.isfinite(values).all():
        raise InputError(f"The formula {formula} must keep its intercept, and give finite numbers.")
    if (
        np.linalg.matrix_rank(values / np.maximum(np.abs(values).max(axis=0), 1e-300))
        < values.shape[1]
    ):
        raise InputError(f"These people cannot tell the terms of {formula} apart. Drop one.")
    return matrix


def _standardising(values: np.ndarray) -> np.ndarray:
    """What makes each column orthogonal to those before it, with the sd of a balanced 0 or 1.

    The prior is on that scale, so it does not depend on a score's units or origin.
    """
    triangle = np.linalg.qr(values, mode="r")
    sizes = (
        np.sign(np.diag(triangle)) * np.sqrt(len(values)) * np.r_[1, [0.5] * (len(triangle) - 1)]
    )
    return np.linalg.inv(triangle) * sizes


@dataclass
class Terms:
    """One parameter's design. The matrices are over sessions, and start with the intercept."""

    fixed: np.ndarray
    own: np.ndarray  # of the person's own coefficients
    effects: dict[str, np.ndarray]  # each of the formula's coefficients, from the standardised ones
    changes: list[str]  # the names of `own`'s other columns
    cells: dict[str, np.ndarray]  # a row of `fixed` for each combination of factors
    conditions: list[str]  # by session: what tells it from the person's others

    @classmethod
    def of(cls, text: str | None, table: pd.DataFrame, subjects: list[str]) -> "Terms":
        if text is None:
            ones = np.ones((len(subjects), 1))
            return cls(ones, ones, {}, [], {}, [""] * len(subjects))
        formula = _parsed(text)
        used = sorted(map(str, formula.required_variables))
        within = [name for name in used if table[name].groupby(subjects).nunique().max() > 1]
        matrix = _matrix(formula, table)
        parts = (
            [f for f in term.factors if not set(map(str, f.required_variables)).isdisjoint(within)]
            for term in formula
        )
        changes = dict.fromkeys(":".join(map(_quoted, factors)) for factors in parts if factors)
        own = _matrix(_parsed(" + ".join(["1", *changes])), table)
        fixed, person = (each.to_numpy(float) for each in (matrix, own))
        transform = _standardising(fixed)
        return cls(
            fixed @ transform,
            person @ _standardising(person),
            dict(zip(matrix.columns[1:], transform[1:], strict=True)),
            list(own.columns[1:]),
            {name: row @ transform for name, row in _cells(matrix, table[used]).items()},
            [_name(row) for row in table[within].to_dict("records")]
            if within
            else [""] * len(subjects),
        )


def _quoted(factor: Any) -> str:
    return f"`{factor.expr}`" if factor.eval_method.value == "lookup" else f"{{{factor.expr}}}"


def _name(levels: Mapping[Any, Any]) -> str:
    return "[" + ",".join(f"{name}={label(level)}" for name, level in levels.items()) + "]"


def _cells(matrix: Any, table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each combination of the factors' levels, with the scores averaged over everyone."""
    coded = {
        str(v) for factor in matrix.model_spec.factor_contrasts for v in factor.required_variables
    }
    levels = {
        n: sorted(set(c)) if c.dtype.kind == "f" else list(c.cat.categories)
        for n, c in table.items()
        if n in coded or c.nunique() == 2
    }
    if not levels or np.prod([len(each) for each in levels.values()]) > _MOST_CELLS:
        return {}
    cells = {}
    for combination in itertools.product(*levels.values()):
        chosen = dict(zip(levels, combination, strict=True))
        everyone = table.assign(
            **{str(n): pd.Series(v, table.index, table[n].dtype) for n, v in chosen.items()}
        )
        cells[_name(chosen)] = (
            matrix.model_spec.get_model_matrix(everyone).to_numpy(float).mean(axis=0)
        )
    return cells
