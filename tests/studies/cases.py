"""Studies made from closed forms, so that tables and reports are tested without a fit."""

from math import inf, nan

import numpy as np
from scipy import optimize, special, stats

from mle_vs_bayes.results.comparison import Description, Term
from mle_vs_bayes.results.settings import Settings
from mle_vs_bayes.results.study import Counted, Outcome, StudyDesign
from mle_vs_bayes.results.study_tables import replicate_table
from mle_vs_bayes.studies.study import Study

FLIPS = 20
AWKWARD = "=<b>dose</b> $(mg)$ 身高"


def made(outcomes, parameters=("p",), about=None, **fields):
    """Return a study from a list of outcomes for each point of its sweep."""
    about = about or Description("A coin", terms=(Term("p", "Beta(1, 1)", "prior"),))
    design = StudyDesign(about, Settings(), len(outcomes[0]), parameters, **fields)
    finished = {(s, i): [one] for s, stage in enumerate(outcomes) for i, one in enumerate(stage)}
    return Study(design, replicate_table(design, finished))


def _coin_fit(k):
    def above(p):
        drop = special.rel_entr(k, FLIPS * p) + special.rel_entr(FLIPS - k, FLIPS * (1 - p))
        return 2 * drop - stats.chi2.ppf(0.95, 1)

    p, inside = k / FLIPS, 0 < k < FLIPS
    lower = optimize.brentq(above, 1e-9, p) if k else 0
    upper = optimize.brentq(above, p, 1 - 1e-9) if k < FLIPS else 1
    likelihood = (p, np.sqrt(p * (1 - p) / FLIPS) if inside else nan, lower, upper)
    posterior = ((k + 1) / (FLIPS + 2), *special.betaincinv(k + 1, FLIPS - k + 1, [0.025, 0.975]))
    return [likelihood], ["ok" if inside else "boundary"], [posterior], "ok"


COIN_FITS = [_coin_fit(k) for k in range(FLIPS + 1)]


def flips(p, count=1000):
    """Outcomes in their exact proportions, shuffled."""
    levels = np.random.default_rng(0).permutation((np.arange(count) + 0.5) / count)
    return [Outcome((p,), *COIN_FITS[int(k)]) for k in stats.binom.ppf(levels, FLIPS, p)]


def fixed():
    return made([flips(0.05)], fixed={"p": 0.05})


def prior():
    rng = np.random.default_rng(1)
    outcomes = [Outcome((p,), *COIN_FITS[rng.binomial(FLIPS, p)]) for p in rng.random(1000)]
    return made([outcomes], drawn=("p",))


def swept():
    points = tuple(np.arange(1, 31) / 100)
    return made([flips(p, 200) for p in points], swept="p", points=points)


def _normal(n, count):
    """Mean 0 and SD 1, with the posterior under a prior of 1 / sigma."""
    y = np.random.default_rng(n).normal(size=(count, n))
    t, chi = stats.t.ppf(0.975, n - 1) / np.sqrt(n - 1), stats.chi2.ppf([0.975, 0.025], n - 1)
    scale = np.sqrt(n / 2) * np.exp(special.gammaln(n / 2 - 1) - special.gammaln((n - 1) / 2))
    for m, s in zip(y.mean(axis=1), y.std(axis=1), strict=True):
        mu, sigma = (m - t * s, m + t * s), s * np.sqrt(n / chi)
        likelihood = [(m, s / np.sqrt(n), *mu), (s, s / np.sqrt(2 * n), *sigma)]
        yield Outcome((0, 1), likelihood, ["ok"] * 2, [(m, *mu), (s * scale, *sigma)], "ok")


def sized():
    return made(
        [list(_normal(n, 400)) for n in (5, 20, 80)],
        ("mu", "sigma"),
        Description("Heights", priors_from_data=True),
        fixed={"mu": 0, "sigma": 1},
        points=(5, 20, 80),
        counted=Counted("rows"),
    )


def troubled():
    """Every way in which a replicate can go wrong, beside a parameter that never has an MLE."""
    none, lost = (nan,) * 4, [(nan,) * 3] * 2
    good = [(1.5, 0.5, 3), (1, 0.1, 4)]
    kinds = [
        Outcome((2, 1), [(1, 1, -1, 3), none], ["ok", "unsupported"], good, "ok"),
        Outcome((2, 1), [(inf, nan, 1, inf), none], ["infinite", "unsupported"], good, "ok"),
        Outcome((2, 1), [(5, 1, 3, nan), none], ["ok", "unsupported"], lost, "failed"),
        Outcome((nan, nan), [none] * 2, ["unsimulated"] * 2, lost, "unsimulated"),
    ]
    return made([kinds * 25], (AWKWARD, "tau"), fixed={AWKWARD: 2, "tau": 1})


def grouped(parameters=("p", "a[0]")):
    """A Laplace approximation beside a group effect whose credible interval always misses."""
    none, kept = (nan,) * 4, slice(-len(parameters), None)
    fits = [(one.likelihood[0], one.posterior[0], "approximate", "latent") for one in flips(0.5)]
    fits[0] = none, fits[0][1], "failed", "failed"
    outcomes = [
        Outcome((0.5, 9)[kept], [mle, none][kept], status[kept], [mean, (0, -1, 1)][kept], "ok")
        for mle, mean, *status in fits
    ]
    terms = (Term("p", "Beta(1, 1)", "prior"), Term("a", "Normal(0, p)", "prior"))
    return made([outcomes], parameters, Description("Groups", terms=terms), fixed={"p": 0.5})


def single():
    return made([flips(0.001, 1)], fixed={"p": 0.001})


def hopeless():
    outcome = Outcome((1,), [(nan,) * 4], ["failed"], [(nan,) * 3], "failed")
    return made([[outcome] * 3], fixed={"p": 1}, points=(4,), counted=Counted("rows"))
