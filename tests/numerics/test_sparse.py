import numpy as np
import pytest
from scipy import sparse, special, stats

from mle_vs_bayes.numerics.differences import by_differences
from mle_vs_bayes.numerics.quadrature import NODES, rule, rule_between_walls
from mle_vs_bayes.numerics.sparse.cholesky import Elimination
from mle_vs_bayes.numerics.sparse.patterns import TooDenseError, dependence


def design(kind, rng):
    rows = np.arange(900)
    columns = {
        "chain": [rows % 299, rows % 299 + 1],
        "blocks": [3 * (rows % 100) + k for k in range(3)],
        "nested": [rows % 270, 270 + rows % 30],
        "crossed": [rng.integers(250, size=900), rng.integers(250, 300, size=900)],
    }[kind]
    places = np.tile(rows, len(columns)), np.concatenate(columns)
    return sparse.csr_array((rng.normal(size=len(places[0])), places), shape=(900, 300))


KINDS = ["chain", "blocks", "nested", "crossed"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_factor_agrees_with_dense_algebra(kind):
    rng = np.random.default_rng(1)
    Z = design(kind, rng)
    matrix = Z.T @ Z + sparse.eye_array(300)
    lower, dense = sparse.tril(matrix).tocoo(), matrix.toarray()
    plan = Elimination(300, *lower.coords)
    factor, inverse = plan.factor(plan.assemble(lower.data)), np.linalg.inv(dense)
    assert plan.stages
    assert factor.log_det == pytest.approx(np.linalg.slogdet(dense)[1])
    assert factor.solve(right := rng.normal(size=300)) == pytest.approx(inverse @ right)
    assert factor.inverse[plan.places] == pytest.approx(inverse[lower.coords])
    root = np.array([factor.correlate(axis) for axis in np.eye(300)])
    np.testing.assert_allclose(root.T @ root, inverse, atol=1e-12)
    with np.errstate(invalid="ignore"):
        assert plan.factor(plan.assemble(-lower.data)) is None


@pytest.mark.parametrize("kind", KINDS)
def test_a_pattern_is_found_in_far_fewer_calls_than_inputs(kind):
    Z, calls = design(kind, np.random.default_rng(2)), []

    def changed(moved):
        calls.append(moved)
        return Z @ moved != 0

    pattern, colours = dependence(changed, np.arange(300) // 250, 8)
    assert np.array_equal(pattern.toarray(), Z.toarray() != 0)
    assert (pattern.astype(int) @ np.eye(colours.max() + 1)[colours]).max() == 1
    assert len(calls) < 80


def test_a_dense_pattern_is_refused():
    with pytest.raises(TooDenseError):
        dependence(lambda moved: np.cumsum(moved) != 0, np.zeros(10_000, dtype=int), 8)


def test_fine_rules_integrate_a_long_tail():
    x, logs = rule(NODES[-2])
    with np.errstate(over="ignore"):
        found = special.logsumexp(logs + 0.3 * x[:, 0] - np.exp(x[:, 0]))
    assert found == pytest.approx(special.gammaln(0.3), abs=1e-9)


@pytest.mark.parametrize("steepness", [0.1, 3, 30, 1e3, 1e6])
def test_a_normal_density_is_integrated_between_walls_of_any_steepness(steepness):
    rng = np.random.default_rng(0)
    left, right = -rng.exponential(2, 50), rng.exponential(2, 50)
    shrunk = steepness / np.hypot(1, steepness)

    def one_wall(x):
        return stats.norm.logpdf(x) + special.log_ndtr(steepness * (right - x))

    def two_walls(x):
        inside = special.ndtr(steepness * (right - x)) - special.ndtr(steepness * (left - x))
        return stats.norm.logpdf(x) + np.log(inside + 1e-300)

    for logp, lower in ((one_wall, -np.inf), (two_walls, left)):
        x, logs = rule_between_walls(logp, 171)
        exact = special.ndtr(shrunk * right) - special.ndtr(shrunk * lower)
        assert special.logsumexp(logs + logp(x), axis=0) == pytest.approx(np.log(exact), abs=3e-5)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_differences_find_the_curvature_in_any_units(unit):
    logp = by_differences(
        lambda x: (-np.cosh(x / unit)[0], -np.sinh(x / unit) / unit), np.array([np.inf])
    )
    assert logp.neg_hvp(np.array([unit]), np.ones(1)) == pytest.approx(np.cosh(1) / unit**2)
