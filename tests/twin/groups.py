"""A group of people who toss two coins, by quadrature and plain importance sampling.

It shares no code with gridsocl, and follows docs/groups.md. On the latent scale, for each coin,

    a person's level   m ~ Normal(location + effect × their predictor, scale²)
    a person's slope   b ~ Normal(effect, slope_scale²), for a session's predictor d
    a session's value  x ~ Normal(m + b d, session_scale²)

Each of these is summed over fixed nodes. A correlation r between the coins' levels is a factor w
that they share: m = mean + scale (±√|r| w + √(1 − |r|) u), with w and u standard normals. Given w
the coins are independent, so a person's likelihood of a population is a sum over w of a product.
An outlier's levels, and any slopes that vary, have a further variance of 1.5². The populations are
importance sampled.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import interpolate, special, stats

from tests.twin.importance import adapted_proposal

COINS = "share", "odds"  # the chance of A is `share` on coin 0, and odds / (1 + odds) on coin 1
PAYS = {"A": 0.8, "B": 0.3}  # each arm's known chance of a reward
OUTLIER_SD = 1.5
LARGEST_SCALE = 10

_LOG_STEP = 0.1  # session scales lie on a lattice, so that populations can share their tables
_NO_SCALE = 0.01  # a session scale below this has the tables of this one
_BATCH = 24  # populations at a time, which keeps the arrays in the cache
_DRAWS = 2048  # in each replicate
_REPLICATES = 6


def value(coin, x):
    """F⁻¹(Φ(x)), for a uniform `share` and lognormal `odds`, whose long tail is held."""
    return special.ndtr(x) if coin == "share" else np.exp(np.minimum(x, 4))


def chance_of_a(coin, x):
    return value(coin, x) if coin == "share" else special.expit(np.minimum(x, 4))


@dataclass
class Study:
    table: pd.DataFrame  # subject, day, coin, choice, reward and dose
    has_sessions: bool
    correlated: bool
    moved: tuple  # the coins whose formula is "~ dose"
    outliers: object  # None, a fixed share, or its prior
    location_mean: dict  # by coin, as are the next three
    location_sd: dict
    scale: dict
    session_scale: dict
    correlation_shape: float


class Nodes:
    """From -40 to 40, closest together near 0."""

    def __init__(self, step):
        steps = np.arange(-5, 5 + step / 2, step)
        self.at = 0.55 * np.sinh(steps)
        self.gaps = 0.55 * np.cosh(steps) * step

    def normal(self, mean, sd):
        """Its mass on each node, along a new last axis. Nodes resolve no sd below half a gap."""
        sd = np.maximum(sd, np.interp(mean, self.at, self.gaps) / 2)
        mean = np.clip(mean, self.at[0], self.at[-1])
        # Single precision is much the quicker, if it is kept from subnormal numbers.
        z = np.subtract(self.at, mean[..., None], dtype="f4") / sd[..., None].astype("f4")
        mass = np.exp(np.maximum(-0.5 * z * z, -65)) * self.gaps.astype("f4")
        return (mass / mass.sum(axis=-1, keepdims=True)).astype(float)


LEVELS = Nodes(0.04)
SLOPES = Nodes(0.08)


def session_log_likelihood(coin, rows):
    """At each of LEVELS. A hidden choice is summed out. A seen choice's reward is left aside."""
    p = np.clip(chance_of_a(coin, LEVELS.at), 1e-16, 1 - 1e-16)
    win = p * PAYS["A"] + (1 - p) * PAYS["B"]
    hidden = rows["reward"][rows["choice"].isna()]
    return (
        (rows["choice"] == "A").sum() * np.log(p)
        + (rows["choice"] == "B").sum() * np.log1p(-p)
        + (hidden == 1).sum() * np.log(win)
        + (hidden == 0).sum() * np.log1p(-win)
    )


class Coin:
    """The sums over one coin's sessions, slopes and levels.

    `person` is each session's, `between` is each person's dose, and `within` is each session's.
    """

    def __init__(self, name, logs, person, between, within):
        self.name = name
        self.log_peaks = np.bincount(person, logs.max(axis=1))
        self.likelihoods = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -150))
        self.person = person
        self.between = between
        self.within = within
        self.slopes = SLOPES.at if within.any() else np.zeros(1)
        self.tables = cache(self._tables)
        knots = np.pad(LEVELS.at, 1, mode="edge")
        self.interpolations = {  # linear, from each m + b d to the nearest two nodes
            dose: interpolate.BSpline.design_matrix(self._centres(dose).ravel(), knots, 1).T
            for dose in np.unique(within)
        }

    def _tables(self, session_scale):
        """Each person's likelihood [slope, person, level], and each session's own two moments.

        The moments are a function of m + b d.
        """
        spread = np.eye(len(LEVELS.at))
        if session_scale:
            spread = LEVELS.normal(LEVELS.at, session_scale)
        powers = value(self.name, LEVELS.at) ** np.arange(3)[:, None, None]
        sums = (powers * self.likelihoods) @ spread.T
        logs = np.zeros((len(self.slopes), len(self.between), len(LEVELS.at)))
        for dose in np.unique(self.within):
            has_dose = self.within == dose
            whose = self.person[has_dose] == np.arange(len(self.between))[:, None]
            spline = interpolate.CubicSpline(LEVELS.at, (whose @ np.log(sums[0, has_dose])).T)
            logs += np.moveaxis(spline(self._centres(dose)), 2, 1)
        return np.exp(np.clip(logs, -200, 0)), sums[1:] / sums[0]

    def _centres(self, dose):
        return np.clip(LEVELS.at + dose * self.slopes[:, None], LEVELS.at[0], LEVELS.at[-1])

    def given(self, population, shift, variance):
        """The parts of the sums, for a batch of populations that share a session scale.

        Given w, a level's mean moves by `shift` [population, w], and it has `variance`
        [population, kind], where the kinds are ordinary people and outliers. Returns the mass of
        each slope [population, kind, slope], that of each level for each dose between people
        [population, kind, w, level], and the likelihood [population, kind, person, level].
        """
        table, _ = self.tables(population["session_scale"][0])
        slopes = np.ones((*variance.shape, 1))
        if self.within.any():
            slopes = SLOPES.normal(population["effect"][:, None], population["slope_scale"])
        levels = {}
        for dose in np.unique(self.between):
            mean = (population["location"] + dose * population["effect"])[:, None] + shift
            levels[dose] = LEVELS.normal(mean[:, None, :], np.sqrt(variance)[:, :, None])
        return slopes, levels, np.tensordot(slopes, table, 1)

    def batches(self, populations, shift, variance):
        """Populations that share a session scale: their indices, that scale, and `given`."""
        for scale in np.unique(populations["session_scale"]):
            sharing = np.flatnonzero(populations["session_scale"] == scale)
            for index in np.array_split(sharing, -(-len(sharing) // _BATCH)):
                batch = {name: values[index] for name, values in populations.items()}
                yield index, scale, *self.given(batch, shift[index], variance[index])

    def likelihood(self, populations, shift, variance):
        """[population, kind, person, w]"""
        result = np.empty((*variance.shape, len(self.between), shift.shape[1]))
        for index, _, _, levels, of_level in self.batches(populations, shift, variance):
            for dose, mass in levels.items():
                people = np.flatnonzero(self.between == dose)
                result[np.ix_(index, range(variance.shape[1]), people)] = (
                    of_level[:, :, people] @ mass.mT
                )
        return result

    def moments(self, populations, shift, variance, rest):
        """The first two moments of each person's value, and of each session's.

        `rest` times `likelihood` is the posterior mass of a population, kind and w, for a person.
        """
        joints = {}  # by session scale: [slope, person, level], less the person's own likelihood
        for index, scale, slopes, levels, of_level in self.batches(populations, shift, variance):
            of_others = np.empty_like(of_level)
            for dose, mass in levels.items():
                people = np.flatnonzero(self.between == dose)
                of_others[:, :, people] = rest[index][:, :, people] @ mass
            joints[scale] = joints.get(scale, 0) + np.tensordot(slopes, of_others, ((0, 1), (0, 1)))

        of_sessions = np.zeros((len(self.person), 2))
        overall = 0
        for scale, joint in joints.items():
            table, own_moments = self.tables(scale)
            joint *= table
            overall += joint
            by_person = joint.transpose(0, 2, 1).reshape(-1, len(self.between))
            for dose, onto_levels in self.interpolations.items():
                has_dose = self.within == dose
                mass = (onto_levels @ by_person).T[self.person[has_dose]]
                of_sessions[has_dose] += (own_moments[:, has_dose] * mass).sum(axis=2).T
        average_dose = np.bincount(self.person, self.within) / np.bincount(self.person)
        own = value(self.name, LEVELS.at + np.outer(self.slopes, average_dose)[:, :, None])
        of_people = np.transpose([(overall * own**power).sum(axis=(0, 2)) for power in (1, 2)])
        return of_people, of_sessions


class Group:
    """A study's posterior over populations, each of which is a row of unbounded coordinates.

    A lone subject's sessions stand where people otherwise do, with no further level below them.
    """

    def __init__(self, study):
        self.study = study
        sessions = study.table.groupby(["subject", "day"], sort=False)
        dose = sessions["dose"].first()
        self.sessions = dose.index
        person, self.subjects = pd.factorize(dose.index.get_level_values("subject"))
        self.is_lone = len(self.subjects) == 1
        if self.is_lone:
            person = np.arange(len(dose))
        self.is_nested = study.has_sessions and not self.is_lone

        # An effect's prior is for the gap between two values, or else for one sd.
        self.unit = np.ptp(dose.to_numpy()) if dose.nunique() == 2 else dose.std(ddof=0)
        centred = (dose - dose.mean()).to_numpy() / (self.unit or 1)
        is_within = dose.groupby(person).nunique().max() > 1
        self.slopes_vary = is_within and np.median(np.bincount(person)) > 2
        between = pd.Series(centred).groupby(person).first().to_numpy() * (not is_within)
        self.coins = []
        for number, name in enumerate(COINS):
            logs = [session_log_likelihood(name, t[t["coin"] == number]) for _, t in sessions]
            is_moved = name in study.moved
            doses = between * is_moved, centred * (is_moved and is_within)
            self.coins.append(Coin(name, np.array(logs), person, *doses))
        self.priors = self._priors()

    def _priors(self):
        study = self.study
        priors = {}
        for coin in COINS:
            priors["location", coin] = stats.norm(
                study.location_mean[coin], study.location_sd[coin]
            )
            priors["scale", coin] = (study.session_scale if self.is_lone else study.scale)[coin]
            if self.is_nested:
                priors["session_scale", coin] = study.session_scale[coin]
            if coin in study.moved:
                priors["effect", coin] = stats.norm(0, study.location_sd[coin])
            if coin in study.moved and self.slopes_vary:
                priors["slope_scale", coin] = study.scale[coin]
        if study.correlated:  # LKJ, for one pair
            shape = study.correlation_shape
            priors["correlation", None] = stats.beta(shape, shape, loc=-1, scale=2)
        if hasattr(study.outliers, "pdf"):
            priors["outlier_share", None] = study.outliers
        return priors

    def populations(self, points):
        """Each quantity's values at `points`, and the log of the prior's density there."""
        values = {}
        log_prior = 0
        for ((what, coin), prior), t in zip(self.priors.items(), points.T, strict=True):
            if what == "session_scale":  # Rounding makes this the trapezoid rule on the lattice.
                t = np.round(t / _LOG_STEP) * _LOG_STEP
            if what.endswith("scale"):
                t = np.clip(t, -100, 100)
                values[what, coin] = np.minimum(np.exp(t), LARGEST_SCALE)
                log_prior += prior.logpdf(np.exp(t)) + t
            elif coin is None:  # a normal score, for a bounded quantity
                values[what, coin] = prior.ppf(special.ndtr(np.clip(t, -7, 7)))
                log_prior += stats.norm.logpdf(t)
            else:
                values[what, coin] = t
                log_prior += prior.logpdf(t)
        return values, log_prior

    def _parts(self, values):
        """Each coin's arguments, and the prior mass [population, kind, 1, w]."""
        zeros = np.zeros_like(values["location", COINS[0]])
        r = values.get(("correlation", None), zeros)
        w = np.linspace(-5, 5, 25) if self.study.correlated else np.zeros(1)
        share = zeros + values.get(("outlier_share", None), self.study.outliers or 0)
        further_sd = np.array([0, OUTLIER_SD] if self.study.outliers else [0])  # by kind
        of_kind = np.transpose([1 - share, share][: len(further_sd)])
        mass = of_kind[:, :, None, None] * special.softmax(-(w**2) / 2)
        arguments = []
        for coin, sign in zip(COINS, (1, np.sign(r)), strict=True):
            names = "location", "effect", "slope_scale", "session_scale"
            own = {what: values.get((what, coin), zeros) for what in names}
            if self.is_nested:
                own["session_scale"] = np.maximum(own["session_scale"], _NO_SCALE)
            own["slope_scale"] = np.hypot.outer(own["slope_scale"], further_sd * self.slopes_vary)
            scale = values["scale", coin]
            shift = np.outer(sign * scale * np.sqrt(np.abs(r)), w)
            variance = np.add.outer(scale**2 * (1 - np.abs(r)), further_sd**2)
            arguments.append((own, shift, variance))
        return arguments, mass

    def _weigh(self, points, log_proposal):
        """The log weights, each person's likelihood, and each coin's part in that."""
        values, log_prior = self.populations(points)
        arguments, mass = self._parts(values)
        parts = [coin.likelihood(*own) for coin, own in zip(self.coins, arguments, strict=True)]
        of_people = (mass * parts[0] * parts[1]).sum(axis=(1, 3))
        return log_prior - log_proposal + np.log(of_people).sum(axis=1), of_people, parts

    def log_weights(self, points, log_proposal):
        """[point, target]: for the posterior, and then for that without each person."""
        logs, of_people, _ = self._weigh(points, log_proposal)
        if self.is_lone:
            return logs[:, None]
        return np.column_stack([logs, logs[:, None] - np.log(of_people)])

    def _summary(self, values):
        quantities = {}
        for (what, coin), x in values.items():
            if what == "location":
                quantities[f"{coin}_at_location"] = value(coin, x)
            elif what == "scale":
                quantities[f"session_scale_{coin}" if self.is_lone else f"scale_{coin}"] = x
            elif what == "session_scale":
                quantities[f"session_scale_{coin}"] = x
                quantities[f"reliability_{coin}"] = 1 / (1 + (x / values["scale", coin]) ** 2)
            elif what == "effect":
                quantities[f"{coin}:dose"] = x / self.unit
            elif what == "slope_scale":
                quantities[f"scale_{coin}:dose"] = x / self.unit
            else:
                quantities[what] = x
        return quantities

    def replicate(self, points, log_proposal):
        """From one importance sample: two moments of each quantity, and each other figure."""
        logs, of_people, parts = self._weigh(points, log_proposal)
        values, _ = self.populations(points)
        arguments, mass = self._parts(values)
        weights = special.softmax(logs)
        rest = mass * (weights[:, None] / of_people)[:, None, :, None]

        summary = self._summary(values)
        moments = {f"summary {name}": [weights @ x, weights @ x**2] for name, x in summary.items()}
        for coin, own, other in zip(self.coins, arguments, parts[::-1], strict=True):
            of_subjects, of_sessions = coin.moments(*own, rest * other)
            if self.is_lone:
                of_subjects = [moments[f"summary {coin.name}_at_location"]]
            for subject, pair in zip(self.subjects, of_subjects, strict=True):
                moments[f"subjects {subject} {coin.name}"] = pair
            if self.study.has_sessions:
                for (subject, day), pair in zip(self.sessions, of_sessions, strict=True):
                    moments[f"by_session {subject} {day} {coin.name}"] = pair

        peaks = sum(coin.log_peaks for coin in self.coins)
        of_choices = special.logsumexp(logs) - np.log(len(logs)) + peaks.sum()
        seen = self.study.table.dropna(subset="choice")
        of_rewards = stats.bernoulli.logpmf(seen["reward"], seen["choice"].map(PAYS)).sum()
        others = {"log_evidence": of_choices + of_rewards}
        left_out = [of_choices] if self.is_lone else peaks - np.log(weights @ (1 / of_people))
        others |= {f"left_out {s}": x for s, x in zip(self.subjects, left_out, strict=True)}
        if self.study.outliers:
            _, chances = (rest * parts[0] * parts[1]).sum(axis=(0, 3))
            others |= {f"outliers {s}": x for s, x in zip(self.subjects, chances, strict=True)}
        return pd.DataFrame(moments, ["first", "second"]).T, pd.Series(others)


def _figures(replicates):
    """Each figure's `value`, its standard error as `noise`, and the `unit` that errors are in."""
    moments, others = zip(*replicates, strict=True)
    means = pd.concat([each["first"] for each in moments], axis=1, ignore_index=True)
    squares = pd.concat([each["second"] for each in moments], axis=1, ignore_index=True)
    mean = means.mean(axis=1)
    variances = squares - 2 * means.mul(mean, axis=0) + mean.to_numpy()[:, None] ** 2
    sd = np.sqrt(variances.mean(axis=1))
    others = pd.concat(others, axis=1)
    tables = [
        pd.DataFrame({"value": mean, "noise": means.sem(axis=1), "unit": sd}),
        pd.DataFrame({"value": sd, "noise": variances.sem(axis=1) / (2 * sd), "unit": sd}),
        pd.DataFrame({"value": others.mean(axis=1), "noise": others.sem(axis=1), "unit": 1.0}),
    ]
    return pd.concat(
        [tables[0].rename("{} mean".format), tables[1].rename("{} sd".format), tables[2]]
    )


def group_figures(study, seed=0, replicates=_REPLICATES):
    """Every figure of the posterior, under a name such as "subjects p0 odds sd"."""
    group = Group(study)
    rng = np.random.default_rng(seed)
    centre = [-1.0 if what.endswith("scale") else 0.0 for what, _ in group.priors]
    proposal = adapted_proposal(group.log_weights, np.array(centre), rng)
    return _figures([group.replicate(*proposal.draw(_DRAWS, rng)) for _ in range(replicates)])
