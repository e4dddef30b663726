"""What a model took as given, and where each such value came from."""

import math
import re
from collections.abc import Iterator, Sequence

from gridsocl.data import Trials
from gridsocl.model import Model
from gridsocl.model.seen_rewards import all_rewards
from gridsocl.reporting.wording import brief, listed, people

_DIGITS = 4  # as in a model's statements
_PRIOR_ON_MEANS = re.compile(r"mu(\[.*\])? [~=] ")
_PAYOFFS = {
    "steady": "be steady: each arm's mean reward stays the same within a block",
    "drift": "drift: each arm's mean reward wanders, by {rate} prior sds a trial",
    "reversal": "reverse: the best arm swaps its mean reward with another's, with a chance of "
    "{rate} on each trial",
    "one-good-arm": "have one good arm, which moves with a chance of {rate} on each trial, while "
    "the others pay alike",
}


def _count_known(everyone: Sequence[Trials]) -> int:
    return sum(trials.payoffs is not None for trials in everyone)


def priors(model: Model, everyone: Sequence[Trials]) -> list[str]:
    """The model's statements, less that on payoffs, and any prior that known payoffs replace."""
    found = [text for text in model.statements() if text != model.assumptions.process.describe()]
    if _count_known(everyone) == len(everyone):
        return [text for text in found if not _PRIOR_ON_MEANS.match(text)]
    return found


def describe_payoffs(model: Model, everyone: Sequence[Trials]) -> str:
    """As they were used: means that come with the trials replace what the model assumes."""
    known = _count_known(everyone)
    given = "each arm's mean reward on each trial came with the data"
    if known == len(everyone):
        return f"The payoffs were known: {given}."
    assumed = _PAYOFFS[model.payoffs].format(rate=brief(model.change_rate, 2))
    if model.rewards.is_common:
        assumed = "be steady, and the same whatever is chosen"
    if known:
        return (
            f"The payoffs were known for {known:,} of {people(len(everyone))}: {given}. For the "
            f"rest they were assumed to {assumed}."
        )
    return f"The payoffs were not given, and were assumed to {assumed}."


def score_rewards_alike(models: Sequence[Model]) -> bool:
    """Whether the rewards add the same to each one's evidence."""
    first, *others = (
        (m.rewards.family_name, m.rewards.mu, m.rewards.sigma, m.payoffs, m.change_rate)
        for m in models
    )
    return all(other == first for other in others)


def _reads(model: Model, name: str) -> bool:
    graph = model.rule.graph
    return graph.reads(graph.rule_outputs, name)


def describe_start(model: Model, everyone: Sequence[Trials]) -> Iterator[str]:
    """A model does not record who set q0, so this says what it equals, and not where it is from."""
    if model.rewards.start_parameters or not _reads(model, "q0"):
        return
    seen = all_rewards(everyone)
    values = model.reward_values
    landmark = ""
    if values and math.isclose(model.q0, (values[0] + values[-1]) / 2):
        landmark = ", which lies halfway between the lowest and the highest reward"
    elif len(seen) and math.isclose(model.q0, seen.mean()):
        landmark = ", which equals the mean of the rewards seen in these data"
    q0 = brief(float(model.q0), _DIGITS)
    yield (
        f"The starting belief, q0, was not fitted, but set to {q0}{landmark}. It can move the "
        "estimates, and --q0 changes it."
    )


def describe_scale(model: Model, everyone: Sequence[Trials]) -> Iterator[str]:
    """Of a learner that has any use for the reward scale."""
    if not (any(default.power for default in model.rule.defaults) or _reads(model, "reward_scale")):
        return
    scale = float(model.assumptions.reward_scale)
    seen = all_rewards(everyone)
    values = model.reward_values
    source = ""
    if values and math.isclose(scale, (values[-1] - values[0]) / 2):
        source = ", half the gap between the lowest and the highest reward"
    elif len(seen) and math.isclose(scale, seen.std()):
        source = ", the sd of the rewards seen"
    yield (
        "The reward scale, to which default priors and values are sized, was "
        f"{brief(scale, _DIGITS)}{source}."
    )


def describe_fixed(model: Model) -> Iterator[str]:
    """The learner's parameters that were not fitted."""
    found = []
    for name, default in zip(model.rule.parameters, model.rule.defaults, strict=True):
        value = model.distributions[name]
        if not isinstance(value, float):
            continue
        usual = default.at_scale(model.assumptions.reward_scale)
        if not (isinstance(usual, float) and math.isclose(value, usual)):
            source = "chosen for this analysis"
        elif default.power:
            power = "" if default.power == 1 else f" to the power {brief(default.power)}"
            source = f"the learner's default of {brief(default.prior)} × the reward scale{power}"
        else:
            source = "the learner's default"
        found.append(f"{name} = {brief(value, _DIGITS)} ({source})")
    if found:
        yield f"The fit held fixed {listed(found)}."


def assumptions(model: Model, everyone: Sequence[Trials]) -> list[str]:
    """Whole sentences, on all that was neither fitted nor a prior."""
    return [
        describe_payoffs(model, everyone),
        *describe_start(model, everyone),
        *describe_scale(model, everyone),
        *describe_fixed(model),
    ]
