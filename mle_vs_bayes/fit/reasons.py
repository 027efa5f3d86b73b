"""Every sentence that a fit leaves in its result: the reasons, notes and problems."""

COLLINEAR = (
    "Other values fit exactly as well once the other coefficients are adjusted: its column is a "
    "combination of other columns."
)
UNUSED = "The likelihood does not depend on it, so every value fits the data equally well."
PLATEAU = (
    "A whole range of values fits the data equally well once the other parameters are adjusted."
)
MAXIMUM_BEYOND_SUPPORT = (
    "The likelihood is higher still beyond {:g}, the last value that its prior lists. List more "
    "values to find the maximum."
)
INTERVAL_BEYOND_SUPPORT = "The data also support values beyond {:g}, the last that its prior lists."
TIED = "Several of its values fit the data equally well."
EXACT_FIT = (
    "The model fits every observation exactly, so the likelihood grows without limit as the noise "
    "shrinks to zero."
)
COLLAPSED = (
    "The likelihood grows without limit as it approaches this value, as when a spread shrinks onto "
    "identical observations. No interval can be given."
)
PINNED = "Only this value lets the likelihood grow without limit, so its interval has no width."
UNBOUNDED_RANGE = "The likelihood has no bound for a whole range of its values, so none is best."
NO_RESIDUALS = (
    "The mean has as many parameters as there are observations, so nothing is left over to "
    "measure the noise or this estimate's error."
)
HYPERPARAMETER = (
    "It reaches the data only through the prior of other parameters. Its likelihood would need "
    "those integrated out, and the mode of their joint density is no substitute."
)
NON_CENTRED = (
    "It is part of a hierarchy in non-centred form, where the groups' own effects can make up for "
    "any value of it. Its likelihood would need those integrated out."
)
NOT_CONVERGED = (
    "The search did not settle on a maximum. Try start values nearer the answer, and check that "
    "the likelihood is smooth."
)
NOT_DIAGNOSED = "Its profile likelihood could not be traced, so the maximum could not be checked."
NOT_SMOOTH = "The likelihood is not a smooth peak here, so there is no standard error."
NO_SLOPE = "The curvature could not be computed here, so there is no standard error."
DISCRETE = "It takes separate values, so there is no standard error."
END_NOT_FOUND = "The search for an end of its interval failed."
LEVELS_OFF = "Its profile likelihood levels off above the cutoff, so the interval has an open end."
POLE = (
    "It divides by something that the data allow to be 0, so they set it no limit, though they may "
    "rule out a stretch of values within the interval."
)
LATENT = (
    "It depends on a group effect, which is integrated out of the likelihood and so has no MLE. "
    "effects() gives each effect's conditional mode."
)
SATURATED = (
    "The model has as many coefficients that compare the groups as it has groups, so nothing is "
    "left to tell this one from the chance differences between them."
)
IMPUTED = (
    "Other observations depend on the missing values {}, and the likelihood would have to be "
    "integrated over them."
)
MANY_STATES = "The discrete parameters ({}) have too many possible values to try them all."
CONSTANT = "It is a constant: no parameter changes it."


NO_POOLING = (
    "The likelihood treats parameters that share a distribution as free unknowns, with no pooling "
    "or shrinkage. It is not the marginal likelihood that a mixed-model fit would maximise."
)
DISCRETE_HELD = "Standard errors hold {} at the MLE; the intervals allow for its other values."
EQUAL_PEAK = (
    "Another peak is just as high, at {}. The estimates and intervals describe the peak reached "
    "from the start."
)
SPIKES = (
    "The likelihood is also unbounded where a spread shrinks onto single observations. Such spikes "
    "are set aside, and the estimates are the highest ordinary peak."
)

UNBOUNDED_POSTERIOR = (
    "The posterior piles up without limit as {!r} shrinks, because the model can fit observations "
    "exactly. A prior that vanishes at zero, such as an InverseGamma, would make it proper."
)
IMPROPER_POSTERIOR = (
    "The prior on {!r} is flat and the data do not confine it, so the posterior's total "
    "probability is infinite. Give it a proper prior."
)
SEPARATE_MODES = "The posterior has separate modes, and their weights are unknown."
FUNNEL = "A hierarchy usually samples better in non-centred form."
FEW_DRAWS = "More draws may be all that is needed."
NO_MAP = "No MAP is given: the search found no peak of the joint posterior density."
MIRROR_LEFT_OUT = (
    "The chains started at the likelihood's first peak. If they stayed there, the posterior shown "
    "leaves out its mirror image."
)


def lower_peak(place: str, drop: float, *, covered: bool) -> str:
    effect = "The intervals stretch to cover it." if covered else "The data rule it out."
    return (
        f"The likelihood has a lower peak at {place}, down by {drop:.3g} in "
        f"log-likelihood. {effect}"
    )


def unsettled_state(state: str) -> str:
    return f"The search found no maximum for {state}, which may fit better than the rest."


def spiked_state(state: str) -> str:
    return f"The likelihood has no bound for {state}, which is set aside."


LIMITING_MODEL = "The best fit is the model that this one approaches in the limit."
SEPARATION = "That happens when the predictors separate the outcomes."
ONLY_ZEROS = (
    "That happens when some level has only counts of 0. If it is the reference level, every other "
    "level's coefficient is infinite too, so choose another reference."
)


def infinite(value: float, cause: str) -> str:
    return (
        f"The {'higher' if value > 0 else 'lower'} it is, the better the model fits, so no finite "
        f"value is best. {cause} The data bound it on one side at most."
    )


def exact_limit(value: float, ci_prob: float, *, upper: bool) -> str:
    return (
        f"The exact one-sided {100 * ci_prob:g}% {'upper' if upper else 'lower'} limit is "
        f"{value:.3g}: there, data as extreme as these have a {100 * (1 - ci_prob):.3g}% chance."
    )


def boundary(value: float) -> str:
    return (
        f"The likelihood is highest at {value:.6g}, the edge of its possible range. The usual "
        "cutoff is only a rough guide there, and the interval may be too short."
    )


def edge(value: float) -> str:
    return (
        f"The likelihood is highest at {value:.6g}, beyond which the data would be impossible. "
        "The usual cutoff is only a rough guide at such an edge."
    )
