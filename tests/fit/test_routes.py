"""The route that each built-in model takes. Any other gives the same answers, far more slowly."""

import numpy as np
import pandas as pd
import pytest

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.backend.machine_code import taped_density
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.inputs.model_files.catalogue import built_in_names
from mle_vs_bayes.results.settings import Settings

BUILT_IN = {
    "classifier": "tape",
    "coin": "tape",
    "curve": "least squares, tape",
    "errors-in-variables": "tape",
    "gamma": "tape",
    "linear": "QR, tape",
    "logistic": "tape",
    "meta-analysis": "NormalIntegral",
    "negative-binomial": "tape",
    "normal": "QR, tape",
    "ordinal": "tape",
    "poisson": "tape",
    "proportions": "tape",
    "robust": "tape",
    "survival": "tape",
    "two-groups": "tape",
    "urn": "EnumeratedPosterior",
}


def route(model):
    with fitting():
        pipeline = prepare(model, Settings())
        likelihood, density = pipeline.likelihood, pipeline.density
        size = density.space.size
        if likelihood.latent:
            return type(likelihood.integral).__name__
        if not size:
            return type(density).__name__
        native = density.native.model(np.zeros(size), np.eye(size), None, likelihood.data)
    steps = ["QR" if likelihood.reduced else "least squares"] * bool(likelihood.noise)
    return ", ".join([*steps, "tape" if native.compiled_logp_func is taped_density() else "Numba"])


def test_each_built_in_model_takes_its_fast_route():
    assert {name: route(mvb.build(name)) for name in built_in_names()} == BUILT_IN


@pytest.mark.parametrize(
    ("name", "formula", "integral"),
    [
        ("linear", "y ~ x + (1 + x | g)", "NormalIntegral"),
        ("linear", "y ~ x + (1 | g) + (1 | h)", "NormalIntegral"),
        ("poisson", "y ~ x + (1 | g)", "QuadratureIntegral"),
        ("poisson", "y ~ x + (1 + x | g)", "QuadratureIntegral"),
        ("poisson", "y ~ x + (1 | g) + (1 | h)", "LaplaceIntegral"),
        ("gamma", "y + 1 ~ x + (1 | g)", "QuadratureIntegral"),
        ("ordinal", "y ~ x + (1 | g)", "QuadratureIntegral"),
        ("ordinal", "y ~ x + (1 | g) + (1 | h)", "LaplaceIntegral"),
    ],
)
def test_each_kind_of_group_term_gets_its_integral(name, formula, integral):
    rng, row = np.random.default_rng(0), np.arange(60)
    data = pd.DataFrame(
        {"y": rng.poisson(4, 60), "x": rng.normal(size=60), "g": row // 10, "h": row % 5}
    )
    assert route(mvb.build(name, data, formula=formula)) == integral
