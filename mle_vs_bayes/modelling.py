"""What a model file needs beyond PyMC: readers of data, default priors, and a way to predict.

The built-in models use nothing else of ours but the top level, so a model of your own can do all
that they do.
"""

from mle_vs_bayes.annotation import Design, Predictor, Term
from mle_vs_bayes.inputs.columns.categories import codes
from mle_vs_bayes.inputs.columns.censoring import (
    follow_up,
    status_column,
    statuses,
    unreached_median,
)
from mle_vs_bayes.inputs.columns.counts import (
    read_candidates,
    read_draws,
    read_flips,
    successes_and_trials,
)
from mle_vs_bayes.inputs.columns.events import events, outcomes
from mle_vs_bayes.inputs.columns.select import (
    amounts,
    choose_column,
    counts,
    numbers,
    without_missing,
)
from mle_vs_bayes.inputs.columns.two_groups import TwoGroups, read_two_counts, read_two_groups
from mle_vs_bayes.inputs.distributions import OrderedLogit, Weibull
from mle_vs_bayes.inputs.formulas.classes import read_classes
from mle_vs_bayes.inputs.formulas.curves import Curve, read_curve
from mle_vs_bayes.inputs.formulas.design import ModelMatrices, read_design
from mle_vs_bayes.inputs.formulas.ratings import read_ratings
from mle_vs_bayes.inputs.group_effects import group_effects
from mle_vs_bayes.inputs.prior_scales import (
    alpha_scale,
    amount_scales,
    class_scales,
    curve_scales,
    linear_scales,
    location_scale,
    log_scales,
    logit_scales,
    noise_scale,
    residual_scale,
    shape_scale,
)
from mle_vs_bayes.results.comparison import Meaning
