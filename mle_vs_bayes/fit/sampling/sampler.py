"""Draw from a posterior, check the draws, and try again with more care if they fail."""

from dataclasses import dataclass, replace

import numpy as np

from mle_vs_bayes.errors import InputError, cause_of
from mle_vs_bayes.fit import reasons
from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.backend.nuts import SamplerError
from mle_vs_bayes.fit.mle.fit import MLEFit
from mle_vs_bayes.fit.model.quantities import parameter_quantities
from mle_vs_bayes.fit.sampling.attempts import MOST_CAREFUL, Outcome, next_attempt
from mle_vs_bayes.fit.sampling.convergence import Diagnostics, check
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.draws import Draws, Request
from mle_vs_bayes.fit.sampling.modes import impropriety
from mle_vs_bayes.fit.sampling.preconditioner import Preconditioner
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.progress import remark
from mle_vs_bayes.results.comparison import SamplerReport

# After the most careful attempt, one divergence in a thousand draws is reported but not fatal.
TOLERATED_DIVERGENCES = 0.001
# The draws of the parameters are copied several times, and this many take 400 MB.
MOST_NUMBERS = 50_000_000
# The default draws of as many effects as a model may have.
MOST_EFFECT_NUMBERS = 400_000_000
# Among thousands of effects, some would fail the checks by chance alone.
MOST_EFFECTS_CHECKED = 40


@dataclass(frozen=True)
class Sampler:
    """Samples one posterior, or vouches for draws that were `given` in place of that."""

    density: LogPosterior
    start: Values
    request: Request
    given: Draws | None = None

    def sample(self, mle: MLEFit, *, seed: int) -> Draws:
        """Draw from the posterior, starting the search for its modes from the likelihood's."""
        self._check_size()
        density, starts = self.density, self.starts(mle)
        around, highest = density.precondition(starts)
        loose = [e.name for e in mle.result.estimates if not np.isfinite(e.upper - e.lower)]
        if highest and (problem := impropriety(density, highest, starts[0], loose)):
            return Draws(SamplerReport("improper", problem=problem))
        if self.given is None:
            try:
                return self._with_retries(around, np.random.default_rng(seed))
            except SamplerError as error:  # The likelihood's results are still worth having.
                problem = f"It could not run: {cause_of(error)}."
                return Draws(SamplerReport("failed", problem=problem))
        exact = density.exact()
        return replace(self.given, x=None, exact=exact) if exact else self.given

    def starts(self, mle: MLEFit) -> list[Array]:
        """List where to look for the posterior's modes; the first is certain to be possible."""
        density = self.density
        peaks = [density.place(point) for point in mle.points]
        # The first start is an ordinary point: near the MLE if that is one, else the model's own.
        # A linear model's ridge is ordinary enough, and so is a group SD of 0.
        benign = density.likelihood.reduced or density.integrated
        ordinary = mle.regular or (benign and np.isfinite(mle.result.log_likelihood))
        if ordinary and np.isfinite(density.sum_over_states().value(peaks[0])):
            return [*peaks, density.place(self.start)]
        return [density.feasible_start(self.start), *peaks]

    def _check_size(self) -> None:
        factors = self.density.space.factors
        effects = sum(factors.start[name].size for name in self.density.integrated)
        for kind, count, limit in (
            ("parameters", factors.size - effects, MOST_NUMBERS),
            ("latent effects", effects, MOST_EFFECT_NUMBERS),
        ):
            if (numbers := self.request.total * count) > limit:
                raise InputError(
                    f"Chains times draws times {kind} is {numbers:,}, and the limit is "
                    f"{limit:,}. Ask for fewer draws."
                )

    def _with_retries(self, around: Preconditioner, rng: np.random.Generator) -> Draws:
        density, request = self.density, self.request
        ladder = density.ladder[: MOST_CAREFUL if request.too_few else None]
        history: list[Outcome] = []
        draws = Draws(SamplerReport("failed"))
        while attempt := next_attempt(history, ladder, density.remedy(around)):
            if history:
                remark(f"attempt {len(history) + 1}")
            if attempt.rewhiten and draws.x is not None:
                around = around.rewhitened(draws.x)
            if history and history[-1].diverged:
                around = replace(around, visited=draws.x)
            draws = density.draw(attempt, around, request, rng)
            diagnostics = diagnose(density, draws)
            tolerated = TOLERATED_DIVERGENCES * request.total * (len(history) + 1 >= MOST_CAREFUL)
            faults = [] if draws.exact else diagnostics.faults(tolerated_divergences=tolerated)
            r_hat = np.nanmax(diagnostics.r_hat, initial=1)
            found = not faults, diagnostics.divergences > 0, r_hat, diagnostics.ess.min()
            history.append(Outcome(attempt, *found, draws.sampling.method == "metropolis"))
        problem = f"After {len(history)} attempts, each more careful: {'; '.join(faults)}."
        by_nuts = draws.sampling.method in ("nuts", "compound")
        aim = np.fmax(draws.sampling.target_accept, history[-1].attempt.target_accept)
        report = replace(
            draws.sampling,
            status="failed" if faults else "ok",
            divergences=diagnostics.divergences,
            attempts=len(history),
            target_accept=float(aim) if by_nuts else np.nan,
            problem=f"{problem} {self._hint(around, diagnostics)}".strip() if faults else "",
        )
        return replace(draws, sampling=report, diagnostics=diagnostics)

    def _hint(self, around: Preconditioner, diagnostics: Diagnostics) -> str:
        density = self.density
        centred = density.likelihood.latent and density.priors.factors.hyperparameters
        hints = {
            reasons.SEPARATE_MODES: len(around.modes) > 1,
            reasons.FUNNEL: diagnostics.divergences and centred and not density.integrated,
            reasons.FEW_DRAWS: self.request.too_few,
        }
        return next((text for text, holds in hints.items() if holds), "")


def diagnose(density: LogPosterior, draws: Draws) -> Diagnostics:
    """Check the parameters that have no row too: a fault in any spoils all the draws."""
    likelihood, shape = density.likelihood, draws.quantities.shape[:2]
    listed = {(q.variable, q.index) for q in likelihood.quantities}
    rest = [
        q for q in parameter_quantities(likelihood.factors) if (q.variable, q.index) not in listed
    ]
    effects = [q for q in rest if q.variable in likelihood.latent]
    rest = [q for q in rest if q.variable not in likelihood.latent]
    rest += effects[:: len(effects) // MOST_EFFECTS_CHECKED + 1]
    places = [density.priors.locate(q.variable, q.index) for q in rest]
    extra = [_element(draws.parameters[name], i).reshape(*shape, 1) for name, i in places]
    names = [q.name for q in (*likelihood.quantities, *rest)]
    return check(
        names, np.concatenate([draws.quantities, *extra], axis=2), draws.stats["diverging"]
    )


def _element(draws: Array, index: int) -> Array:
    return np.moveaxis(draws, 0, -1)[np.unravel_index(index, draws.shape[1:])]
