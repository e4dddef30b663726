"""A fit's tolerance and time. Time is counted by a cost model, never by the clock."""

from dataclasses import dataclass
from typing import NoReturn

from gridsocl.engine.base import tuning
from gridsocl.errors import LimitError

_TRUSTED_AFTER = 0.4  # seconds: a forecast from less work than this may be far too gloomy


@dataclass
class Budget:
    asked: float | None  # the user's tolerance, which is met or refused
    limit: float
    work: str  # what is being fitted, for a refusal
    spent: float = 0.0
    aim: float = tuning.SAMPLED_TOLERANCE
    fallback: float = tuning.SETTLED_TOLERANCE
    patience: float = tuning.PATIENCE
    has_settled: bool = False

    @property
    def tolerance(self) -> float:
        return self.asked or (self.fallback if self.has_settled else self.aim)

    def spend(self, seconds: float) -> None:
        self.spent += seconds
        if self.spent > self.limit:
            self.refuse(f"{self.work} need more than {self.limit:g} s of work.")

    def plan(self, error: float, seconds: float, fixed: float = 0.0) -> float:
        """The seconds in all that the tolerance needs, if `seconds` gave a sampling `error`.

        `fixed` is the error that more sampling does not shrink. This settles, or refuses, once
        the forecast can be trusted.
        """

        def needed() -> float:
            return seconds * (error / max(self.tolerance - fixed, self.tolerance / 3)) ** 2

        def passes(allowed: float) -> bool:
            is_trusted = self.spent > min(_TRUSTED_AFTER, allowed / 8) or needed() > 1000 * allowed
            return is_trusted and needed() > allowed

        if not self.asked and passes(min(self.patience, self.limit / 2)):
            self.has_settled = True
        if passes(self.limit) and (self.asked or needed() > 4 * self.limit):
            reach = 1.3 * (fixed + error * (seconds / self.limit) ** 0.5)
            within = (
                f"About {reach:.2g} is in reach." if reach < 0.5 else "No tolerance is in reach."
            )
            self.refuse(f"{self.work} need more than {self.limit:g} s of work. {within}")
        return needed()

    def refuse(self, cause: str) -> NoReturn:
        raise LimitError(
            f"Cannot reach a tolerance of {self.tolerance:g}: {cause} Raise `tolerance` or "
            "`time_limit`, fix a parameter, or narrow the priors."
        )
