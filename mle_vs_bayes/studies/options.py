"""A study's own options, checked before any model is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from mle_vs_bayes.defaults import MOST_LOOKS, MOST_POINTS, PRIOR, REPLICATES
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.studies.sizes import MOST_SIZE

MOST_REPLICATES = 10_000_000

type Given = Mapping[str, Any] | str


@dataclass
class Options:
    """Those of `study`. One that is out of range, or that another rules out, raises `InputError`.

    `points` are the sizes, or the true values of the parameter `swept`.
    """

    truth: Given | None = None
    replicates: int = REPLICATES
    sizes: Sequence[int] | None = None
    sweep: Mapping[str, Sequence[float]] | None = None
    null: Mapping[str, float] | None = None
    power: float | None = None
    unit: str | None = None
    looks: int = 1

    def __post_init__(self) -> None:
        limits = {
            "replicates": (self.replicates, MOST_REPLICATES),
            "looks": (self.looks, MOST_LOOKS),
        }
        for name, (number, most) in limits.items():
            if not (isinstance(number, Integral) and 1 <= number <= most):
                raise InputError(
                    f"{name} must be a whole number from 1 to {most:,}, not {number!r}."
                )
        power, unit = self.power, self.unit
        if power is not None:
            if not (isinstance(power, Real) and 0 < float(power) < 1):
                raise InputError(
                    f"power must lie between 0 and 1, such as 0.8, but it is {power!r}."
                )
            if self.sizes is not None or self.sweep is not None:
                raise InputError(
                    "--power searches for the size itself: leave out --sizes and --sweep."
                )
        if not (unit is None or (isinstance(unit, str) and unit)):
            raise InputError(f"unit is the name of a column, such as 'subject', not {unit!r}.")
        self._given = _given(self.truth)
        self.swept, self.points = _axis(self.sizes, self.sweep, self._given)

    @property
    def sample_sizes(self) -> list[int]:
        return [] if self.swept else [int(point) for point in self.points]

    @property
    def truths(self) -> list[Given]:
        """The truth at each point of a sweep of one parameter, or else the only one."""
        if self.swept and not isinstance(self._given, str):
            return [{**self._given, self.swept: point} for point in self.points]
        return [self._given]

    @property
    def tests(self) -> bool:
        """Whether the study is about power."""
        return bool(self.null or self.power or self.looks > 1)

    @property
    def flags(self) -> dict[str, Any]:
        """The values of the command's flags, leaving out defaults."""
        truth, points = self._given, _listed(self.points)
        flags = {
            "--truth": [truth] if isinstance(truth, str) else _each_listed(truth),
            "--sweep": self.swept and f"{self.swept}={points}",
            "--sizes": self.sample_sizes and points,
            "--null": _each_listed(self.null or {}),
            "--power": self.power,
            "--unit": self.unit,
            "--looks": self.looks > 1 and self.looks,
            "--replicates": self.replicates != REPLICATES and self.replicates,
        }
        return {flag: value for flag, value in flags.items() if value}


def _given(truth: Given | None) -> Given:
    if truth is None:
        return {}
    if isinstance(truth, Mapping):
        return {str(name): value for name, value in truth.items()}
    if isinstance(truth, str) and truth == PRIOR:
        return truth
    raise InputError(f"truth is 'prior' or values by name, such as {{'p': 0.05}}, not {truth!r}.")


def _axis(
    sizes: Sequence[int] | None, sweep: Mapping[str, Sequence[float]] | None, given: Given
) -> tuple[str, list[float]]:
    """Return the swept parameter, if there is one, and the points of either kind of sweep."""
    if sweep is None:
        points = [] if sizes is None else _points(sizes, "sizes")
        if not all(point % 1 == 0 and 1 <= point <= MOST_SIZE for point in points):
            raise InputError(f"Each of sizes must be a whole number from 1 to {MOST_SIZE:,}.")
        return "", [int(point) for point in points]
    if sizes is not None:
        raise InputError("A study sweeps the sample size or a true value, not both.")
    if not isinstance(sweep, Mapping) or len(sweep) != 1:
        raise InputError("sweep takes one parameter and its values, as in {'p': [0.1, 0.2, 0.3]}.")
    ((name, values),) = sweep.items()
    if isinstance(given, str) or name in given:
        raise InputError(f"{name!r} is swept, so the truth cannot also set it or draw it.")
    return str(name), _points(values, "sweep")


def _points(values: Any, option: str) -> list[float]:
    try:
        points = np.unique(np.array(list(values), dtype=float))
    except (TypeError, ValueError):
        points = np.zeros(0)
    if not (1 <= points.size <= MOST_POINTS and np.isfinite(points).all()):
        raise InputError(f"{option} takes a list of 1 to {MOST_POINTS} finite numbers.")
    return points.tolist()


def _listed(values: Any) -> str:
    if isinstance(values, str):
        return values
    return ",".join(repr(float(value)).removesuffix(".0") for value in np.ravel(values))


def _each_listed(values: Mapping[str, Any]) -> list[str]:
    return [f"{name}={_listed(value)}" for name, value in values.items()]
