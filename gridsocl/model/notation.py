"""Priors as a paper would print them, and the spellings that scipy and papers read differently."""

import re
from collections.abc import Sized

from scipy import stats

_CENTRED = {"norm": ("Normal", "mean", "sd"), "cauchy": ("Cauchy", "location", "scale")}
_CENTRED |= {name: (name.title(), "location", "scale") for name in ("laplace", "logistic")}
_FROM_ZERO = {
    "halfnorm": "HalfNormal(scale={scale})",
    "halfcauchy": "HalfCauchy(scale={scale})",
    "expon": "Exponential(mean={scale})",
    "gamma": "Gamma(shape={0}, scale={scale})",
    "invgamma": "InverseGamma(shape={0}, scale={scale})",
    "lognorm": "LogNormal(median={scale}, log sd={0})",
    "weibull_min": "Weibull(shape={0}, scale={scale})",
}


def _short(value: float) -> str:
    return f"{value + 0.0:.4g}"


def describe(family: str, shapes: tuple[float, ...], loc: float, scale: float) -> str:
    parts, centre, spread = [*map(_short, shapes)], _short(loc), _short(scale)
    if family == "uniform":
        return f"Uniform({centre}, {_short(loc + scale)})"
    if family in _CENTRED:
        return "{}({}={centre}, {}={spread})".format(
            *_CENTRED[family], centre=centre, spread=spread
        )
    if family == "t":
        return f"StudentT(df={parts[0]}, location={centre}, scale={spread})"
    if family in _FROM_ZERO:
        return f"{centre} + " * (loc != 0) + _FROM_ZERO[family].format(*parts, scale=spread)
    if family == "truncnorm":
        low, high = (_short(loc + scale * bound) for bound in shapes)
        return f"Normal(mean={centre}, sd={spread}) cut to [{low}, {high}]"
    if family == "beta":
        span = f" on [{centre}, {_short(loc + scale)}]" * ((loc, scale) != (0, 1))
        return f"Beta({parts[0]}, {parts[1]}){span}"
    if family.isidentifier():
        names = (getattr(stats, family).shapes or "").replace(",", " ").split()
        named = [f"{name}={part}" for name, part in zip(names, parts, strict=True)]
        return f"{family}({', '.join([*named, f'loc={centre}', f'scale={spread}'])})"
    text = re.sub(r"\d+\.\d+(e-?\d+)?", lambda number: _short(float(number[0])), family)
    return text if (loc, scale) == (0, 1) else f"({text}) × {spread} + {centre}"


def ambiguity(family: str, args: tuple[float, ...], n_shapes: int, keywords: Sized) -> str:
    """The clear spellings, if a reader and scipy could take these arguments differently."""
    shapes, placed = ", ".join(f"{arg:g}" for arg in args[:n_shapes]), args[n_shapes:]
    start = f"{family}({shapes}{', ' * bool(shapes)}"
    if family == "truncnorm" and args and (len(args) > 2 or len(keywords)):
        return (
            "'truncate(Normal(MEAN, SD), LOW, HIGH)', or name scipy's bounds, which are in sds "
            "from the mean: 'truncnorm(a=..., b=..., loc=..., scale=...)'"
        )
    if family == "uniform" and len(placed) == 2 and placed[0] != 0:
        low, second = placed
        return (
            f"'Uniform({low:g}, {second:g})' for that range, or 'uniform(loc={low:g}, "
            f"scale={second:g})' for {low:g} to {low + second:g}"
        )
    is_centred = family in (*_CENTRED, "t", "uniform", "skewnorm", "gumbel_r", "gumbel_l")
    if not placed or is_centred or (placed[0] == 0 and (len(placed) == 2 or len(keywords))):
        return ""
    if len(placed) == 2:
        return f"'{start}loc={placed[0]:g}, scale={placed[1]:g})' to shift it and then scale it"
    value = placed[0]
    if family == "lognorm":
        return "'lognorm(s=LOG_SD, scale=MEDIAN)', or 'exp(Normal(LOG_MEAN, LOG_SD))'"
    rate = (
        f"'{start}scale={1 / value:.6g})' for a rate, "
        if family in ("gamma", "expon") and value
        else ""
    )
    return f"'{start}scale={value:g})' for a scale, {rate}or '{start}loc={value:g})' for a shift"
