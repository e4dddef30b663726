"""The branch filter: the likelihood of the blocks that have hidden trials, and their paths."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridsocl.engine.base import layout as at
from gridsocl.engine.base import tuning
from gridsocl.engine.base.jit import Array
from gridsocl.engine.base.marginal import Marginal, share_between_nodes
from gridsocl.engine.base.resampling import drawn, thin
from gridsocl.engine.base.threads import in_threads, slices
from gridsocl.engine.hidden.blocks import Blocks, run_block, sum_listed, sum_sampled, trace_back
from gridsocl.engine.hidden.branches import Runs, Tools
from gridsocl.engine.means import SeenMeans
from gridsocl.engine.payoffs import CERTAIN, ArmMean, Cases

EXACTLY = 1e-9  # a precision at which only equal totals are one case
_MAX_HISTORY = 1 << 23  # hidden trials times lanes


class Sampled(NamedTuple):
    """What some runs found. Means are in units from their stand-ins' centres."""

    log_likelihood: Array
    spread: Array
    moments: Array  # [run, block, arm, 2]
    samples: Array  # [sample, block, arm, (count, sum)]
    sample_of: Array  # each sample's run


Leans = tuple[list[Array | None], Array]  # a few tables of leans, and which one each run takes


class Paths(NamedTuple):
    """Weighted ways that one block may have gone, each at one parameter point."""

    point: Array
    weight: Array
    fillings: Array  # [(choice, reward), hidden trial, path]
    last: Array  # [slot, path]: the lanes at the end, from the states up to the label


def power_of_two(at_least: Array | float) -> Array:
    return 2 ** np.ceil(np.log2(np.maximum(at_least, 1))).astype(np.int64)


class BranchFilter:
    def __init__(self, seen: SeenMeans) -> None:
        self.seen, self.problem = seen, seen.problem
        problem = self.problem
        self.indices, self.tools = problem.hidden_blocks, Tools.of(problem)
        rows = [problem.block_rows(block) for block in self.indices]
        self._hidden = [np.flatnonzero(part[1:, at.KIND] == at.HIDDEN) for part in rows]
        shape = len(rows), problem.n_arms
        self.means: list[list[ArmMean]] = []
        stand_ins, tables = np.tile([0.0, CERTAIN, 1, 1], (*shape, 1)), np.zeros((*shape, 4, 1))
        if seen.is_steady:
            self.means = [seen.conditionals(block) for block in self.indices]
            tables = np.zeros((*shape, 4, max(len(m.values) for b in self.means for m in b)))
            for place in np.ndindex(shape):
                mean = self.means[place[0]][place[1]]
                stand_ins[place] = mean.centre, mean.weight, mean.is_conjugate, len(mean.values)
                tables[place][:, : len(mean.values)] = mean.table
        bounds = np.cumsum([0, *map(len, rows)])
        scheduled = np.cumsum([0, *(len(steps) + 1 for steps in self._hidden)])
        schedules = np.zeros((0, problem.n_arms, 0))
        no_leans = np.zeros((bounds[-1], 0))
        self.blocks = Blocks(
            np.concatenate(rows), bounds, stand_ins, tables, schedules, scheduled, no_leans
        )
        if not seen.is_steady:
            self.redraw_means(1024, 0)
        per_hidden = tuning.NANOSECONDS_PER_BRANCH
        per_hidden += tuning.NANOSECONDS_PER_BRANCH_AND_ARM * problem.n_arms
        self.block_seconds = [  # for one branch
            problem.step.seconds * (len(part) + len(steps) + 8) + 1e-9 * per_hidden * len(steps)
            for part, steps in zip(rows, self._hidden, strict=True)
        ]
        self.seconds = sum(self.block_seconds)

    def redraw_means(self, count: int, seed: int) -> None:
        """Draw the paths of changing means that the branches follow."""
        count = min(
            count, max(4 * _MAX_HISTORY // self.problem.n_arms // len(self.blocks.rows), 64)
        )
        paths = [
            self.seen.paths(block, count, seed, np.append(steps, -1))
            for block, steps in zip(self.indices, self._hidden, strict=True)
        ]
        self.blocks, self.means_drawn = (
            self.blocks._replace(schedules=np.vstack(paths)),
            (count, seed),
        )

    def _run(
        self,
        block: int,
        values: Array,
        room: int,
        seed: int,
        columns: int,
        leans: Array | None = None,
    ) -> tuple:
        """The lanes after one block, the count in each run, the runs and `columns` of history."""
        runs, lanes = (
            Runs.of(seed + np.arange(values.shape[1]) * 4),
            at.scratch_lanes(self.tools.layout),
        )
        history = np.empty(
            (len(self._hidden[block]) * (columns > 0), columns, values.shape[1] * room)
        )
        count = run_block(
            self.tools, self._leaning(leans), block, lanes, values, 0, runs, room, history
        )
        return lanes, count, runs, history

    def _leaning(self, leans: Array | None) -> Blocks:
        return self.blocks if leans is None else self.blocks._replace(leans=leans)

    @cached_property
    def can_lean(self) -> bool:
        rows = self.blocks.rows
        return (
            self.seen.is_steady and np.isnan(rows[rows[:, at.KIND] == at.HIDDEN, at.REWARD]).any()
        )

    def learn_leans(self, values: Array, room: int, seed: int, before: Array | None) -> Array:
        """How far each hidden reward is, given the later choices, from what the past predicts.

        It comes from one run at each of `values[:, run]`, each of which counts alike.
        """
        n_arms, rows = self.problem.n_arms, self.blocks.rows
        before = np.zeros((len(rows), n_arms)) if before is None else before
        leans, kept = np.zeros(before.shape), min(room, 16)
        for block, steps in enumerate(self._hidden):
            size = max(min(8192, _MAX_HISTORY // 2 // len(steps)) // room, 1)

            def work(first: int, block: int = block, size: int = size) -> Array:
                part = np.ascontiguousarray(values[:, first : first + size])
                lanes, count, _, history = self._run(
                    block, part, room, (seed << 36) + 4 * first, 5, before
                )
                weight = lanes[at.WEIGHT, : part.shape[1] * count].reshape(-1, count)
                picks = drawn(
                    (weight / weight.sum(axis=1, keepdims=True)).ravel(), part.shape[1] * kept
                )
                return trace_back(history, picks)

            choice, _, excess, spread = np.concatenate(
                list(map(work, range(0, values.shape[1], size))), axis=2
            )
            place = (np.arange(len(steps))[:, None] * n_arms + choice.astype(int)).ravel()
            where = self.blocks.bounds[block] + 1 + steps
            is_unpaid = np.isnan(rows[where, at.REWARD])[:, None]
            pull, weight = (
                np.bincount(place, np.where(is_unpaid, part, 0).ravel(), len(steps) * n_arms)
                for part in (excess, spread)
            )
            # Few paths say little, so the lean is shrunk by a few runs' worth of none.
            leans[where] = np.clip(pull / (weight + 3 * kept), -2.5, 2.5).reshape(-1, n_arms)
        return leans

    def cases(self, block: int, last: Array, precision: float) -> list[Cases]:
        """Each arm's distinct rewards among branches, from their slots as in `Paths.last`."""
        layout = self.tools.layout
        counts, sums = last[layout.counts - layout.states :], last[layout.sums - layout.states :]
        return [m.cases(counts[a], sums[a], precision) for a, m in enumerate(self.means[block])]

    def _factors(self, block: int, cases: list[Cases]) -> Array:
        """What corrects each branch's weight from the stand-ins to the real priors."""
        logs = np.zeros(len(cases[0].of_branch))
        for mean, found in zip(self.means[block], cases, strict=True):
            logs += 0 if mean.is_conjugate else mean.corrections(found)[0, found.of_branch]
        return np.exp(np.minimum(logs, 300))

    @cached_property
    def listed(self) -> list[tuple[list[Cases], Array] | None]:
        """For each block whose branches all fit: their rewards and their corrections."""
        model, layout, found = self.problem.model, self.tools.layout, []
        values = model.with_constants(
            np.array([p.value(np.zeros(1)) for p in model.free_priors]).reshape(-1, 1)
        )
        for block, steps in enumerate(self._hidden):
            rows = self.blocks.rows[self.blocks.bounds[block] + 1 + steps]
            is_unpaid, listing = np.isnan(rows[:, at.REWARD]), None
            fits = is_unpaid.sum() <= (16 if self.tools.is_binary else 0) and not self.seen.changing
            fits &= not self.tools.is_binary or len(steps) <= 64 or bool(layout.offered)
            # Trying with a little room first keeps the usual failure cheap.
            for room in (1024, at.MAX_LANES) if fits and len(steps) < 2000 else ():
                lanes, count, runs, _ = self._run(block, values, room, 0, columns=0)
                if not runs.progress[1]:
                    cases = (
                        self.cases(block, lanes[layout.states :, :count], EXACTLY)
                        if self.means
                        else []
                    )
                    listing = cases, self._factors(block, cases) if cases else np.ones(count)
                    break
                if runs.progress[0] > 6 * (
                    1 + is_unpaid.any()
                ):  # each sampled trial at least doubles
                    break
            found.append(listing)
        return found

    @cached_property
    def counts(self) -> list[float]:
        """How many branches each block has in all."""
        return [len(listing[1]) if listing else math.inf for listing in self.listed]

    def exact(self, values: Array, log_weight: Array) -> tuple[Array, list[tuple[float, Array]]]:
        """Each point's log likelihood, and the branches' mass as log scales and arrays."""
        starts = np.cumsum([0, *self.counts], dtype=np.int64)
        factors = np.concatenate([listing[1] for listing in self.listed if listing])

        def work(points: slice) -> tuple[Array, tuple[float, Array]]:
            runs = Runs.of(np.zeros(len(log_weight[points]), np.int64))
            part, lanes = (
                np.ascontiguousarray(values[:, points]),
                at.scratch_lanes(self.tools.layout),
            )
            weights = log_weight[points], starts, factors
            return runs.log_likelihood, sum_listed(
                self.tools, self.blocks, lanes, part, runs, *weights
            )

        found = list(in_threads(work, slices(len(log_weight), self.exact_seconds)))
        return np.concatenate([logs for logs, _ in found]), [mass for _, mass in found]

    @property
    def exact_seconds(self) -> float:
        return float(np.dot(self.counts, self.block_seconds)) / 3 + self.seconds

    def exact_marginals(self, masses: list[tuple[float, Array]]) -> dict[int, list[Marginal]]:
        top = max(log_scale for log_scale, _ in masses)
        mass = sum(math.exp(log_scale - top) * part for log_scale, part in masses)
        parts = np.split(mass, np.cumsum(self.counts, dtype=int)[:-1])
        return {
            index: [
                mean.marginal(found, part) for mean, found in zip(means, listing[0], strict=True)
            ]
            for index, means, listing, part in zip(
                self.indices, self.means, self.listed, parts, strict=False
            )
            if listing
        }

    def sampled(
        self,
        values: Array,
        rooms: Array,
        seed: int,
        precision: float,
        samples: int,
        leans: Leans | None = None,
    ) -> Sampled:
        """One run at each of `values[:, run]`, with `rooms[run]` branches: a power of two."""
        tables, kinds = leans or ([None], np.zeros(len(rooms), int))
        shape, jobs = self.blocks.stand_ins.shape[:2], []
        share = samples / rooms.sum()
        for key in np.unique(rooms * 8 + kinds)[::-1].tolist():
            (members,), room = (rooms * 8 + kinds == key).nonzero(), key // 8
            jobs += [(members[part], room) for part in slices(len(members), room * self.seconds)]

        def work(job: tuple[Array, int]) -> Sampled:
            members, room = job
            runs, keep = Runs.of((members << 2) + (seed << 36)), min(math.ceil(share * room), room)
            moments, kept = (
                np.empty((len(members), *shape, 2)),
                np.empty((len(members), keep, *shape, 2)),
            )
            part, lanes = values.take(members, axis=1), at.scratch_lanes(self.tools.layout)
            sum_sampled(
                self.tools,
                self._leaning(tables[kinds[members[0]]]),
                lanes,
                part,
                runs,
                room,
                precision,
                moments,
                kept,
            )
            kept = kept.reshape(-1, *shape, 2)
            return Sampled(
                runs.log_likelihood, runs.spread, moments, kept, np.repeat(members, keep)
            )

        is_brief = rooms.sum() * self.seconds < tuning.SECONDS_PER_CALL / 10
        found = list(
            map(work, jobs) if is_brief else in_threads(work, jobs, "summing hidden trials")
        )
        order = np.argsort(np.concatenate([members for members, _ in jobs]))
        fields = [np.concatenate(parts) for parts in zip(*found, strict=True)]
        return Sampled(*(field[order] for field in fields[:3]), *fields[3:])  # type: ignore[call-arg]

    def sampled_marginals(
        self, moments: Array, samples: Array, weight: Array
    ) -> dict[int, list[Marginal]]:
        """Moments come from every branch, and the shapes from the weighted `samples`."""
        rewards, found = self.problem.model.rewards, {}
        for block, index in enumerate(self.indices):
            found[index] = list(self.seen.marginals[index])
            for arm, before in enumerate(found[index]):
                if len(before.values) == 1:
                    continue
                counts, sums = samples[:, block, arm].T
                if self.means:
                    mean = self.means[block][arm]
                    shape = mean.marginal(mean.cases(counts, sums, 0.1), weight)
                else:
                    nodes = np.arange(len(before.values))
                    places = np.interp(rewards.from_units(sums / CERTAIN), before.values, nodes)
                    shape = before._replace(mass=share_between_nodes(places, weight, len(nodes)))
                first, second = moments[block, arm]
                centre = rewards.from_units(self.blocks.stand_ins[block, arm, 0] + first)
                sd = rewards.unit * math.sqrt(max(second - first**2, 0))
                found[index][arm] = shape._replace(mean=float(centre), sd=sd)
        return found

    def paths(
        self,
        index: int,
        values: Array,
        shares: Array,
        branches: float,
        seed: int,
        even: bool = False,
    ) -> Paths:
        """About `shares[point]` paths at each point, from about `branches` branches in all.

        If `even`, the shares are whole numbers, and exactly that many are drawn, at equal weight.
        """
        block, layout = self.indices.index(index), self.tools.layout
        most = min(
            at.MAX_LANES, max(int(power_of_two(_MAX_HISTORY / len(self._hidden[block]))) // 2, 16)
        )
        wanted = np.maximum(shares * max(branches / shares.sum(), 2), 8 * tuning.FEWEST_BRANCHES)
        rooms, listing = np.minimum(power_of_two(wanted / 1.4), most), self.listed[block]
        if listing and len(listing[1]) * len(shares) <= max(4 * rooms.sum(), 1 << 25):
            rooms[:] = len(listing[1])
        else:
            listing = None
        # A point with more to give than its lanes hold takes several runs.
        repeats = (
            np.ones(len(shares), int) if listing or even else -(-wanted // (2 * rooms)).astype(int)
        )
        jobs = []
        for room in np.unique(rooms).tolist():
            members, size = (
                np.repeat(np.flatnonzero(rooms == room), repeats[rooms == room]),
                max(min(most, 8192) // room, 1),
            )
            jobs += [(members[i : i + size], room) for i in range(0, len(members), size)]

        def work(number: int) -> Paths:
            (members, room), own = jobs[number], (seed << 40) + (index << 30) + (number << 16)
            lanes, count, _, history = self._run(
                block, values.take(members, axis=1), room, own, columns=3
            )
            last = lanes[layout.states : layout.label + 1, : len(members) * count]
            weight = lanes[at.WEIGHT, : last.shape[1]].reshape(-1, count)
            if listing:
                weight = weight * listing[1]
            elif not all(
                mean.is_conjugate for means in self.means[block : block + 1] for mean in means
            ):
                weight = weight * self._factors(block, self.cases(block, last, 0.05)).reshape(
                    -1, count
                )
            weight = weight + 1e-300
            weight = (weight * ((shares / repeats)[members] / weight.sum(axis=1))[:, None]).ravel()
            offset = np.random.default_rng(own).random()
            if even:
                kept = drawn(weight, round(weight.sum()), offset)
                weight = np.ones(len(kept))
            else:
                kept, weight = thin(weight, 1.0, offset)
            return Paths(members[kept // count], weight, trace_back(history, kept), last[:, kept])

        is_brief = rooms.sum() * self.block_seconds[block] < tuning.SECONDS_PER_CALL / 5
        found = list((map if is_brief else in_threads)(work, range(len(jobs))))
        return Paths(*(np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True)))
