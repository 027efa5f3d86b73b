"""What the exhibits should show, from algebra and SciPy alone."""

import numpy as np
import pandas as pd
from scipy import integrate, optimize, special, stats

from mle_vs_bayes.inputs.model_files.catalogue import find_model

from .reading import numbers

SAMPLE = np.random.RandomState(218).normal(2, 1.5, 1000)
X, Y = np.array([1, 2, 3, 4]), np.array([6, 5, 7, 10])
COUNTS = np.arange(21)


def example(model):
    return pd.read_csv(find_model(model).example)


def beta(text, heads=0, flips=0):
    a, b = (value for value, _ in numbers(text))
    return stats.beta(a + heads, b + flips - heads)


def profile_interval(heads, flips):
    def excess(p):
        drop = stats.binom.logpmf(heads, flips, [heads / flips, p]) @ [1, -1]
        return drop - stats.chi2.ppf(0.95, 1) / 2

    lower = optimize.brentq(excess, 1e-12, heads / flips) if heads else 0
    upper = optimize.brentq(excess, heads / flips, 1 - 1e-12) if heads < flips else 1
    return lower, upper


CONFIDENCE = np.array([profile_interval(heads, 20) for heads in COUNTS]).T


def credible(prior):
    return np.array(beta(prior, COUNTS, 20).interval(0.95))


def coverage(ends, truth):
    return stats.binom.pmf(COUNTS, 20, truth) @ ((ends[0] <= truth) & (truth <= ends[1]))


# Each function takes what an exhibit's controls stand for, and returns what it should display.


def two_urns(black, colour):
    a, b = (1 - share if colour else share for share in (0.9, black / 100))
    return {"a": a, "b": b, "across": 1, "down": a + b}


def coin_table(p, heads):
    column = stats.binom.pmf(heads, 10, np.linspace(0, 1, 11))
    cell = stats.binom.pmf(heads, 10, p)
    return {"cell": cell, "across": 1, "down": column.sum(), "mle": heads / 10}


def warehouse(prior, draws):
    a, b = prior * 0.9**draws, (1 - prior) * 0.1**draws
    return {"evidence": a + b, "posterior": a / (a + b), "a_in_1000": 1000 * a}


def conjugate(share, flips, a, b):
    heads = round(share * flips)
    posterior = stats.beta(a + heads, b + flips - heads)
    mode = (a + heads - 1) / (a + b + flips - 2)
    return {
        "mle": share,
        "map": mode,
        "mean": posterior.mean(),
        "interval": posterior.interval(0.95),
    }


def penguins(length, shares):
    groups = example("classifier").groupby("species")["flipper_length_mm"]
    joint = shares * stats.norm.pdf(length, groups.mean(), groups.std(ddof=0))
    return {"posterior": joint.max() / joint.sum(), "prior": shares[joint.argmax()]}


def logs(n):
    return {"log": stats.norm.logpdf(SAMPLE[:n], SAMPLE[:n].mean(), 1.5).sum()}


def units(factor):
    return {"first": 31 * factor, "mle": 51 * factor}


def line(intercept, slope):
    residuals = Y - intercept - slope * X
    squares = residuals @ residuals
    return {
        "squares": squares,
        "log": stats.norm.logpdf(residuals).sum(),
        "relative": np.exp((4.2 - squares) / 2),
    }


def ridge(tau):
    return {"penalty": tau**-2, "slope": 7 / (5 + tau**-2)}


def deming(sd):
    true_x, x_errors, y_errors = np.random.RandomState(0).normal(size=(3, 1000))
    (xx, xy), (_, yy) = np.cov(true_x + sd * x_errors, true_x + 0.5 * y_errors)
    ratio = (0.5 / sd) ** 2
    gap = yy - ratio * xx
    return {"flattened": xy / xx, "slope": (gap + np.sqrt(gap**2 + 4 * ratio * xy**2)) / (2 * xy)}


def scales(prior, heads):
    added = 0 if prior == "Flat" else 1
    posterior = stats.beta(heads + added, 10 - heads + added)
    return {
        "mle": heads / 10,
        "mle_log_odds": special.logit(heads / 10),
        "converted": heads / 10,
        "mean": posterior.mean(),
        "interval": posterior.interval(0.95),
    }


def centres(heads, flips):
    return {"mle": heads / flips, "map": heads / flips, "mean": (heads + 1) / (flips + 2)}


def fixed_truth(truth, prior):
    return {"confidence": coverage(CONFIDENCE, truth), "credible": coverage(credible(prior), truth)}


def drawn_truth(source, prior):
    weights = stats.betabinom.pmf(COUNTS, 20, *beta(source).args)
    coins = beta(source, COUNTS, 20)
    ends = {"confidence": CONFIDENCE, "credible": credible(prior)}
    return {name: weights @ (coins.cdf(e[1]) - coins.cdf(e[0])) for name, e in ends.items()}


def one_outcome(heads):
    held = np.diff(beta("10, 10", heads, 20).cdf(CONFIDENCE[:, heads]))
    return {"confidence": held, "credible": 0.95}


def both_fits(heads, flips, prior):
    fits = {"mle": heads / flips, "confidence": profile_interval(heads, flips)}
    if prior.startswith("Uniform"):
        flat = beta("1, 1", heads, flips)
        return fits | {"credible": flat.isf(flat.sf(0.5) * np.array([0.975, 0.025]))}
    posterior = beta(prior, heads, flips)
    return fits | {"mean": posterior.mean(), "credible": posterior.interval(0.95)}


def more_data(flips, prior, sample):
    return both_fits(round(flips * {1: 0.3, 2: 0.3 / 0.65}[sample]), flips, prior)


def zero_events(patients, prior):
    return both_fits(0, patients, prior) | {"unlucky": 1 - 0.05 ** (1 / patients)}


def separation(sd):
    x = np.arange(6) - 2.5
    intercepts, weights = np.polynomial.hermite_e.hermegauss(60)

    def moments(slope):
        fitted = special.expit(np.sign(x) * (1.5 * intercepts[:, None] + slope * x))
        return (
            weights @ fitted.prod(axis=1) * np.exp(-((slope / sd) ** 2) / 2) * np.array([1, slope])
        )

    mass, first = integrate.quad_vec(moments, -10, 10 * sd + 10)[0]
    return {"mean": first / mass}


def conflict(worth):
    a, b = 0.8 * worth, 0.2 * worth
    return both_fits(6, 20, f"{a}, {b}") | {"surprise": stats.betabinom.cdf(6, 20, a, b)}


def factor(heads, flips):
    return 1 / (flips + 1) / stats.binom.pmf(heads, flips, 0.5)


def verdict(factor):
    return {"factor": factor, "favours": "biased" if factor > 1 else "fair"}


def three_answers(heads):
    return verdict(factor(heads, 100)) | {
        "p_value": stats.binomtest(heads, 100).pvalue,
        "above": beta("1, 1", heads, 100).sf(0.5),
    }


def lindley(flips, level):
    heads = int(stats.binom.isf(level / 2, flips, 0.5)) + 1
    return verdict(factor(heads, flips)) | {
        "heads": heads,
        "mle": heads / flips,
        "p_value": 2 * stats.binom.sf(heads - 1, flips, 0.5),
    }


def width(sd):
    theta = np.linspace(-2, 3, 20_001)
    joint = stats.binom.pmf(65, 100, special.expit(theta)) * stats.norm.pdf(theta, 0, sd)
    below = integrate.cumulative_simpson(joint, x=theta, initial=0)
    return verdict(below[-1] / stats.binom.pmf(65, 100, 0.5)) | {
        "mean": joint @ theta / joint.sum(),
        "credible": np.interp([0.025, 0.975], below / below[-1], theta),
    }


def stopping(heads):
    return {
        "flips_fixed": stats.binom.sf(heads - 1, heads + 3, 0.5),
        "tails_fixed": stats.nbinom.sf(heads - 1, 3, 0.5),
        "above": stats.beta(heads + 1, 4).sf(0.5),
    }


def peeking(looks, truth):
    """Work backwards from the last look, where the lesson works forwards."""
    between = 1000 // looks
    step, later = stats.binom.pmf(range(between + 1), between, truth), np.zeros((3, 1001))
    for flips in range(1000, 0, -between):
        k = np.arange(flips + 1)
        far = np.maximum(k, flips - k)
        alarms = [
            stats.binom.sf(far - 1, flips, 0.5) <= 0.025,
            special.betainc(far + 1, flips - far + 1, 0.5) < 0.025,
            factor(k, flips) >= 20,
        ]
        later = np.array([np.correlate(row, step) for row in np.where(alarms, 1, later)])
    return dict(zip(("p_value", "credible", "factor"), later[:, 0], strict=True))


def filled(draws, flips):
    posterior = beta("1, 1", 0.6 * flips, flips)
    return {"exact": posterior.mean(), "sd": posterior.std(), "credible": posterior.interval(0.95)}


def forecasts(share, flips):
    heads = round(share * flips)
    return {
        "plug_in": np.sqrt(20 * share * (1 - share)),
        "predictive": stats.betabinom.std(20, heads + 1, flips - heads + 1),
    }


EFFECTS, ERRORS = example("meta-analysis")[["effect", "se"]].to_numpy(float).T
TAUS = np.geomspace(1e-5, 1000, 3001)


def given_tau(tau):
    """Return each school's mean and SD, and tau's likelihood (Bayesian Data Analysis, 5.4)."""
    tau = np.asarray(tau)[..., None]
    precisions = 1 / (ERRORS**2 + tau**2)
    variance = 1 / precisions.sum(axis=-1, keepdims=True)
    mu = variance * (precisions * EFFECTS).sum(axis=-1, keepdims=True)
    borrowed = ERRORS**2 * precisions
    height = np.sqrt(variance[..., 0]) * stats.norm.pdf(EFFECTS, mu, precisions**-0.5).prod(axis=-1)
    sds = np.sqrt(borrowed * tau**2 + borrowed**2 * variance)
    return EFFECTS + borrowed * (mu - EFFECTS), sds, height


def tau_masses(prior):
    density = 1 if prior == "HalfFlat" else stats.norm.pdf(TAUS, 0, next(numbers(prior))[0])
    masses = given_tau(TAUS)[2] * density * TAUS
    return masses / masses.sum()


def pooled(tau):
    means, sds, _ = given_tau(tau)
    interval = stats.norm.interval(0.95, means[0], sds[0])
    return {"weight": tau**2 / (tau**2 + 225), "mean": means[0], "credible": interval}


def tau_spread(prior):
    masses = tau_masses(prior)
    median, limit = np.interp([0.5, 0.95], masses.cumsum() - masses / 2, TAUS)
    return {"median": median, "limit": limit}


def one_school(school, prior):
    (means, sds, _), (mu, error, _), masses = given_tau(TAUS), given_tau(0), tau_masses(prior)

    def excess(x, share):
        return masses @ special.ndtr((x - means[:, school]) / sds[:, school]) - share

    return {
        "alone": stats.norm.interval(0.95, EFFECTS[school], ERRORS[school]),
        "plug_in": stats.norm.interval(0.95, mu[school], error[school]),
        "averaged": [optimize.brentq(excess, -99, 99, args=share) for share in (0.025, 0.975)],
    }


CLOSED_FORMS = {
    "likelihood": {"urns": two_urns, "coin": coin_table},
    "posterior": {"urns": warehouse, "coin": conjugate, "penguins": penguins},
    "maximum": {"logs": logs, "units": units},
    "squares": {"line": line, "ridge": ridge, "noise": deming},
    "flat": {"scales": scales, "centres": centres},
    "intervals": {"fixed": fixed_truth, "drawn": drawn_truth, "outcome": one_outcome},
    "agreement": {"more": more_data, "zero": zero_events, "split": separation, "wrong": conflict},
    "testing": {
        "three": three_answers,
        "lindley": lindley,
        "width": width,
        "stopping": stopping,
        "peek": peeking,
    },
    "sampling": {"fill": filled, "forecast": forecasts},
    "pooling": {"pool": pooled, "spread": tau_spread, "one": one_school},
}
