"""Numbers, lists and the names of quantities, as they are written on the page."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from gridsocl.posterior.multimodality import POINTER_TO_MODES

MOST_NAMED = 8  # subjects, effects or statistics in one finding; the tables have the rest
NATS = (
    "Evidence is compared by its natural log, whose units are nats. A lead of 3 nats makes the "
    "data 20 times as probable."
)
EVIDENCE_COVERS = (
    "The evidence is the probability of the rewards as well as the choices, averaged over the "
    "priors. It therefore changes with what is assumed of the payoffs, and compares learners only "
    "on the same data and under the same such assumptions."
)
# The columns and index levels of the analyses' tables whose names are not plain words already.
_HEADINGS = {
    "mean": "posterior mean",
    "sd": "posterior sd",
    "p_positive": "probability above 0",
    "mass": "probability",
    "mean_without": "mean without them",
    "shift": "shift, in sds",
    "first": "parameter",
    "second": "with",
    "frequency": "estimated frequency",
    "exceedance": "probability of being commonest",
    "protected_exceedance": "protected exceedance probability",
    "log_bayes_factor": "log Bayes factor against the best",
    "best_for": "people fitted best",
    "rank": "rank by frequency",
    "share": "share of these people",
    "log_likelihood": "maximum log likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "gap": "gap to the best",
    "gap_se": "standard error of the gap",
    "error": "numerical error",
    "evidence_error": "numerical error of the evidence",
    "left_out": "score on left-out people",
    "left_out_error": "numerical error of the score",
    "left_out_se": "standard error of the score",
    "left_out_gap": "gap to the best score",
    "left_out_gap_se": "standard error of the gap",
    "score": "held-out score",
    "per_choice": "score per choice",
    "rank_correlation": "rank correlation with the truth",
    "rmse": "root mean squared error",
    "coverage_94": "coverage of the 94% interval",
    "refused": "fits refused",
    "true": "average true value",
    "wrong_sign": "found with the wrong sign",
    "flagged": "share flagged",
}
_QUANTITIES = {
    "{}_at_location": r"typical \1",
    "session_scale_{}": r"between-session latent sd of \1",
    "scale_{}": r"between-person latent sd of \1",
    "reliability_{}": r"reliability of \1",
    "correlation_{}:": r"correlation of \1 and ",
}
_LEVEL = re.compile(r"\[T\.([^]]*)\]")  # as a formula marks a factor's level


def heading(name: str) -> str:
    """A column's name in words."""
    words = _HEADINGS.get(name, name.replace("_", " "))
    return words[:1].upper() + words[1:]


def term_in_words(term: str) -> str:
    """Such as `group = patient × age`, for `group[T.patient]:age`."""
    factors = re.split(r":(?![^[]*\])", term)
    return " × ".join(_LEVEL.sub(r" = \1", factor) for factor in factors)


def quantity_in_words(text: str, free: Sequence[str]) -> str:
    """Text that names rows of a group's summary, whose parameters are `free`."""
    if not free:
        return text
    parameter = f"({'|'.join(map(re.escape, sorted(free, key=len, reverse=True)))})"
    for form, words in _QUANTITIES.items():
        text = re.sub(r"\b" + form.format(parameter), words, text)
    if effect := re.fullmatch(rf"(|[\w -]* of ){parameter}:(\S.*)", text):
        lead = f"{effect[1]}the " if effect[1] else ""
        return f"{lead}effect of {term_in_words(effect[3])} on {effect[2]}"
    return "share of outliers" if text == "outlier_share" else text


def remark_in_words(remark: str, free: Sequence[str]) -> str:
    """A fit's remark, for a reader who has only the page and cannot call a method.

    Only that on modes names a group's quantities. Others may name subjects, and stay as they are.
    """
    of_modes, pointer, _ = remark.partition(POINTER_TO_MODES)
    return quantity_in_words(of_modes, free) if pointer else remark


def brief(value: Any, digits: int = 3) -> str:
    """A table's cell. A number has so many significant `digits`, or all before its point."""
    if not isinstance(value, float):
        return str(value)
    if not math.isfinite(value):
        return "none" if math.isinf(value) else ""
    is_large = abs(value) >= 10**digits - 0.5
    return (f"{value:,.0f}" if is_large else f"{value + 0.0:.{digits}g}").replace("-", "−")


def interval(low: float, high: float, digits: int = 3) -> str:
    return "" if math.isnan(low) else f"{brief(low, digits)} to {brief(high, digits)}"


def estimate(row: Any) -> str:
    """Such as `0.31 (0.22 to 0.4)`, from a row with `mean`, `hdi_low` and `hdi_high`."""
    return f"{brief(row['mean'], 2)} ({interval(row['hdi_low'], row['hdi_high'], 2)})"


def share_estimate(row: Any) -> str:
    """`estimate` of a correlation or a reliability, whose digits past two places mean nothing."""
    return estimate({name: round(row[name], 2) for name in ("mean", "hdi_low", "hdi_high")})


def probability(value: float) -> str:
    """A percentage that is never rounded to certainty."""
    if value > 0.99:
        return "over 99%"
    return "under 1%" if value < 0.01 else f"{value:.0%}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def people(count: int) -> str:
    return counted(count, "person", "people")


def listed(words: Iterable[str], last: str = "and", most: int | None = None) -> str:
    """`a, b and c`. Beyond the `most` that are named, the rest are counted."""
    words = list(words)
    if most and len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    if len(words) > 1 and any(", " in word for word in words):
        return f"{'; '.join(words[:-1])}; {last} {words[-1]}"
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def subjects(names: Sequence[str], most: int | None = None) -> str:
    return f"subject{'s' * (len(names) > 1)} {listed(names, most=most)}"
