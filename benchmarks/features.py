"""Time every feature, small and large, through the command line and Python. Use an idle machine.

    python benchmarks/features.py [NAME ...]

The command is timed as a whole process that writes its report. Python is timed from reading the
data to having the result, after one run on other data, so its imports and compiling do not count.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import speed

import mle_vs_bayes as mvb
from mle_vs_bayes.inputs.model_files.flags import flag, words

SIZES = 60, 10_000
OWN_MODEL = """
import pymc as pm

def build(data):
    with pm.Model() as model:
        mean = pm.math.exp(pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * data["x"].to_numpy())
        shape = pm.HalfNormal("shape", 20)
        pm.Gamma("y", alpha=shape, beta=shape / mean, observed=data["positive"])
    return model
"""


def simulate(rows: int, seed: int) -> str:
    rng = np.random.default_rng([rows, seed])
    (x, z, noise), group = rng.normal(size=(3, rows)), np.arange(rows) % (rows // 6)
    kind, se = np.arange(rows) % 3, rng.uniform(0.5, 1.5, rows)
    mean = 0.5 + 0.6 * x - 0.3 * z
    columns = {
        "x": x,
        "z": z,
        "y": mean + noise,
        "positive": rng.gamma(5, np.exp(0.5 + 0.6 * x) / 5),
        "event": rng.binomial(1, 1 / (1 + np.exp(-mean))),
        "count": rng.poisson(np.exp(mean)),
        "spread": rng.negative_binomial(2, 2 / (2 + np.exp(mean))),
        "group": group,
        "grouped": mean + rng.normal(size=rows)[group] + noise,
        "kind": np.array([*"abc"])[kind],
        "feature": kind + noise,
        "se": se,
        "effect": rng.normal(1, np.hypot(se, 0.7)),
    }
    pd.DataFrame(columns).to_csv(name := f"{rows}-{seed}.csv", index=False, float_format="%.6g")
    return name


@dataclass(frozen=True)
class Feature:
    """A model with its options, the command's other flags, and the same work in Python."""

    model: str
    options: dict[str, Any] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    work: Callable[[Any, str], object] = lambda model, _: mvb.compare(model)
    verb: str = "report"

    def command(self, data: str) -> float:
        own = [
            word for key, value in self.options.items() for word in words(flag(key), value) or ()
        ]
        flags = [word.format(data=data) for word in self.flags]
        return speed.run(
            speed.PROGRAM, self.verb, self.model, data, *own, *flags, "--out", self.verb
        ).seconds

    def python(self, data: str) -> float:
        started = time.perf_counter()
        self.work(mvb.build(self.model, data, **self.options), data)
        return time.perf_counter() - started


def _saved_and_loaded(model: Any, _: str) -> None:
    mvb.compare(model).save("saved")
    mvb.load("saved")


LINE = {"formula": "y ~ x + z"}
SETS = {"sceptical": {"x": "Normal(0, 0.1)"}, "eager": {"x": "Normal(1, 0.3)"}}
FEATURES = {
    "linear": Feature("linear", LINE),
    "coin": Feature("coin", {"column": "event"}),
    "normal": Feature("normal", {"column": "y"}),
    "logistic": Feature("logistic", {"formula": "event ~ x + z"}),
    "poisson": Feature("poisson", {"formula": "count ~ x + z"}),
    "negative-binomial": Feature("negative-binomial", {"formula": "spread ~ x + z"}),
    "robust": Feature("robust", LINE),
    "curve": Feature("curve", {"formula": "positive ~ a * exp(b * x)", "start": {"a": 1, "b": 1}}),
    "errors-in-variables": Feature("errors-in-variables", {"formula": "y ~ x"}),
    "classifier": Feature("classifier", {"formula": "kind ~ feature + x"}),
    "meta-analysis": Feature("meta-analysis"),
    "groups": Feature("linear", {"formula": "grouped ~ x + z + (1 | group)"}),
    "hand-written": Feature("own.py"),
    "prior-sets": Feature(
        "linear",
        LINE,
        tuple(f"--prior-set={label}:x={priors['x']}" for label, priors in SETS.items()),
        lambda model, _: mvb.compare(model, prior_sets=SETS),
    ),
    "predictions": Feature(
        "linear",
        LINE,
        ("--predict", "{data}"),
        lambda model, data: mvb.compare(model).predict(data),
    ),
    "null": Feature("linear", LINE, ("--null", "z=0"), lambda m, _: mvb.compare(m, null={"z": 0})),
    "choose": Feature(
        "linear",
        LINE,
        ("--formula", "y ~ x"),
        lambda m, data: mvb.choose({"two": m, "one": mvb.build("linear", data, formula="y ~ x")}),
        "choose",
    ),
    "study": Feature(
        "linear",
        LINE,
        ("--replicates", "100", *(f"--truth={n}=1" for n in ("Intercept", "x", "z", "sigma"))),
        lambda m, _: mvb.study(m, truth=dict.fromkeys(["beta", "sigma"], 1.0), replicates=100),
        "study",
    ),
    "save-and-load": Feature("linear", LINE, work=_saved_and_loaded),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", choices=list(FEATURES))
    names = dict.fromkeys(["linear", *(parser.parse_args().names or FEATURES)])
    headings = [f"{way}, {rows:,} rows" for rows in SIZES for way in ("Command", "Python")]
    print("| Feature |", " | ".join(headings), "|\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("own.py").write_text(OWN_MODEL)
        data, times = [(simulate(rows, 2), simulate(rows, 1)) for rows in SIZES], {}
        for name in names:
            feature, times[name] = FEATURES[name], []
            for warm_up, timed in data:
                feature.python(warm_up)
                times[name] += [feature.command(timed), feature.python(timed)]
            cells = [
                f"{own:.1f} s" if name == "linear" else f"{own / line:.1f}"
                for own, line in zip(times[name], times["linear"], strict=True)
            ]
            print(f"| `{name}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
