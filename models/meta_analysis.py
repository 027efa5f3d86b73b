"""Random-effects meta-analysis.

Each study estimates a true effect of its own, with a standard error that is taken as known. The
true effects are normal around mu, with standard deviation tau, which says how much the studies
really differ.
"""

import numpy as np
import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def meta_analysis(y: np.ndarray, se: np.ndarray, studies: list[str]) -> pm.Model:
    with pm.Model(coords={"study": studies}) as model:
        mu = pm.Normal("mu", 0, modelling.location_scale(np.hypot(y, se)))
        tau = pm.HalfNormal("tau", np.hypot(modelling.noise_scale(y), modelling.location_scale(se)))
        z = pm.Normal("z", dims="study")
        true_effect = pm.Deterministic("true_effect", mu + tau * z, dims="study")
        pm.Normal("y", true_effect, pm.Data("se", se), observed=pm.Data("response", y))
    return model


EXAMPLE = {"effect": "effect", "se": "se", "label": "school"}
SOURCE = """The effect of coaching on verbal SAT scores, with its standard error, in randomised
experiments at eight American high schools. From D. Rubin (1981), Journal of Educational Statistics
6, as rounded in A. Gelman and others, Bayesian Data Analysis."""


def build(
    data: pd.DataFrame, *, effect: str = "effect", se: str = "se", label: str | None = None
) -> pm.Model:
    """Build the model on a table with a row for each study.

    Parameters
    ----------
    effect
        The column of estimates, on a scale where they are about normal, such as log risk ratios.
    se
        The column of their standard errors, not their variances.
    label
        The column that names the studies. By default they are numbered.
    """
    y, errors = (modelling.numbers(modelling.choose_column(data, name)) for name in (effect, se))
    used = (y.notna() & errors.notna()).to_numpy()
    if (wrong := errors[used & (errors <= 0)]).size:
        raise mvb.InputError(
            f"Column {se!r} has {wrong.iloc[0]:g} in {data.index.name or 'row'} {wrong.index[0]}, "
            "but a standard error must be above 0."
        )
    if used.sum() < 2:
        raise mvb.InputError(
            f"How much studies differ can be estimated only from two or more, and there is "
            f"{'only one' if used.any() else 'none'} with both {effect!r} and {se!r}."
        )
    names = pd.Series(np.arange(1, len(data) + 1)).astype("str")
    if label is not None:
        given = pd.Series(modelling.codes(modelling.choose_column(data, label)).astype("str").array)
        # A label that is missing or repeated gets its row's number.
        names = given.mask(given.duplicated(keep=False), given + " #" + names).fillna("#" + names)
    return mvb.annotate(
        meta_analysis(y[used].to_numpy(), errors[used].to_numpy(), names[used].tolist()),
        labels={"y": [effect]},
        notes=[f"The estimates are in the column {effect}, and their standard errors in {se}."],
        var_names=["mu", "tau"],
        latent=["z"],
        meanings={"mu": "the pooled effect", "tau": "the SD between studies"},
        design=modelling.Design("y", {"mu": 1}, extras={"se": "se"}),
        rows_used=int(used.sum()),
        row_labels=data.index[used],
        rows_dropped=int((~used).sum()),
        priors_from_data=True,
    )
