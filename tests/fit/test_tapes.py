"""A tape and Numba's code each give what NumPy does."""

import ctypes

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.gradient import pushforward
from pytensor.graph import vectorize_graph
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from scipy import special

from mle_vs_bayes.fit.backend import recorder
from mle_vs_bayes.fit.backend.functions import UndefinedError, function
from mle_vs_bayes.fit.backend.graphs import stabilised
from mle_vs_bayes.fit.backend.numpy_mode import ONCE
from mle_vs_bayes.fit.backend.objective import Objective
from mle_vs_bayes.fit.backend.repeated import OverRows, Repeated
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.model.priors.replacement import with_priors
from mle_vs_bayes.fit.pipeline import likelihood_of
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.results.settings import Settings

UNARY = (
    "neg abs sign floor sqr sqrt reciprocal exp expm1 log log1p log1mexp sigmoid softplus sin cos "
    "tan tanh isnan isinf gammaln psi erf erfc erfcx"
)
BINARY = "add sub mul true_div pow maximum minimum lt le gt ge eq neq gammainc ive second"
PLAIN = Mode("py", "fast_compile")
AWKWARD = np.array(
    [-np.inf, -800, -30, -1, -1e-20, 0, 1e-300, 0.3, 1, 2.5, 40, 800, np.inf, np.nan]
)


def by_tape(compiled, *arrays):
    tape = compiled.tape(arrays, len(arrays))
    return tape and tape(arrays)


def assert_same(inputs, outputs, *points):
    with fitting():
        compiled = function(inputs, outputs, mode=ONCE)
        for point in points:
            pairs = zip(outputs, by_tape(compiled, *point), compiled(*point), strict=True)
            for graph, ours, theirs in pairs:
                np.testing.assert_allclose(ours, theirs, 1e-13, err_msg=str(graph), strict=True)


def test_each_operation_agrees_on_awkward_numbers():
    x, y = pt.dcol("x"), pt.drow("y")
    outputs = [getattr(pt, name)(x) for name in UNARY.split()]
    outputs += [getattr(pt, name)(x, y) for name in BINARY.split()]
    outputs += [
        (x > 0) & (y > 0),
        (x > 0) * (y > 0),
        (x > 0) | ~(y > 0),
        pt.switch(x, y, 2),
        pt.clip(x, -1, 2),
    ]
    assert_same([x, y], outputs, (AWKWARD[:, None], AWKWARD[None]))


def test_each_operation_has_the_slope_that_pytensor_gives():
    v = pt.dmatrix("v")
    x, y = v[0], v[1]
    known = [name for name in UNARY.split() if name not in ("gammaln", "erf", "erfc", "erfcx")]
    outputs = [getattr(pt, name)(x) for name in known]
    outputs += [getattr(pt, n)(x, y) for n in BINARY.split() if n not in ("gammainc", "ive")]
    outputs += [pt.switch(x > 0, pt.log(x), y**2), pt.clip(x, -1, 2), x**3, pt.log1mexp(-x)]
    stacked = pt.stack([output.astype(float) for output in outputs]).ravel()
    rng, grid = np.random.default_rng(0), np.array([-30, -1.5, -1e-9, 1e-12, 0.3, 2.5, 40, 300])
    point = np.array([grid, np.roll(grid, 3) / 7])
    direction = rng.normal(size=point.shape)
    with fitting():
        ours = Repeated([v], stacked).given().linearised(point)(direction.ravel())
        symbolic = pushforward(stabilised(stacked), v, pt.constant(direction))
        values, theirs = function([v], [stacked, symbolic])(point)
    # The tape leaves digamma's slope at negative numbers to the graph.
    defined = np.isfinite(values + theirs) & np.isfinite(ours)
    assert np.sum(np.isfinite(values + theirs) & ~defined) == 2
    np.testing.assert_allclose(ours[defined], theirs[defined], rtol=1e-11, atol=1e-15)


@pytest.mark.parametrize("longest", [recorder.LONGEST, 0], ids=["tape", "graph"])
def test_curvature_is_exact_with_or_without_a_slope_on_the_tape(longest, monkeypatch):
    monkeypatch.setattr(recorder, "LONGEST", longest)
    x, point = pt.dvector("x"), np.array([0.7, 3.0])
    a, b = point
    cases = {
        pt.gammaln(x[0]) * x[1]: [
            [special.polygamma(1, a) * b, special.psi(a)],
            [special.psi(a), 0],
        ],
        pt.erf(x[0]) * x[1] ** 2: [
            [-4 * a * b**2 * np.exp(-(a**2)) / np.pi**0.5, 4 * b * np.exp(-(a**2)) / np.pi**0.5],
            [4 * b * np.exp(-(a**2)) / np.pi**0.5, 2 * special.erf(a)],
        ],
    }
    with fitting():
        for graph, hessian in cases.items():
            logp = Objective(graph, x, [], max_step=np.full(2, np.inf)).logp(data={})
            found = [-logp.neg_hvp(point, axis) for axis in np.eye(2)]
            np.testing.assert_allclose(found, hessian, rtol=1e-13)


def test_categories_are_drawn_as_pytensor_draws_them():
    p = np.random.default_rng(0).dirichlet(np.ones(4), size=50)
    for chances, size in ((p, None), (p, (3, 50)), (p[0], None), (p[0], (7,))):
        draw = pm.Categorical.dist(chances, size=size)
        ours, theirs = (function([], draw, mode=mode, seed=1)() for mode in (ONCE, PLAIN))
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_an_inner_graph_is_evaluated_for_all_draws_at_once():
    x, draws = pt.dmatrix("x"), np.random.default_rng(0).normal(0, 500, size=(6, 2, 3))
    batch = pt.dtensor3("batch")
    graph = vectorize_graph(pt.logsumexp(x, axis=1), {x: batch})
    (found,) = by_tape(function([batch], graph), draws)  # A tape has no loops.
    np.testing.assert_allclose(found, special.logsumexp(draws, axis=2), 1e-14)


def test_vectors_are_joined_and_indexed_for_all_draws_at_once():
    x, draws, index = pt.dvector(), pt.dmatrix(), np.array([0, 3, 3, -1, 1])
    picked = pt.concatenate([np.zeros(1), x.cumsum(), np.ones(2)])[pytensor.shared(index)]
    compiled = function([draws], vectorize_graph(picked, {x: draws}))
    nodes = compiled._compiled.maker.fgraph.apply_nodes
    assert not any(isinstance(node.op, Blockwise) for node in nodes)
    rows, one = np.random.default_rng(0).normal(size=(6, 3)), function([x], picked)
    assert compiled(rows) == pytest.approx(np.array([one(row) for row in rows]))


def test_trigamma_is_exact_for_positive_numbers():
    x, points = pt.dvector("x"), np.geomspace(1e-8, 1e12, 200)
    (found,) = by_tape(function([x], pt.polygamma(1, x)), points)
    assert found == pytest.approx(special.polygamma(1, points), rel=1e-14, abs=0)


def test_indexing_sums_and_products_agree_with_their_gradients_as_shapes_and_indices_change():
    m, index = pt.dmatrix("m"), pt.lvector("index")
    lower = pt.tril(m[:3, :3]) + 5 * pt.eye(3)
    values = [
        m[index] * m[::-1][index, 1, None],
        m[index].inc(m[0]),
        m[1:, 0].set(2 * m[1:, 1]),
        pt.concatenate([m.T.ravel(), pt.stack([m.sum(), m.max(), m[0].prod()])]),
        (m @ m.T)[index] @ m[:, 0],
        m[None] @ pt.stack([m.T, m.T**2]),
        pt.cumsum(m, axis=1) + pt.special.softmax(m, axis=0) + pt.logsumexp(m),
        pt.linalg.cholesky(lower @ lower.T) + pt.linalg.cholesky(lower.T @ lower, lower=False),
        pt.linalg.solve_triangular(lower, m[:, :3], lower=True, b_ndim=1),
        pt.linalg.solve_triangular(lower.T, m[:3], lower=False, unit_diagonal=True),
        pt.linalg.cho_solve((lower, True), m[0, :3])
        + pt.linalg.cho_solve((lower.T, False), m[:3, :3]),
    ]
    gradient = pt.grad(sum(pt.sum(pt.sin(v)) for v in values[:3] + values[4:]), m)
    outputs = [
        *values,
        gradient,
        pt.all(m > -1, axis=0),
        pt.any(m > 1),
        pt.linalg.cholesky(-lower),
        (m > 0).sum(),
        m[:0].sum(),
    ]
    rng = np.random.default_rng(0)
    sizes = [(3, 3, 1), (3, 3, 1), (4, 5, 11), (4, 5, 11), (7, 3, 1)]
    assert_same(
        [m, index], outputs, *((rng.normal(size=s[:2]), rng.integers(-3, 3, s[2])) for s in sizes)
    )


def test_numpy_gives_the_same_on_long_arrays_and_after_our_own_rewrites():
    x, y, index = pt.dmatrix("x"), pt.lvector("y"), np.arange(len(AWKWARD) * 40) % 3
    density = stabilised(pm.logp(pm.Bernoulli.dist(logit_p=x[:, 0]), y))
    outputs = [pt.softplus(x), pt.sigmoid(x), x.sum(axis=1), pt.ones((3, 2))[index].inc(pt.tanh(x))]
    first = np.tile(AWKWARD[:-1], 44)[: len(index)]
    points, events = np.c_[first, np.tile(AWKWARD, 40)], index % 2
    with fitting():
        found = function([x, y], [*outputs, density])(points, events)
        expected = [np.logaddexp(0, points), special.expit(points), points.sum(axis=1)]
        expected += [1 + np.array([np.tanh(points[i::3]).sum(axis=0) for i in range(3)])]
        expected += [special.log_expit((2 * events - 1) * first)]
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-13)


def test_no_common_operation_is_left_to_pytensors_loop_over_the_elements():
    x, y = pt.dcol("x"), pt.drow("y")
    outputs = [getattr(pt, name)(x) for name in UNARY.split()]
    outputs += [getattr(pt, name)(x, y) for name in BINARY.split()]
    outputs += [pt.clip(x, y, 2), pt.switch(x > 0, x, y)]
    points = AWKWARD[:, None], AWKWARD[None]
    with fitting():
        for output in outputs:
            direct = pytensor.function([x, y], output, ONCE, on_unused_input="ignore")
            plain = pytensor.function([x, y], output, PLAIN, on_unused_input="ignore")
            assert not any(isinstance(node.op, Elemwise) for node in direct.maker.fgraph.toposort())
            np.testing.assert_allclose(direct(*points), plain(*points), 1e-13, err_msg=str(output))


def test_what_a_tape_cannot_hold_is_left_to_numpy():
    x, k = pt.dvector("x"), pt.lscalar("k")
    with fitting():
        for graph, size in ((pt.sort(x), 3), (x[pt.argmax(x)], 3), (pt.outer(x, x), 400)):
            compiled, point = function([x], graph), np.cos(np.arange(size))
            assert by_tape(compiled, point) is None
            assert np.array_equal(Repeated([x], graph).given()(point), compiled(point))
        with pytest.raises(UndefinedError):
            Repeated([x, k], x[k], numpy_calls=0).given(np.array(2))(np.zeros(2))


@pytest.mark.parametrize("longest", [recorder.LONGEST, 0], ids=["tape", "numba"])
def test_numpy_and_its_successor_agree_across_the_switch(longest, monkeypatch):
    monkeypatch.setattr(recorder, "LONGEST", longest)
    x = pt.dvector("x")
    tiered, point = (
        Repeated([x], pt.softplus(x) * x + 1, numpy_calls=1).given(),
        np.array([-800, 0.5, 800]),
    )
    for found in (tiered(point), tiered(point)):
        assert found == pytest.approx(np.logaddexp(0, point) * point + 1)


@pytest.mark.parametrize("longest", [recorder.LONGEST, 0], ids=["tape", "numba"])
@pytest.mark.parametrize("stretch", [0.0, 0.3])
def test_the_samplers_machine_code_is_the_same_density(longest, stretch, monkeypatch):
    monkeypatch.setattr(recorder, "LONGEST", longest)
    rng = np.random.default_rng(0)
    design, group = rng.normal(size=(12, 2)), np.arange(12) % 2
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, [1.234567, 2], shape=2)
        rate = pt.exp(pm.Data("X", design) @ beta) + pm.HalfNormal("floor", 1, shape=2)[group]
        pm.Poisson("y", rate, observed=rng.poisson(3, 12))
    centre, factor, z = rng.normal(size=4), rng.normal(size=(4, 4)) / 3, rng.normal(size=4)
    jacobian, w = np.cosh(stretch * z), np.sinh(stretch * z) / stretch if stretch else z
    with fitting():
        likelihood = likelihood_of(model, Settings())
        density = LogPosterior(likelihood, with_priors(likelihood.factors, {}))
        value, gradient = density.sum_over_states().evaluate(centre + factor @ w)
        native = density.native.model(centre, factor, None, likelihood.data, stretch)
    value += np.log(jacobian).sum()
    gradient = gradient @ factor * jacobian + stretch * np.tanh(stretch * z)
    slope, height = np.empty(4), np.empty(1)
    arrays = z, slope, height, native.user_data
    pointers = [a.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for a in arrays]
    assert native.compiled_logp_func.ctypes(4, *pointers) == 0
    assert [*height, *slope] == pytest.approx([value, *gradient])
    z *= 1e6
    assert native.compiled_logp_func.ctypes(4, *pointers) == 1


@pytest.mark.parametrize("seed", range(5))
def test_a_specialised_tape_is_shorter_and_gives_the_same(seed):
    rng = np.random.default_rng(seed)
    b, X, y = pt.dvector("b"), pt.dmatrix("X"), pt.dvector("y")
    terms = y * (X @ b) - pt.exp(X @ b) - pt.gammaln(y + pt.exp(b[0]))
    total = pt.switch(y >= 0, terms, -np.inf).sum()
    held = [rng.integers(0, 2, (40, 3)).astype(float), rng.poisson(2, 40).astype(float)]
    with fitting():
        compiled = function([b, X, y], [total, pt.grad(total, b)], mode=ONCE)
        whole, special = (compiled.tape([np.zeros(3), *held], varying) for varying in (3, 1))
        assert special.length < whole.length / 2
        for point in rng.normal(size=(5, 3)):
            for ours, theirs in zip(special([point]), compiled(point, *held), strict=True):
                np.testing.assert_allclose(ours, theirs, 1e-11)


@pytest.mark.parametrize(("distinct", "columns", "taped"), [(10, 3, True), (5000, 40, False)])
def test_many_rows_have_a_tape_where_they_repeat(distinct, columns, taped):
    b, rng = pt.dvector("b"), np.random.default_rng(0)
    X = pytensor.shared(rng.normal(size=(distinct, columns))[np.arange(5000) % distinct])
    total = pm.logp(pm.NegativeBinomial.dist((X @ b).exp(), 2.0), rng.poisson(2, 5000)).sum()
    with fitting():
        objective = Objective(total, b, [], max_step=np.full(columns, np.inf))
        held = objective.value_and_gradient.given(*objective.hoisted({}))
        assert bool(held.tape(np.zeros(columns))) == taped


def test_a_tape_does_not_depend_on_the_point_at_which_it_was_specialised():
    x, weights = pt.dvector("x"), pt.dvector("weights")
    with fitting():
        compiled = function([x, weights], [pt.exp(weights * pt.exp(x) + 1).sum()], mode=ONCE)
        tape = compiled.tape([np.full(2, 1000.0), np.array([0.0, 2.0])], 1)
        assert tape([np.zeros(2)])[0] == pytest.approx(np.exp(1) + np.exp(3))


@pytest.mark.parametrize("distinct", [3, 2000])
def test_a_sum_over_rows_is_the_same_by_a_tape_or_in_two_stages(distinct):
    rng, x = np.random.default_rng(0), pt.dvector()
    column, group = rng.normal(size=distinct)[np.arange(2000) % distinct], np.arange(2000) % 3
    effects = pt.stack([x[0], x[1] * x[0], pt.exp(x[2])])
    eta = effects[pytensor.shared(group)] + x[1] * column
    output = pt.sum(pt.softplus(eta) * eta - eta**2) - x @ x + pt.sum(eta * x[:2].shape[0])
    points, one = rng.normal(size=(70, 3)), function([x], output)
    found = OverRows(x, output, 2000).given({})(points)
    assert found == pytest.approx([float(one(point)) for point in points], rel=1e-12)


def test_numpy_scatters_a_batch_and_never_returns_an_input_from_a_switch():
    rng, x, index = np.random.default_rng(0), pt.dmatrix(), np.arange(900) % 7 - 2
    rows = rng.uniform(1, 2, (9, 900))
    outputs = [
        pt.zeros((9, 7))[:, index].inc(x),
        *(pt.where(x > edge, x, pt.exp(x)) for edge in (0, 1.5, 3)),
    ]
    sums, *chosen = function([x], outputs)(rows)
    assert sums == pytest.approx(rows @ np.eye(7)[index])
    for edge, found in zip((0, 1.5, 3), chosen, strict=True):
        assert found == pytest.approx(np.where(rows > edge, rows, np.exp(rows)))
        assert not np.shares_memory(found, rows)
