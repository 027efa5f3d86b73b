"""The small-sample cutoff for any coefficient, from the strata of an analysis of variance.

A stratum, such as the differences between groups, has m dimensions, of which the coefficients
leave nu. An estimate from one stratum gets a regression's t cutoff for m rows and nu degrees of
freedom. One that draws on several averages 1/nu, and m/nu, by their shares of its variance: the
first says how uncertain that variance is, and the second how far maximum likelihood understates it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from mle_vs_bayes.fit.backend.functions import Values
from mle_vs_bayes.fit.backend.linearity import is_linear
from mle_vs_bayes.fit.likelihood.base import Likelihood
from mle_vs_bayes.fit.likelihood.cutoffs import Cutoff
from mle_vs_bayes.fit.likelihood.working import WorkingModel
from mle_vs_bayes.fit.model.families import facts
from mle_vs_bayes.fit.model.observed import Observed
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.numerics.optimise.quadratic import QuadraticApproximation
from mle_vs_bayes.numerics.profile.targets import Target
from mle_vs_bayes.numerics.sparse.mixed_model import error_strata, orthonormal_map
from mle_vs_bayes.numerics.sparse.patterns import TooDenseError

# A smaller share of a variance is rounding error, and more degrees of freedom are as infinity.
NO_SHARE, MOST_DOF = 1e-7, 1e6


@dataclass(frozen=True)
class Strata:
    """The strata of a model that was linearised at `x`, from the coarsest to the rows' own.

    Attributes
    ----------
    sizes, dofs
        Each stratum's m and nu. They are infinite for rows that have no noise SD to estimate.
    roots
        For each, R such that R R' is its part in the covariance of the coordinates.
    axes
        The directions in which the coefficients move the rows, each about one standard error.
    """

    x: Array
    sizes: Array
    dofs: Array
    roots: Array
    axes: Array

    def variances(self, gradients: Array) -> Array:
        """Return, for each gradient, the variance that each stratum gives it."""
        return np.sum((gradients @ self.roots) ** 2, axis=-1).T

    def cutoff(self, ci_prob: float, variances: Array) -> Cutoff:
        shares = np.nan_to_num(variances / variances.sum())
        used = shares > NO_SHARE
        shares, sizes, dofs = shares[used] / shares[used].sum(), self.sizes[used], self.dofs[used]
        dof = 1 / np.sum(shares / dofs)
        size = dof * shares @ np.where(np.isinf(dofs), 1, sizes / dofs) if dof else sizes.min()
        if not dof < MOST_DOF:
            return Cutoff(ci_prob, np.inf, None)
        return Cutoff(ci_prob, float(np.round(size, 6)), float(np.round(dof, 6)))

    def cutoff_of(self, ci_prob: float, row: Target) -> Cutoff:
        return self.cutoff(ci_prob, self.variances(row.evaluate(self.x)[1]))

    def joint_cutoff(self, ci_prob: float, gradients: Array) -> Cutoff:
        """Return the cutoff for a test of several sums at once, whichever basis they are in."""
        loads = np.concatenate(gradients @ self.roots, axis=1)
        independent = orthonormal_map(loads.T).T @ gradients
        return self.cutoff(ci_prob, self.variances(independent).sum(axis=0))


@dataclass(frozen=True)
class SeparateRegressions(Strata):
    """Groups of rows that share no coefficient and no SD, as in the Behrens-Fisher problem.

    Each is a stratum, and their degrees of freedom combine by Satterthwaite's (1946) rule.
    """

    def cutoff(self, ci_prob: float, variances: Array) -> Cutoff:
        if not (total := variances.sum()) > 0:
            return Cutoff(ci_prob, np.inf, None)
        unbiased = variances / total * self.sizes / self.dofs
        dof = unbiased.sum() ** 2 / np.sum(unbiased**2 / self.dofs)
        return Cutoff(ci_prob, float(np.round(dof * unbiased.sum(), 6)), float(np.round(dof, 6)))

    def cutoff_of(self, ci_prob: float, row: Target) -> Cutoff:
        """A sum of the coefficients gets Welch's (1947) interval, which is near its profile's."""
        here, there = (row.evaluate(self.x + step)[1] for step in (0, self.axes.sum(axis=1)))
        linear = np.allclose(here, there, 1e-9, 0) and not here[~self.axes.any(axis=1)].any()
        return replace(super().cutoff_of(ci_prob, row), symmetric=linear)

    def joint_cutoff(self, ci_prob: float, gradients: Array) -> Cutoff:
        return replace(super().joint_cutoff(ci_prob, gradients), symmetric=len(gradients) == 1)


def strata_of(likelihood: Likelihood, peak: QuadraticApproximation) -> Strata | None:
    """Return the strata, unless the model has no variance to estimate or no coefficient."""
    if not likelihood.has_strata:
        return None
    model = WorkingModel.near(likelihood, peak)
    to_basis = orthonormal_map(model.X)
    if not 0 < to_basis.shape[1] < peak.x.size:
        return None
    if not (likelihood.effect_families.size or (peak.regular and _has_one_sd(model, to_basis))):
        return _separate_regressions(model) if peak.regular else None
    if not likelihood.effect_families.size:
        # Along these the noise stays as it is, whether a gamma is written by its mean or its rate.
        steps, ratios = _scale_ratios(model)
        level = linalg.null_space([np.log(ratios[:, 0]).round(12) / steps])
        to_basis = level @ orthonormal_map(model.X @ level)
    try:
        blocks = [component.Z for component in model.components]
        estimator = model.covariance.estimator(basis := model.X @ to_basis)
        found = list(error_strata(basis, estimator, model.covariance, blocks))
        axes = to_basis @ np.linalg.cholesky(model.covariance.between(estimator))
    except (TooDenseError, np.linalg.LinAlgError):
        return None
    dimensions, spent, parts = (np.array(column, float) for column in zip(*found, strict=True))
    noise = any(one.has_noise for one in model.observed)
    dimensions[-1] = sum(one.weights.sum() for one in model.observed) if noise else np.inf
    sizes, dofs = np.diff([dimensions, dimensions - spent], prepend=0).clip(min=0)
    for i in np.flatnonzero(dofs[:-1] == 0):  # Its SD is 0, so its rows join the next stratum.
        sizes[i + 1] += sizes[i]
    values, vectors = np.linalg.eigh(parts)
    roots = to_basis @ (vectors * np.sqrt(values.clip(min=0))[:, None])
    return Strata(model.x, sizes, dofs, roots, axes)


def tested_gradients(small: Likelihood, large: Likelihood) -> Array:
    """Return the sums of the larger model's coefficients that are 0 in the smaller."""
    # At their starts the two give the rows the same weights, as they do not at their maxima.
    inner, outer = (WorkingModel(one, one.start).X for one in (small, large))
    if len(inner) != len(outer):
        return outer.T @ outer
    within, basis = (X @ orthonormal_map(X) for X in (inner, outer))
    apart = np.linalg.svd(basis.T @ within)[0][:, within.shape[1] :]
    return (basis @ apart).T @ outer


def _has_one_sd(model: WorkingModel, to_basis: Array) -> bool:
    """Is all that the mean leaves to estimate one factor, common to the rows' SDs?"""
    ratios = _scale_ratios(model)[1]
    common = np.allclose(ratios, ratios[:, :1], rtol=1e-11, atol=0)
    alone = to_basis.shape[1] == model.x.size - 1
    return bool(common and np.ptp([1, *ratios[:, 0]]) > 1e-9 and alone)


def _scale_ratios(model: WorkingModel) -> tuple[Array, Array]:
    """Return a small step in each coordinate, and the factor by which it moves each row's SD."""
    x, likelihood = model.x, model.likelihood

    def scale(one: Observed, point: Values) -> Array:
        """An SD in proportion to its mean is taken as that proportion."""
        return one.scale(point) / (one.centre(point) if facts(one.uncensored).scaled_noise else 1)

    steps = np.where(likelihood.space.is_transformed, 1e-3, 1e-6 * (1 + np.abs(x)))
    base, *moved = (
        np.concatenate([scale(one, likelihood.point(x + step)) for one in model.observed])
        for step in (0, *np.diag(steps))
    )
    return steps, np.array(moved) / base


def _separate_regressions(model: WorkingModel) -> SeparateRegressions | None:
    """Split the rows by how the parameters move their SDs, and see if anything joins the parts."""
    X, coefficients = model.X, model.X.any(axis=0)
    if not _has_linear_means(model.likelihood, coefficients):
        return None
    steps, ratios = _scale_ratios(model)
    slopes = np.log(ratios.T) / steps
    groups = np.unique(ratios[~coefficients].round(12), axis=1, return_inverse=True)[1].ravel()
    if groups.max() + 1 != np.sum(~coefficients) or slopes[:, coefficients].any():
        return None
    parts = [groups == group for group in range(groups.max() + 1)]
    sizes, ranks = np.transpose([(p.sum(), orthonormal_map(X[p]).shape[1]) for p in parts])
    if ranks.sum() != coefficients.sum() or np.any(sizes == ranks):
        return None
    # A row's information is 1 for its mean over its SD, and 2 for the log of its SD.
    information = [np.linalg.qr(np.vstack([X[p], np.sqrt(2) * slopes[p]]), "r") for p in parts]
    size = model.x.size
    padded = np.array([np.pad(R, [(0, size - len(R)), (0, 0)]) for R in information])
    root = orthonormal_map(np.concatenate(padded))
    roots = root @ (padded @ root).mT
    return SeparateRegressions(model.x, sizes, sizes - ranks, roots, orthonormal_map(X))


def _has_linear_means(likelihood: Likelihood, coefficients: Array) -> bool:
    """Is the noise normal, around means that are linear in these coordinates?"""
    factors, space = likelihood.factors, likelihood.space
    if not likelihood.structure.normal or space.is_transformed[coefficients].any():
        return False
    inputs = [factors.values[n] for n, part in space.slices.items() if coefficients[part].any()]
    return all(is_linear(mean, inputs) for mean in factors.arguments[::2])
