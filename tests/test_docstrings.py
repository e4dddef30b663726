"""Everything public says what it is."""

import doctest
import inspect
from functools import cached_property

import pytest

import gridsocl as gs

MEMBERS = property, cached_property, classmethod, staticmethod


def own_docstring(item):
    """A class does not inherit one, and a dataclass's own signature does not count."""
    text = item.__doc__ or ""
    return text and not text.startswith(f"{getattr(item, '__name__', '')}(")


def undocumented(module):
    names = getattr(module, "__all__", None) or [n for n in dir(module) if not n.startswith("_")]
    for name in names:
        item = getattr(module, name)
        if not callable(item) or not item.__module__.startswith("gridsocl"):
            continue
        if not own_docstring(item):
            yield name
        for member in dir(item) if inspect.isclass(item) else ():
            found = inspect.getattr_static(item, member)
            if member.startswith("_") or not (
                inspect.isfunction(found) or isinstance(found, MEMBERS)
            ):
                continue
            # An override may rest on the docstring of what it overrides, as `help` shows it.
            owners = [kind for kind in item.__mro__ if member in vars(kind)]
            if not any(vars(kind)[member].__doc__ for kind in owners):
                yield f"{owners[-1].__name__}.{member}"


@pytest.mark.parametrize(
    "module", [gs, gs.learners, gs.plots, gs.asteroids], ids=lambda m: m.__name__
)
def test_every_public_class_method_and_property_has_a_docstring(module):
    assert sorted(set(undocumented(module))) == []


@pytest.mark.parametrize(
    "kind", [gs.Posterior, gs.AveragedPosterior, gs.Trials], ids=lambda kind: kind.__name__
)
def test_the_examples_of_methods_run(kind):
    model = gs.Model(reward_values=(0, 1))
    trials = gs.simulate(model, 60, mu=[0.2, 0.8], alpha=0.3, beta=4).trials
    names = {"gs": gs, "posterior": gs.infer(trials, model)}
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(kind, globs=names):
        runner.run(test)
    assert runner.tries and not runner.failures
