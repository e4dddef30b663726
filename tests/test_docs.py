"""The docs' Python runs as written, and names what exists."""

import doctest
import re
from pathlib import Path

import pytest

import gridsocl as gs
from gridsocl import learners, model, trials

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(learners, "LEARNERS", dict(learners.LEARNERS))
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_public_name_is_documented():
    reference, study = ((ROOT / "docs" / n).read_text("utf-8") for n in ("api.md", "asteroids.md"))
    members = [name for name in dir(gs.Posterior) if not name.startswith("_")]
    assert [name for name in gs.__all__ + members if f"`{name}" not in reference] == []
    assert [name for name in gs.asteroids.__all__ if f"`{name}" not in study] == []


@pytest.mark.parametrize("module", [model, trials])
def test_docstring_examples(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed
