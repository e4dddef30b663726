"""Priors as a paper would print them, and the spellings that scipy and papers read differently.

`describe` and `read` are inverses, and share one table of forms.
"""

import math
import re
from collections.abc import Sized

from scipy import stats

Parts = tuple[str, tuple[float, ...], float, float]  # scipy's family, shapes, loc and scale

_CENTRED = {
    "norm": "Normal(mean={loc}, sd={scale})",
    "cauchy": "Cauchy(location={loc}, scale={scale})",
    "laplace": "Laplace(location={loc}, scale={scale})",
    "logistic": "Logistic(location={loc}, scale={scale})",
    "t": "StudentT(df={a}, location={loc}, scale={scale})",
}
_FROM_ZERO = {
    "halfnorm": "HalfNormal(scale={scale})",
    "halfcauchy": "HalfCauchy(scale={scale})",
    "expon": "Exponential(mean={scale})",
    "gamma": "Gamma(shape={a}, scale={scale})",
    "invgamma": "InverseGamma(shape={a}, scale={scale})",
    "lognorm": "LogNormal(median={scale}, log sd={a})",
    "weibull_min": "Weibull(shape={a}, scale={scale})",
}
_BOUNDED = {
    "uniform": "Uniform({low}, {high})",
    "beta": "Beta({a}, {b}) on [{low}, {high}]",
    "truncnorm": "Normal(mean={loc}, sd={scale}) cut to [{low}, {high}]",
}
_UNMOVED = {"beta": "Beta({a}, {b})", "loguniform": "LogUniform({a}, {b})"}  # at loc 0 and scale 1
_SHIFT = "{loc} + "
_FORMS = [
    *(_CENTRED | _FROM_ZERO | _BOUNDED).items(),
    *((family, _SHIFT + form) for family, form in _FROM_ZERO.items()),
    *_UNMOVED.items(),
]
_NUMBER = r"[-+]?(?:inf|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_DIGITS = 4
_TYPED_DIGITS = 6  # a number this short was probably typed, and may be a bound that must be kept
_COMPOSED_DIGITS = 12  # which only hides rounding: a mixture's weights must still sum to 1


def _short(value: float, spread: float = math.inf) -> str:
    """Four digits, and as many more as place a value within a narrow `spread`."""
    typed = f"{value + 0.0:.{_TYPED_DIGITS}g}"
    rounding = 1e-14 * max(abs(value), spread if math.isfinite(spread) else 0)
    if not math.isfinite(value) or abs(float(typed) - value) <= rounding:
        return typed
    extra = math.ceil(math.log10(abs(value) / spread)) if abs(value) > spread > 0 else 0
    return f"{value:.{_DIGITS + extra}g}"


def _form(family: str, loc: float, scale: float) -> str | None:
    if family in _FROM_ZERO and loc != 0:
        return _SHIFT + _FROM_ZERO[family]
    if family in _UNMOVED and (loc, scale) == (0, 1):
        return _UNMOVED[family]
    return (_CENTRED | _FROM_ZERO | _BOUNDED).get(family)


def describe(family: str, shapes: tuple[float, ...], loc: float, scale: float) -> str:
    """A prior in plain notation, which is accepted back as a prior."""
    if not family.isidentifier():
        text = family if (loc, scale) == (0, 1) else f"({family}) * {scale} + {loc}"
        return re.sub(
            r"\d+\.\d+(e[-+]?\d+)?", lambda n: f"{float(n[0]):.{_COMPOSED_DIGITS}g}", text
        )
    form = _form(family, loc, scale)
    if form is None:
        names = (getattr(stats, family).shapes or "").replace(",", " ").split()
        named = [f"{name}={_short(shape)}" for name, shape in zip(names, shapes, strict=True)]
        placed = [f"loc={_short(loc, scale)}", f"scale={_short(scale)}"]
        return f"{family}({', '.join(named + placed)})"
    ends = shapes if family == "truncnorm" else (0, 1)
    low, high = (loc + scale * end for end in ends)
    spread = min(scale, high - low)
    return form.format(
        **dict(zip("ab", map(_short, shapes), strict=False)),
        loc=_short(loc, spread),
        scale=_short(scale),
        low=_short(low, spread),
        high=_short(high, spread),
    )


def _numbers_in(text: str, form: str) -> dict[str, float] | None:
    pattern = re.sub(
        r"\\\{(\w+)\\\}", lambda n: f"(?P<{n[1]}>{_NUMBER})", re.escape(_squeezed(form))
    )
    found = re.fullmatch(pattern, _squeezed(text))
    return {name: float(number) for name, number in found.groupdict().items()} if found else None


def _squeezed(text: str) -> str:
    """Without its spaces, apart from any that part two numbers. `log_sd` serves for `log sd`."""
    return re.sub(r"(?<![\d.\s])\s+|\s+(?![\d.\s])", "", text.replace("log_sd", "log sd"))


def read(text: str) -> Parts | None:
    """What a text in one of the printed forms means, or None if it is in none of them."""
    for family, form in _FORMS:
        numbers = _numbers_in(text, form)
        if numbers is None:
            continue
        shapes = tuple(numbers[name] for name in "ab" if name in numbers)
        loc = numbers.get("loc", 0.0)
        scale = numbers.get("scale", 1.0)
        if family == "truncnorm":
            shapes = tuple((numbers[end] - loc) / scale for end in ("low", "high"))
        elif "low" in numbers:
            loc = numbers["low"]
            scale = numbers["high"] - loc
        return family, shapes, loc, scale
    return None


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
    is_centred = family in (*_CENTRED, "uniform", "skewnorm", "gumbel_r", "gumbel_l")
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
