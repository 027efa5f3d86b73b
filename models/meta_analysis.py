"""Random-effects meta-analysis.

Each study estimates a true effect of its own, with a standard error that is taken as known. The
true effects are normal around mu, with standard deviation tau, which says how much the studies
really differ. With moderators, a weighted sum of the terms takes the place of mu, and tau says how
much the studies differ beyond that.

Notes
-----
The MLE is that of metafor's `rma` with `method = "ML"`. `effects()` has each study's `true_effect`.
With moderators, the rows are `Intercept`, the terms and `tau`.
"""

import numpy as np
import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def meta_analysis(
    y: np.ndarray, se: np.ndarray, studies: list[str], design: modelling.ModelMatrices | None = None
) -> pm.Model:
    with pm.Model(coords={"study": studies}) as model:
        if design is None:
            mu = pm.Normal("mu", 0, modelling.location_scale(np.hypot(y, se)))
        else:
            model.add_coord("term", design.terms)
            beta = pm.Normal("beta", 0, modelling.linear_scales(design, se), dims="term")
            mu = pm.Deterministic("expected", pm.Data("X", design.X) @ beta)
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
    data: pd.DataFrame,
    *,
    effect: str = "effect",
    se: str = "se",
    label: str | None = None,
    formula: str | None = None,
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
    formula
        Moderators, as in "~ dose + design". A left side takes the place of --effect.
    """
    if se.casefold() in ("v", "vi", "var", "variance"):
        raise mvb.InputError(
            f"--se takes standard errors, and {se!r} is the usual name for variances. Give a "
            "column of their square roots, or rename this one if it holds standard errors."
        )
    design, errors = None, modelling.numbers(modelling.choose_column(data, se))
    if formula is None:
        y = modelling.numbers(modelling.choose_column(data, effect))
    else:
        design = _moderators(data, formula, effect, se)
        y, effect = design.response.reindex(data.index), str(design.response.name)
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
    model = meta_analysis(y[used].to_numpy(), errors[used].to_numpy(), names[used].tolist(), design)
    notes = [f"The estimates are in the column {effect}, and their standard errors in {se}."]
    if design is not None:
        design.annotate(model, observed=y[used].to_numpy(), notes=notes)
        meanings = {"tau": "the SD between like studies"}
        mvb.annotate(model, kind="Random-effects meta-regression", meanings=meanings)
        return mvb.annotate(model, var_names=["beta", "tau"], latent=["z"])
    return mvb.annotate(
        model,
        labels={"y": [effect]},
        notes=notes,
        var_names=["mu", "tau"],
        latent=["z"],
        meanings={
            "mu": modelling.Meaning("the pooled effect", effect=True),
            "tau": "the SD between studies",
        },
        design=modelling.Design("y", {"mu": 1}, extras={"se": "se"}),
        rows_used=int(used.sum()),
        row_labels=data.index[used],
        rows_dropped=int((~used).sum()),
        priors_from_data=True,
    )


def _moderators(data: pd.DataFrame, formula: str, effect: str, se: str) -> modelling.ModelMatrices:
    if "~" not in formula.strip().removeprefix("~"):
        formula = f"`{effect}` ~ {formula.strip().removeprefix('~')}"
    design = modelling.read_design(data, formula, extras={"se": se}, reserved=["tau"])
    if effect not in ("effect", design.response.name):
        raise mvb.InputError(
            f"--effect is {effect}, but the formula is for {design.response.name}."
        )
    if len(design.X) <= len(design.terms):
        raise mvb.InputError(
            f"{len(design.X):,} studies cannot estimate {len(design.terms):,} coefficients and "
            "also how much the studies differ. Use fewer moderators."
        )
    return design
