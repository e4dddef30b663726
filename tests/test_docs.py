"""The docs' Python runs as written, and names what exists."""

import doctest
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import gridsocl as gs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page",
    [pytest.param(p, marks=[pytest.mark.slow] if p.name == "tutorial.md" else []) for p in PAGES],
    ids=lambda page: page.name,
)
def test_a_page_runs_and_its_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_public_name_is_documented():
    reference, study = ((ROOT / "docs" / n).read_text("utf-8") for n in ("api.md", "asteroids.md"))
    members = [name for name in dir(gs.Posterior) if not name.startswith("_")]
    assert [name for name in gs.__all__ + members if f"`{name}" not in reference] == []
    assert [name for name in gs.asteroids.__all__ if f"`{name}" not in study] == []


PUBLIC = [getattr(gs, name) for name in gs.__all__]
FUNCTIONS = [item for item in PUBLIC if not isinstance(item, type)]
WITH_EXAMPLES = [
    *FUNCTIONS,
    gs.Trials,
    gs.Model,
    gs.Model.from_data,
    gs.Learner,
    gs.Observer,
    gs.Population,
]
WITH_EXAMPLES += [
    getattr(gs.plots, f"plot_{name}") for name in ("marginal", "joint", "beliefs", "forest")
]


@pytest.mark.parametrize("item", WITH_EXAMPLES, ids=lambda item: item.__name__)
def test_a_docstring_has_an_example_that_runs(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = gs.Model(reward_values=(0, 1))
    cohort = {
        s: gs.simulate(model, 60, mu=[0.2, 0.8], alpha=0.3, beta=4, seed=s).trials for s in range(6)
    }
    names = {
        "gs": gs,
        "np": np,
        "stats": stats,
        "cohort": cohort,
        "posterior": gs.infer(cohort[0], model),
    }
    result = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(item.__doc__, names, item.__name__, None, 0)
    )
    assert result.attempted and not result.failed
    assert item not in FUNCTIONS or "Parameters\n" in item.__doc__
