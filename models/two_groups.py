"""The means of two groups.

Each group's values are independent and normal, with a mean of its own. The difference is the second
group's mean less the first's. By default each group has its own standard deviation too, which gives
Welch's t test. With one for both it is Student's, and with matched pairs the paired t test.

Notes
-----
The labels are in sorted order unless `--reference` names the first. A difference of 0 is tested
unless `--null` asks for something else.

`effect_size` is the difference over the root mean square of the two SDs; with `--equal-sd`, over
the one `sd`; and with `--pairs`, over the SD of the differences. Incomplete pairs are left out and
counted.

The report gives each group's n, mean and usual SD. The rows for SDs are MLEs, which divide by n, so
in a small sample `effect_size` is a little above Cohen's d. To set a prior on the means, use
`difference` and the first group's `mean`.
"""

import numpy as np
import pandas as pd
import pymc as pm

import mle_vs_bayes as mvb
from mle_vs_bayes import modelling


def two_groups(y: np.ndarray, second: np.ndarray, labels: list[str], *, equal_sd: bool) -> pm.Model:
    (location,), (spread,) = modelling.class_scales(y[:, None], second)
    reach = spread / second.std()
    with pm.Model(coords={"group": labels}) as model:
        difference = pm.Normal("difference", 0, reach)
        first_mean = pm.Normal("first_mean", 0, location + reach)
        pm.Deterministic("second_mean", first_mean + difference)
        sd = pm.HalfNormal("sd", spread, dims=None if equal_sd else "group")
        pm.Deterministic("effect_size", difference / pm.math.sqrt(pm.math.mean(sd**2)))
        in_second = pm.Data("second", second)
        expected = pm.Deterministic("expected", first_mean + difference * in_second)
        noise = sd if equal_sd else pm.math.where(in_second > 0, sd[1], sd[0])
        pm.Normal("y", expected, noise, observed=pm.Data("response", y))
    return model


def paired(differences: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        difference = pm.Normal("difference", 0, modelling.location_scale(differences))
        sd = pm.HalfNormal("sd", modelling.noise_scale(differences))
        pm.Deterministic("effect_size", difference / sd)
        pm.Normal("y", difference, sd, observed=pm.Data("response", differences))
    return model


EXAMPLE = {"column": "weight", "group": "feed"}
SOURCE = """The weights in grams at six weeks of 22 chicks that were fed horsebean or linseed, two
of six feeds in one experiment. From Biometrika 35 (1948), page 214, by way of R's datasets
package."""


def build(
    data: pd.DataFrame,
    *,
    column: str | None = None,
    group: str | None = None,
    equal_sd: bool = False,
    pairs: str | None = None,
) -> pm.Model:
    """Build the model on a table with a row for each measurement.

    Parameters
    ----------
    column
        The column of measurements.
    group
        The column with two labels. The difference is the later in sorted order, less the earlier.
    equal_sd
        Give both groups one standard deviation, as Student's pooled t test does.
    pairs
        For matched rows, such as a person before and after, the column that names each pair.
    """
    if equal_sd and pairs is not None:
        raise mvb.InputError("With --pairs there is one SD, that of the differences, to estimate.")
    both = modelling.read_two_groups(data, column, group, pairs=pairs)
    (a, b), y = both.labels, both.values.to_numpy()
    column, group = str(both.values.name), str(both.groups.name)
    parts = dict(zip(both.labels, both.split(y), strict=True))
    notes = [_described(f"Where {group} is {label}", part) for label, part in parts.items()]
    common = {
        "notes": [*notes, *both.notes],
        "response": column,
        "focus": "difference",
        "null": {"difference": 0},
        "meanings": {"difference": modelling.Meaning(predictor=group, level=b, reference=a)},
        "rows_used": len(y),
        "rows_dropped": both.dropped,
        "priors_from_data": True,
    }
    if pairs is not None:
        return mvb.annotate(
            paired(parts[b] - parts[a]),
            kind="Paired t test",
            labels={"y": [f"{column}, {b} less {a}"]},
            var_names=["difference", "sd", "effect_size"],
            design=modelling.Design("y", {"difference": 1}, noise=("sd",)),
            row_labels=both.values.index[both.second == 1],
            counts={"pair": len(y) // 2},
            **common,
        )
    for label, part in parts.items():
        if not (equal_sd or np.ptp(part)):
            raise mvb.InputError(
                f"Where {group} is {label!r}, {column} has only the value {part[0]:g}, so that "
                "group's SD cannot be estimated. Give --equal-sd to use one SD for both groups."
            )
    terms = (
        modelling.Term("1", (f"mean[{a}]",), intercept=True),
        modelling.Term(group, ("difference",), factors=(group,), columns=(group,)),
    )
    design = modelling.Design(
        "y",
        {"first_mean": 1, "difference": "second"},
        terms=terms,
        predictors=(group,),
        noise=("sd",),
    )
    return mvb.annotate(
        two_groups(y, both.second, both.labels, equal_sd=equal_sd),
        kind="Student's t test" if equal_sd else "Welch's t test",
        labels={"first_mean": [f"mean[{a}]"], "second_mean": [f"mean[{b}]"], "y": [column]},
        var_names=["difference", "first_mean", "second_mean", "sd", "effect_size"],
        design=design,
        predictor=both.predictor(column, y, outcome="y"),
        row_labels=both.values.index,
        **common,
    )


def _described(subject: str, values: np.ndarray) -> str:
    if len(values) == 1 or not (sd := values.std(ddof=1)):
        return f"{subject}: n = {len(values):,}, mean {values.mean():.6g}."
    places = max(2 - int(np.floor(np.log10(sd))), 0)  # Three figures of the SD.
    return f"{subject}: n = {len(values):,}, mean {values.mean():.{places}f}, SD {sd:.{places}f}."
