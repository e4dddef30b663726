"""Checking priors, and writing them as text and as plain data."""

import ast
import math
import numbers
from typing import Any

from scipy import stats

from gridsocl.engine.prior import Prior
from gridsocl.errors import InputError


def check_prior(name: str, prior: Any, lower: float = -math.inf, upper: float = math.inf) -> Any:
    """A float or a frozen continuous distribution that lies within the bounds."""
    if isinstance(prior, str):
        prior = parse_prior(prior)
    if isinstance(prior, numbers.Real) and math.isfinite(prior):
        prior = start = stop = float(prior)
    elif isinstance(getattr(prior, "dist", None), stats.rv_continuous):
        family = prior.dist.name
        if type(getattr(stats, family, None)) is not type(prior.dist):
            raise InputError(f"The prior on {name} must be one of scipy.stats' own distributions.")
        if not all(isinstance(v, numbers.Real) for v in (*prior.args, *prior.kwds.values())):
            raise InputError(f"The prior on {name} must have single numbers as its arguments.")
        start, stop = prior.support()
        if not start < stop:
            raise InputError(
                f"The prior on {name}, {describe_prior(prior)}, has invalid arguments."
            )
    else:
        raise InputError(
            f"The prior on {name} must be a finite number or a frozen continuous scipy.stats "
            f"distribution such as scipy.stats.beta(2, 2), not {prior!r}."
        )
    slack = 1e-12 * (upper - lower) if math.isfinite(upper - lower) else 0
    if start < lower - slack or stop > upper + slack:
        raise InputError(
            f"The prior on {name}, {describe_prior(prior)}, reaches outside [{lower:g}, {upper:g}]."
        )
    return prior


def prior_text(prior: Any, digits: int = 17) -> str:
    """`beta(2, 2)` or `0.3`. At the default precision `parse_prior` gives it back exactly."""

    def number(value: float) -> str:
        return repr(float(value)) if digits == 17 else f"{value:.{digits}g}"

    if isinstance(prior, float):
        return number(prior)
    parts = [*map(number, prior.args), *(f"{k}={number(v)}" for k, v in prior.kwds.items())]
    return f"{prior.dist.name}({', '.join(parts)})"


def describe_prior(prior: Any) -> str:
    return prior_text(prior, digits=4)


def parse_prior(text: str) -> Any:
    """A number, or a scipy.stats call with numbers as arguments. Nothing is evaluated."""
    try:
        node = ast.parse(text.strip(), mode="eval").body
        if not isinstance(node, ast.Call):
            return float(text)
        family = getattr(stats, ast.unparse(node.func))
        if not isinstance(family, stats.rv_continuous):
            raise TypeError(family)
        keywords = {str(item.arg): float(ast.unparse(item.value)) for item in node.keywords}
        return family(*(float(ast.unparse(arg)) for arg in node.args), **keywords)
    except (SyntaxError, ValueError, TypeError, AttributeError):
        raise InputError(
            f"Cannot read the prior {text!r}. Give a number, or a continuous scipy.stats "
            "distribution such as 'beta(2, 2)' or 'halfnorm(scale=5)'."
        ) from None


def widened(prior: Any, factor: float) -> Any:
    """A prior about `factor` times as wide.

    A bounded one becomes a beta distribution with the same mean and its concentration divided. On
    the whole line, and in logs for a lognormal, the spread is multiplied. Otherwise the scale is.
    """
    if factor == 1:
        return prior
    lower, upper = map(float, prior.support())
    if math.isfinite(upper - lower):
        mean, variance = (
            (prior.mean() - lower) / (upper - lower),
            prior.var() / (upper - lower) ** 2,
        )
        concentration = (mean * (1 - mean) / variance - 1) / factor
        # Below a half, a pole holds more mass than floating point can resolve.
        shapes = (max(share * concentration, 0.5) for share in (mean, 1 - mean))
        return stats.beta(*shapes, loc=lower, scale=upper - lower)
    arguments = Prior(prior).arguments
    arguments["s" if prior.dist.name == "lognorm" else "scale"] *= factor
    return prior.dist(**arguments)
