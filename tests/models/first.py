"""What the tests of the first analyses share."""

from pathlib import Path

import pandas as pd

import mle_vs_bayes as mvb
from mle_vs_bayes.fit.context import fitting
from mle_vs_bayes.fit.pipeline import prepare
from mle_vs_bayes.fit.predictive.checks import check_fit
from mle_vs_bayes.results.settings import Settings

ENDS = ["ci_lb", "ci_ub"]


def sample(name):
    return pd.read_csv(Path(__file__).with_name("samples") / f"{name}.csv")


def compared(name, *data, **options):
    asked = {key: options.pop(key) for key in ("focus", "null") if key in options}
    return mvb.compare(mvb.build(name, *data, **options), progress=False, **asked)


def checks_of(model):
    with fitting():
        pipeline = prepare(model, Settings())
        return check_fit(pipeline.likelihood, pipeline.maximise(intervals=False), 1)
