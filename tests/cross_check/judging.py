"""Runs every check on a case."""

import itertools
import traceback
import tracemalloc
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from tests.cross_check import invariances, queries
from tests.cross_check.cases import Case

# A query that disagrees is judged again by a finer twin. How far the twin's answer then moves is
# its own error, which is added to the allowance.
FINENESS = (1.0, 1.45, 2.2, 3.3)
# A twin that would be larger is not tried, and the coarser one's verdict stands. Its size grows
# with the nodes of its rewards, means, sigmas and parameters.
MOST_BYTES = 2.5e9
GROWING_AXES = 4


@dataclass
class Verdict:
    case: Case
    ratios: dict[str, float] = field(default_factory=dict)  # the worst gap over its allowance
    errors: dict[str, str] = field(default_factory=dict)  # the checks that raised

    def attempt(self, name, function, *args):
        """What the function returns, or None if it raises, which is noted."""
        try:
            return function(*args)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            self.errors[name] = f"{error!r} in {place.name}, line {place.lineno}"

    def run(self, prefix, check, how, *args):
        """Note the results of `how(check, *args)`, with a prefix to their names."""
        for name, gaps, allowance in self.attempt(prefix + check.__name__, how, check, *args) or ():
            ratio = _largest(gaps) / max(allowance, queries.ROUNDING)
            self.ratios[prefix + name] = max(self.ratios.get(prefix + name, 0), ratio)

    @property
    def disagreements(self):
        over = {name: ratio for name, ratio in self.ratios.items() if ratio > 1}
        return {n: f"off by {r:.3g} times its allowance" for n, r in over.items()} | self.errors

    def __str__(self):
        return "\n".join([str(self.case), *(f"# {n}: {t}" for n, t in self.disagreements.items())])


def _largest(gaps):
    return float(np.abs(np.nan_to_num(gaps, nan=np.inf)).max(initial=0))


def _alone(check, answers):
    return list(check(answers))


def _with_size(solve):
    """A cached function from a fineness to its twin, and the bytes that solving for it took."""

    @cache
    def twin_at(fineness):
        tracemalloc.start()
        try:
            return solve(fineness), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return twin_at


def _beside_twin(check, answers, twin_at):
    twin, size = twin_at(FINENESS[0])
    results = list(check(answers, twin))
    judged = results
    for last, fineness in itertools.pairwise(FINENESS):
        agrees = all(_largest(gaps) <= allowance for _, gaps, allowance in judged)
        if agrees or size * (fineness / last) ** GROWING_AXES > MOST_BYTES:
            break
        twin, size = twin_at(fineness)
        coarser = results
        results = list(check(answers, twin))
        judged = [
            (name, gaps, allowance + _largest(np.nan_to_num(gaps) - np.nan_to_num(rougher)))
            for (name, gaps, allowance), (_, rougher, _) in zip(results, coarser, strict=True)
        ]
    return judged


def judge(case):
    """A check that raises is a disagreement too, and does not stop the others."""
    verdict = Verdict(case)
    with case.method():
        answers = verdict.attempt("infer", queries.Answers, case)
        if answers is None:
            return verdict
        twin_at = _with_size(case.twin)
        for check in queries.CHECKS:
            verdict.run("", check, _beside_twin, answers, twin_at)
        for check in invariances.chosen_for(case.seed):
            verdict.run("", check, _alone, answers)
        averaged = case.rival and verdict.attempt("averaged infer", queries.AveragedAnswers, case)
        if averaged:
            twin_at = _with_size(case.averaged_twin)
            for check in queries.AVERAGED_CHECKS:
                verdict.run("averaged ", check, _beside_twin, averaged, twin_at)
    return verdict
