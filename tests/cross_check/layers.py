"""Learners for tasks with structure: the published ones, and a drawn layer over any other.

The layer adds a state `h`, which reads the task's contexts and further outcomes and tilts the
choice. It may also turn the choice into a diffusion, and say where the learner is invalid.
"""

from dataclasses import replace

from tests.cross_check import learners
from tests.cross_check.learners import pick

SIGNED = ((0, 1),)  # rewards about 0, as a centre and a scale
UNIT = ((0.5, 0.5),)
HUNDRED = ((50, 50),)
# What each published learner needs of the task, and the scale of its rewards.
PUBLISHED = {
    "igt_pvl_delta": ({"loss", "listed values"}, HUNDRED),
    "igt_vpp": ({"loss", "listed values"}, HUNDRED),
    "igt_orl": ({"loss", "listed values"}, HUNDRED),
    "bandit4arm_4par": ({"loss", "listed values"}, UNIT),
    "prl_ewa": ({"listed values"}, SIGNED),
    "prl_fictitious": ({"two arms", "listed values"}, SIGNED),
    "hmm_reversal": ({"two arms", "listed values"}, SIGNED),
    "gng_m3": ({"two arms", "contexts"}, SIGNED),
    "ts_par7": ({"two arms", "stages", "the two-step task", "table"}, UNIT),
    "hgf_ibrb": ({"two arms", "listed values", "common reward", "binary input"}, UNIT),
    "pstRT_rlddm1": ({"times", "diffusion", "two offers"}, UNIT),
    "rlwm": ({"contexts", "listed values"}, UNIT),
}

TEMPLATE = """

class Mine(Mine):
    pull = stats.uniform(-1.5, 4)
{parameters}
    def start(self):
        start = super().start()
        return start | {{{starts}}}

    def choose(self, state, trial):
        chances = super().choose(state, trial)
        lean = self.pull * np.tanh({present} + {lean})
        return {rule}

    def learn(self, state, trial):
        h = 0.6 * state.h + {reach} * np.tanh(trial.chosen * ({felt}) + {learned})
        return super().learn(state, trial) | {{"h": h{tally}}}

    def without_feedback(self, state, trial):
        h = 0.8 * state.h - 0.5 * {reach} * trial.chosen
        return super().without_feedback(state, trial) | {{"h": h{tally}}}
"""
TILTED = "(odds := chances * np.exp(lean)) / odds.sum()"
DIFFUSIONS = [
    "gs.diffusion(3 * chances + lean, self.gap, self.delay)",
    "gs.diffusion(3 * chances + lean, self.gap, self.delay, self.head_start)",
    "gs.diffusion((chances * lean).sum(), self.gap + chances.max(), self.delay, self.head_start)",
]
OF_A_DIFFUSION = {
    "gap": "stats.uniform(0.7, 2)",
    "delay": "stats.uniform(0, 1)",
    "head_start": "stats.uniform(0.2, 0.7)",
}
# No arm may be chosen too often. The twin is told where that makes the likelihood jump.
VALIDITY = """
    jumps = {{"strain": [0.04, *(1 / np.arange(1, 24))]}}

    def is_valid(self, state):
        return (self.strain * state.tally < 1){start}
"""
OF_A_TABLE = [
    "state.h.mean(axis=0)",
    "state.h.max()",
    "state.h[0]",
    "state.h.sum(axis=1)[1]",
    "state.h.min(axis=1)[trial.context]",
    "(state.h * (1 - trial.in_context)).sum(axis=0)",
]
TABLE_REACHES = ["trial.in_context", "np.where(trial.in_context, 1, 0.3 / (1 + trial.contexts))"]


def published(name):
    needs, scales = PUBLISHED[name]
    drawn = learners.named(name)
    return replace(
        drawn,
        needs=frozenset({*needs, "published"}),
        knows_arm_order="two arms" in needs,
        knows_context_order="table" in needs,
        scales=scales,
        keep_their_range=frozenset(learners.parameters(drawn.kind)),
    )


def layered(rng, base, task):
    """The base, with a layer that uses whatever the task has."""
    scope = "gs.table" if "table" in task else "gs.shared" if "shared" in task else ""
    present = "state.h[trial.context]" if "table" in task else "state.h"
    reads_context = bool(task & {"contexts", "stages"}) and rng.random() < 0.3
    leaves = [present, "0.3", "-1"]
    leaves += OF_A_TABLE if "table" in task else []
    leaves += ["0.5 * trial.context"] * 2 if reads_context else []
    leaves += ["trial.set_size - 2"] if "contexts" in task else []
    leaves += ["trial.stage - 1.5"] if "stages" in task else []
    felt = ["(trial.reward - self.q0) / self.reward_scale"]
    felt += [f"trial.{name} / self.reward_scale" for name in ("loss", "cost") if name in task]

    starts = [f'"h": {scope}(0.1)']
    if "shared" in task and rng.random() < 0.5:
        starts.append("list(start)[-1]: gs.shared(list(start.values())[-1])")
    rule = pick(rng, DIFFUSIONS) if "diffusion" in task else TILTED
    parameters = {name: prior for name, prior in OF_A_DIFFUSION.items() if name in rule}
    if "is_valid" in task:
        starts.append(f'"tally": {"gs.shared" if "shared" in task else ""}(0.0)')
        parameters["strain"] = "stats.uniform(0, 0.8)"
    source = base.source + TEMPLATE.format(
        parameters="".join(f"    {name} = {prior}\n" for name, prior in parameters.items()),
        starts=", ".join(starts),
        present=present,
        lean=learners.expression(rng, leaves, forms=learners.PLAIN_FORMS),
        rule=rule,
        reach=pick(rng, TABLE_REACHES) if "table" in task else "1",
        felt=" + ".join(felt),
        learned=learners.expression(rng, leaves, 1, learners.PLAIN_FORMS),
        tally=', "tally": state.tally + trial.chosen' if "is_valid" in task else "",
    )
    if "is_valid" in task:
        source += VALIDITY.format(start=pick(rng, ["", " & (self.strain > 0.04)"]))
    return replace(
        base,
        source=source,
        kind=learners.defined(source),
        knows_arm_order=base.knows_arm_order or "head_start" in rule,
        knows_context_order=reads_context or "table" in task,
        keep_their_range=frozenset({"pull", *parameters}),
    )
