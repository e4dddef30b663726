"""Priors: from scipy's distributions or text, to exact text, plain words and the engine's form."""

import ast
import math
import numbers
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.stats import sampling

from gridsocl import engine
from gridsocl.errors import InputError
from gridsocl.model import notation

_DIRECT: dict[str, Callable[..., np.ndarray]] = {
    "norm": lambda x: 1.0 * x,
    "lognorm": lambda x, log_sd: np.exp(log_sd * x),
    "uniform": engine.uniform_value,
}
_TOWARD_ZERO = 5.5  # which takes a uniform rate to Beta(1, 10), with 89% of its mass below 0.2
_SHORTHAND = {"Uniform": "a b", "Normal": "mu sigma"}
_TRANSFORMS = {name: getattr(stats, name) for name in ("truncate", "exp", "log", "abs", "Mixture")}
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}


@lru_cache(maxsize=256)
def _classic_shape(family: str, shapes: tuple[float, ...]) -> engine.Shape:
    dist = getattr(stats, family)
    lower, upper = map(float, dist.support(*shapes))
    is_own = type(dist)._ppf is not stats.rv_continuous._ppf

    def quantiles(method: Any) -> Any:
        # The hooks that subclasses define: the checks in `ppf` cost as much as a small fit.
        return lambda tail: method(tail, *(np.full(len(tail), shape) for shape in shapes))

    below, above = quantiles(dist._ppf), quantiles(dist._isf)
    direct = (lambda x: _DIRECT[family](x, *shapes)) if family in _DIRECT else None
    if not is_own and lower < upper:
        return _integrated_shape(family, lower, upper, lambda x: dist.pdf(x, *shapes))
    has_tail = type(dist)._isf is not stats.rv_continuous._isf or math.isfinite(upper)
    return engine.Shape(family, lower, upper, below, above, 37 if has_tail else 7, direct)


def _integrated_shape(name: str, lower: float, upper: float, density: Any) -> engine.Shape:
    """For a family whose quantiles scipy finds slowly, one by one, or not at all."""
    source = type("Density", (), {"pdf": staticmethod(lambda x: float(np.nan_to_num(density(x))))})
    centre = float(
        np.clip(0.0, lower + min(upper - lower, 1) / 2, upper - min(upper - lower, 1) / 2)
    )
    inverse = sampling.NumericalInversePolynomial(
        source(), center=centre, domain=(lower, upper), u_resolution=1e-12
    )
    return engine.Shape(name, lower, upper, inverse.ppf, lambda tail: inverse.ppf(1 - tail), 6)


@lru_cache(maxsize=64)
def _composed(text: str) -> tuple[Any, engine.Shape]:
    source = _evaluate(ast.parse(text, mode="eval").body)
    lower, upper = map(float, source.support())
    return source, engine.Shape("composed", lower, upper, source.icdf, source.iccdf, 8)


@dataclass(frozen=True)
class Distribution:
    """One of scipy's classic families, or as `family` an expression in its newer classes."""

    family: str
    shapes: tuple[float, ...] = ()
    loc: float = 0.0
    scale: float = 1.0

    @property
    def is_classic(self) -> bool:
        return self.family.isidentifier()

    @cached_property
    def for_engine(self) -> engine.Prior:
        shape = (
            _classic_shape(self.family, self.shapes)
            if self.is_classic
            else _composed(self.family)[1]
        )
        return engine.Prior(shape, self.loc, self.scale)

    @cached_property
    def source(self) -> Any:
        """The scipy.stats object."""
        if self.is_classic:
            return getattr(stats, self.family)(*self.shapes, loc=self.loc, scale=self.scale)
        source = _composed(self.family)[0]
        if (self.loc, self.scale) == (0, 1):
            return source
        if isinstance(source, stats.Mixture):  # which has no arithmetic of its own
            parts = [part * self.scale + self.loc for part in source.components]
            return stats.Mixture(parts, weights=source.weights)
        return source * self.scale + self.loc

    @property
    def text(self) -> str:
        """Exact, and `read_prior` gives it back."""
        if not self.is_classic:
            is_plain = (self.loc, self.scale) == (0, 1)
            return self.family if is_plain else f"({self.family}) * {self.scale!r} + {self.loc!r}"
        parts = [*map(repr, self.shapes), f"loc={self.loc!r}", f"scale={self.scale!r}"]
        return f"{self.family}({', '.join(parts)})"

    def __str__(self) -> str:
        return notation.describe(self.family, self.shapes, self.loc, self.scale)

    def times(self, factor: float) -> "Distribution":
        return Distribution(self.family, self.shapes, self.loc * factor, self.scale * factor)

    def moments(self) -> tuple[float, float]:
        x = np.linspace(-6, 6, 241)
        values = self.for_engine.value(x)
        weight = special.softmax(-x * x / 2)
        mean = float((weight * values).sum())
        return mean, float((weight * (values - mean) ** 2).sum())

    def widened(self, factor: float) -> "Distribution":
        """A prior about `factor` times as wide, with the same support.

        A bounded one becomes a beta distribution with the same mean and its concentration divided.
        A lognormal's log sd is multiplied. Any other is stretched from its bound or its median.
        """
        lower, upper = self.for_engine.bounds
        if factor == 1:
            return self
        if math.isfinite(upper - lower):
            mean, variance = self.moments()
            mean = (mean - lower) / (upper - lower)
            variance /= (upper - lower) ** 2
            concentration = (mean * (1 - mean) / variance - 1) / factor
            # Below a half, a pole holds more mass than floating point can resolve.
            shapes = (max(round(share * concentration, 6), 0.5) for share in (mean, 1 - mean))
            return Distribution("beta", tuple(shapes), lower, upper - lower)
        if self.family == "lognorm":
            return Distribution("lognorm", (self.shapes[0] * factor,), self.loc, self.scale)
        anchor = next(filter(math.isfinite, (lower, upper, self.for_engine.median)))
        loc = anchor + (self.loc - anchor) * factor
        return Distribution(self.family, self.shapes, loc, self.scale * factor)

    def near_zero(self) -> "Distribution":
        """The prior of someone who expects a rate, or a weight centred on 0, to be small.

        A rate's becomes the Beta(1, b) with a mean 5.5 times smaller, and a weight's is scaled
        down as much. Any other prior is kept.
        """
        lower, upper = self.for_engine.bounds
        mean, variance = self.moments()
        if lower == 0 and upper <= 1:
            second_shape = round(_TOWARD_ZERO * upper / mean - 1, 6)
            return Distribution("beta", (1.0, second_shape), 0.0, upper)
        if abs(mean) < 1e-9 * math.sqrt(variance):
            return self.times(1 / _TOWARD_ZERO)
        return self


DistributionOrFixed = Distribution | float


def is_distribution(value: Any) -> bool:
    return isinstance(getattr(value, "dist", None), stats.rv_continuous | stats.rv_discrete) or (
        hasattr(value, "icdf") and not isinstance(value, type)
    )


def _classic(family: str, args: tuple, keywords: dict[str, Any]) -> Distribution:
    names = [*(getattr(stats, family).shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0.0, "scale": 1.0} | dict(zip(names, args, strict=False)) | keywords
    if (
        len(args) > len(names)
        or set(given) != set(names)
        or set(keywords) & set(names[: len(args)])
    ):
        raise TypeError(f"{family} takes {', '.join(names)}")
    if not all(isinstance(value, numbers.Real) for value in given.values()):
        raise TypeError("its arguments must be single numbers")
    *shapes, loc, scale = (float(given[name]) for name in names)
    return Distribution(family, tuple(shapes), loc, scale)


def _from_scipy(source: Any) -> Distribution:
    if isinstance(getattr(source, "dist", None), stats.rv_continuous):
        if type(getattr(stats, source.dist.name, None)) is not type(source.dist):
            raise TypeError("it must be one of scipy.stats' own distributions")
        return _classic(source.dist.name, source.args, source.kwds)  # type: ignore[union-attr]
    if not hasattr(source, "icdf") or "Discrete" in str(type(source).__mro__):
        raise TypeError("it is not a number or a continuous distribution")
    if isinstance(source, stats.Normal):
        return Distribution("norm", (), float(source.mean()), float(source.standard_deviation()))
    if isinstance(source, stats.Uniform):
        return Distribution("uniform", (), float(source.a), float(source.b - source.a))
    with np.printoptions(precision=17, legacy="1.25"):
        found = Distribution(" ".join(repr(source).split()))
    levels = np.array([0.1, 0.5, 0.9])
    if not np.allclose(found.source.icdf(levels), source.icdf(levels), 1e-9, 0):
        raise TypeError("it cannot be written down, so it could not be stored")
    return found


@cache
def _newer_class(name: str) -> Any:
    if name == "StandardNormal":
        return stats.Normal
    if isinstance(found := getattr(stats, name, None), type) and hasattr(found, "icdf"):
        return found
    titles = getattr(stats._distribution_infrastructure, "_distribution_names", {})
    family = next((key for key, title in titles.items() if title == name), name.lower())
    return stats.make_distribution(getattr(stats, family))


def _evaluate(node: ast.expr) -> Any:
    """Numbers, and scipy's newer distributions. Nothing else is ever called."""
    if isinstance(node, ast.List):
        return [_evaluate(item) for item in node.elts]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -_evaluate(node.operand)
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_evaluate(node.left), _evaluate(node.right))
    if not isinstance(node, ast.Call):
        return float(ast.unparse(node))
    name, args = ast.unparse(node.func), [_evaluate(arg) for arg in node.args]
    keywords = {str(item.arg): _evaluate(item.value) for item in node.keywords}
    if name == "array":
        return args[0]
    if name in _SHORTHAND:
        keywords, args = dict(zip(_SHORTHAND[name].split(), args, strict=False)) | keywords, []
    return (_TRANSFORMS.get(name) or _newer_class(name))(*args, **keywords)


def _read_composed(node: ast.expr) -> DistributionOrFixed:
    match node:
        case ast.BinOp(ast.BinOp(inner, ast.Mult(), factor), ast.Add(), shift):
            source, scale, loc = map(_evaluate, (inner, factor, shift))
            is_placed = isinstance(scale, float) and isinstance(loc, float) and scale > 0
            if is_placed and not isinstance(source, float):  # as `Distribution.text` writes it
                scaled = _from_scipy(source).times(scale)
                return replace(scaled, loc=scaled.loc + loc)
    found = _evaluate(node)
    return found if isinstance(found, float) else _from_scipy(found)


def read_prior(text: str, is_stored: bool = False) -> DistributionOrFixed:
    """A number, a prior as it is printed, or one in scipy's notation.

    Stored text has scipy's meaning, however a person might have read it.
    """
    try:
        if not is_stored and (parts := notation.read(text)):
            return Distribution(*parts)
        node = ast.parse(text.strip(), mode="eval").body
        if not isinstance(node, ast.Call):
            return _read_composed(node)
        name = ast.unparse(node.func)
        if not isinstance(getattr(stats, name, None), stats.rv_continuous):
            return _read_composed(node)
        args = tuple(float(_evaluate(arg)) for arg in node.args)
        found = _classic(name, args, {str(k.arg): _evaluate(k.value) for k in node.keywords})
    except (
        SyntaxError,
        ValueError,
        TypeError,
        AttributeError,
        ArithmeticError,
        NotImplementedError,
    ):
        raise InputError(
            f"Cannot read the prior {text!r}. Give a number, or a continuous scipy.stats "
            "distribution such as 'beta(2, 2)', 'halfnorm(scale=5)' or 'Uniform(-10, 10)'."
        ) from None
    if not is_stored and (
        spellings := notation.ambiguity(name, args, len(found.shapes), node.keywords)
    ):
        raise InputError(f"The prior {text!r} can be read in more than one way. Write {spellings}.")
    return found


def as_prior(
    name: str, given: Any, bounds: tuple[float, float] = (-math.inf, math.inf)
) -> DistributionOrFixed:
    """A number or a distribution that can be computed with, and lies within the bounds."""
    try:
        prior = read_prior(given) if isinstance(given, str) else given
        if not isinstance(prior, numbers.Real | Distribution):
            prior = _from_scipy(prior)
        if isinstance(prior, Distribution):
            start, stop = prior.for_engine.bounds
        else:
            prior = start = stop = float(prior)
    except InputError:
        raise
    except (TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"The prior on {name} must be a finite number or a frozen continuous scipy.stats "
            f"distribution such as scipy.stats.beta(2, 2): {error}."
        ) from None
    if not (
        start < stop and 0 < prior.scale < math.inf and math.isfinite(prior.loc)
        if isinstance(prior, Distribution)
        else math.isfinite(start)
    ):
        raise InputError(f"The prior on {name}, {prior}, has invalid arguments.")
    slack = 1e-12 * (bounds[1] - bounds[0]) if math.isfinite(bounds[1] - bounds[0]) else 0
    if start < bounds[0] - slack or stop > bounds[1] + slack:
        raise InputError(
            f"The prior on {name}, {prior}, reaches outside [{bounds[0]:g}, {bounds[1]:g}]."
        )
    if isinstance(prior, Distribution) and min(np.abs(prior.for_engine.shape.reach)) < 5:
        raise InputError(f"The prior on {name}, {prior}, has tails too long to compute. Narrow it.")
    return prior


def prior_text(prior: DistributionOrFixed) -> str | float:
    return prior.text if isinstance(prior, Distribution) else prior


def stored_prior(value: str | float) -> DistributionOrFixed:
    return read_prior(value, is_stored=True) if isinstance(value, str) else float(value)


def for_engine(prior: DistributionOrFixed) -> engine.PriorOrFixed:
    return prior.for_engine if isinstance(prior, Distribution) else prior


def median(prior: DistributionOrFixed) -> float:
    return prior.for_engine.median if isinstance(prior, Distribution) else prior


def for_user(prior: DistributionOrFixed) -> Any:
    return prior.source if isinstance(prior, Distribution) else prior
