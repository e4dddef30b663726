"""The published models beside their references, and a default fit of everyone in their files."""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gridsocl as gs
from bench.published_references import RECOMPUTED, Moments

_STANDARD_ERRORS = 3  # of a reference, as a stated error has
_ROUNDING = 5e-4  # of a reference's evidence


def _given(case: dict[str, Any]) -> Moments:
    table = pd.DataFrame(case["parameters"]).T
    error = _STANDARD_ERRORS / np.sqrt(case["effective_draws"]) + _ROUNDING
    return Moments(table["mean"], table["sd"], case["log_evidence_of_responses"], error)


def _gaps(fit: Any, true: Moments) -> dict[str, float]:
    """The largest gap in a mean or sd, that in the evidence, and the worse over the two errors."""
    found = fit.summary().loc[list(fit.model.free)]
    gap = np.max(np.abs([found["mean"] - true.means, found["sd"] - true.sds]) / np.array(true.sds))
    of_evidence = abs(fit.log_evidence_of_choices - true.log_evidence)
    return {
        "moments' gap": gap,
        "evidence's gap": of_evidence,
        "our error": fit.error,
        "its error": true.error,
        "gap / both": max(gap, of_evidence) / (fit.error + true.error),
    }


def _show(title: str, rows: dict) -> None:
    print(f"\n{title}\n{pd.DataFrame(rows).T.to_string(float_format='{:.3g}'.format)}")


def run(data: Path, reference: Path) -> None:
    given = {}
    recomputed = {}
    everyone = {}
    for path in sorted((reference / "published").glob("*.json")):
        name = path.stem
        case = json.loads(path.read_text())
        preset = "prl_ewa" if name == "hmm_reversal" else name  # which hBayesDM does not have
        cohort = gs.read_cohort(data / case["file"], preset=preset)
        model = gs.Model.preset(preset, cohort, learner=name)
        first = case["subject"]
        gs.infer(cohort[first], model)  # compiles

        fits = {}
        seconds = []
        for subject, trials in cohort.items():
            started = time.process_time()
            fits[subject] = gs.infer(trials, model, workers=1)
            seconds.append(time.process_time() - started)
        errors = [fit.error for fit in fits.values()]
        everyone[name] = {
            "people": len(fits),
            "median s": np.median(seconds),
            "worst s": max(seconds),
            "median error": np.median(errors),
            "worst error": max(errors),
        }
        print(f"{name}: {sum(seconds):.0f} s for everyone", flush=True)

        at_point = gs.infer(cohort[first], model.replace(**case["point"])).log_evidence_of_choices
        given[name] = {"point's gap": abs(at_point - case["log_likelihood_at_point"])}
        given[name] |= _gaps(fits[first], _given(case))
        if name in RECOMPUTED:
            table = pd.read_csv(data / case["file"], sep="\t", dtype={"subjID": str})
            for subject in fits if name == "igt_vpp" else [first]:  # It is hard for everyone.
                true = RECOMPUTED[name](table[table.subjID == subject])
                recomputed[name, subject] = _gaps(fits[subject], true)
    _show("Beside the references", given)
    _show("Beside longer runs, where a posterior has a thin tail", recomputed)
    _show("Everyone in the example files", everyone)
