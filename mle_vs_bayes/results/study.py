"""The frozen records of a study: what was asked for, and what each replicate gave."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mle_vs_bayes.results import Floats
from mle_vs_bayes.results.comparison import Curve, Description
from mle_vs_bayes.results.settings import Settings

METHODS = ("wald", "profile", "credible")
# The statuses of a fit that gave an estimate in the usual way.
ORDINARY = ("ok", "approximate")
# Those of a replicate that broke down, and so says nothing of its method.
BROKEN = ("failed", "end not found", "unsimulated", "unsampled")


@dataclass(frozen=True)
class Outcome:
    """Both fits of one simulated data set.

    Attributes
    ----------
    truth
        The true value of each row of the table.
    likelihood, mle_status
        For each row: the MLE, its standard error and the profile interval's ends; and its status.
    posterior, sampler_status
        For each row: the mean and the credible interval's ends; and the status of all the draws.
    mle_problem, sampler_problem
        Why a fit, or the simulation before it, came to nothing.
    """

    truth: Floats
    likelihood: Sequence[Floats]
    mle_status: Sequence[str]
    posterior: Sequence[Floats]
    sampler_status: str
    mle_problem: str = ""
    sampler_problem: str = ""


# A model's position among the sample sizes (in a search, its size), and a replicate's number.
type Task = tuple[int, int]
# An outcome for each look, under each true value of a sweep.
type Finished = tuple[Task, Sequence[Outcome]]


@dataclass(frozen=True)
class Counted:
    """What a sample size counts, with sentences on how it is changed.

    `column` is the one whose groups are counted. There are never more of the `same_groups`.
    `evened` says that counts with unequal numbers of trials were each given the same.
    """

    noun: str = ""
    account: str = ""
    column: str = ""
    same_groups: tuple[str, ...] = ()
    evened: bool = False


@dataclass(frozen=True)
class SizeNeeded:
    """The size at which a method reaches the power asked for, with a 95% Monte Carlo interval.

    Attributes
    ----------
    status
        ``ok``; ``smallest`` if the least size that can be fitted is enough; ``prior alone`` if the
        prior rules the null out, so that `n` is 0; or why `n` is infinite: ``at the null``,
        ``too large`` or ``no interval``.
    arms
        How many of `n` are at each level of the factor that the parameter compares.
    extrapolated
        A rough size where that is ``too large``.
    curve
        The power that was fitted to the sizes around `n`.
    """

    parameter: str
    method: str
    n: float
    n_lb: float
    n_ub: float
    status: str = "ok"
    arms: Mapping[str, int] = field(default_factory=dict)
    extrapolated: float = float("nan")
    curve: Curve = field(default_factory=Curve)


@dataclass(frozen=True)
class StudyDesign:
    """How a study was set up.

    Attributes
    ----------
    description
        The model, its priors and the command that reproduces the study.
    parameters, discrete
        The rows of the table, and those among them that take separate values.
    fixed
        The true value of each scalar parameter that is the same in every replicate.
    from_mle
        The parameters whose true value is the MLE of the user's data.
    drawn
        The variables whose true value is drawn from the prior for each replicate.
    swept, points
        The parameter whose true value is swept, if any, and its values or the sample sizes.
    counted, size
        Where the sample size is changed: what it counts, and the first or only size.
    null, estimated
        The value that each tested row's interval should exclude, and those of these rows whose
        truth is the user's own estimate.
    prejudged
        The tested rows whose prior's own interval excludes the null, each with the share of the
        prior that lies at or beyond it.
    power, needed
        The power that a search was for, and what it found.
    looks
        How often each replicate is analysed as it grows.
    on_example
        Whether a built-in model's example stands in for the user's data.
    """

    description: Description
    settings: Settings
    replicates: int
    parameters: tuple[str, ...]
    discrete: tuple[str, ...] = ()
    fixed: Mapping[str, float] = field(default_factory=dict)
    from_mle: tuple[str, ...] = ()
    drawn: tuple[str, ...] = ()
    swept: str = ""
    points: Floats = ()
    counted: Counted = Counted()
    size: int = 0
    null: Mapping[str, float] = field(default_factory=dict)
    estimated: tuple[str, ...] = ()
    prejudged: Mapping[str, float] = field(default_factory=dict)
    power: float | None = None
    needed: tuple[SizeNeeded, ...] = ()
    looks: int = 1
    on_example: bool = False

    @property
    def axis(self) -> str:
        """The column that tells the points of a sweep apart, or nothing without a sweep."""
        return "swept" if self.swept else "n" if self.points else ""

    @property
    def from_prior(self) -> bool:
        """Whether the whole truth is drawn from the prior."""
        return not self.fixed and not self.swept
