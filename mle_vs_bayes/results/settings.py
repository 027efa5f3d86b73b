"""The options that a comparison and a study share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from mle_vs_bayes import defaults
from mle_vs_bayes.errors import InputError

RANGES = {"draws": (100, 100_000), "chains": (2, 32)}


@dataclass(frozen=True)
class Settings:
    """The options of `compare`, with a study's defaults."""

    priors: Mapping[str, Any] = field(default_factory=dict)
    var_names: Sequence[str] | None = None
    potentials: Mapping[str, str] | None = None
    start: Mapping[str, Any] | None = None
    ci_prob: float = defaults.CI_PROB
    seed: int = defaults.SEED
    draws: int = defaults.STUDY_DRAWS
    chains: int = defaults.STUDY_CHAINS
    bounds: Mapping[str, tuple[float, float]] | None = None
    latent: Sequence[str] | None = None
    derived: Mapping[str, str] | None = None

    def check(self) -> None:
        """Raise `InputError` for a number that is out of range."""
        if not (isinstance(level := self.ci_prob, Real) and 0 < level < 1):
            raise InputError(
                f"ci_prob must lie between 0 and 1, such as 0.95, but it is {level!r}."
            )
        if not (isinstance(self.seed, Integral) and 0 <= self.seed < 2**63):
            raise InputError(f"seed must be a whole number, 0 or more, but it is {self.seed!r}.")
        for name, (least, most) in RANGES.items():
            if not (isinstance(count := getattr(self, name), Integral) and least <= count <= most):
                raise InputError(
                    f"{name} must be a whole number from {least} to {most:,}, not {count!r}."
                )
