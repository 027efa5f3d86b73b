"""Check the formulas' mixed models and the meta-analysis against R's fits. Exits 1 on any miss.

    python benchmarks/mixed.py ../shared/reference/mixed [SET ...]

The folder holds a CSV and a JSON file of answers for each set, from lme4, lmerTest, glmmTMB and
metafor. Where R has an answer by quadrature, that is the one to match; Laplace's is used otherwise.
"""

import argparse
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mle_vs_bayes as mvb

# The largest error that passes. All are relative but the log-likelihood's.
LIMITS = {"estimate": 1e-4, "log-likelihood": 1e-5, "SD's interval": 2e-3, "t interval": 0.03}
# lme4's profile of sigma fails on this set, and gives [0, Inf]. These are the profile's own roots.
CORRECTED = {("dyestuff2", "sigma"): [2.89285, 4.81583]}


def key(name: str) -> tuple[str, ...]:
    """Reduce R's two spellings of a row's name, and ours, to the same words."""
    name = re.sub(r"C\((\w+)\)", r"\1", name)
    return tuple(sorted(re.split(r"[\W_]+", re.sub(r"\[T\.(\w+)\]", r"\1", name).strip("()"))))


def build(path: Path, facts: Mapping[str, Any]) -> Any:
    data = path.with_suffix(".csv")
    options = {name: facts[name] for name in ("formula", "trials") if name in facts}
    if path.stem == "paired_sleep":  # R holds this column of numbers as a factor.
        options["formula"] = options["formula"].replace("group", "C(group)")
    return mvb.build(facts["model"], data, **options)


def errors(path: Path) -> Iterator[tuple[str, str, float]]:
    """Yield the kind of each answer, its row, and our error in it."""
    facts = json.loads(path.read_text())
    fit = mvb.fit_mle(build(path, facts))
    answers = facts.get("exact") or facts.get("laplace") or facts
    table = fit.summary()
    rows = {key(str(name)): row for name, row in table.iterrows()}
    expected = {"approximate"} if answers is facts.get("laplace") else {"ok", "boundary"}
    for name, value in answers["estimates"].items():
        row = rows[key(name)]
        right = row["mle_status"] in expected and (value == 0) == (row["mle_status"] == "boundary")
        yield "estimate", name, relative(row["mle"], value) if right else np.inf
    if "log_likelihood" in answers:
        yield "log-likelihood", "", abs(fit.log_likelihood - answers["log_likelihood"])
    t_intervals = facts.get("satterthwaite_intervals_lmerTest", {})
    # At an SD of 0 lmerTest takes it as known, and interval_coverage.py judges ours.
    for name, (lower, upper) in t_intervals.items() if table["mle"].all() else ():
        row = rows[key(name)]
        yield "t interval", name, relative(row["ci_ub"] - row["ci_lb"], upper - lower)
    for name, ends in facts.get("profile_intervals_chi_square", {}).items():
        if name not in t_intervals:
            ends, row = CORRECTED.get((path.stem, name), ends), rows[key(name)]
            for ours, theirs in zip(row[["ci_lb", "ci_ub"]], ends, strict=True):
                yield "SD's interval", name, relative(ours, theirs)


def relative(ours: float, theirs: float) -> float:
    """Return the relative error, which is infinite for no answer or for missing an exact 0."""
    if ours == theirs:
        return 0.0
    return abs(ours / theirs - 1) if theirs and np.isfinite(ours) else np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*")
    arguments = parser.parse_args()
    paths = [arguments.folder / f"{name}.json" for name in arguments.sets]
    paths = paths or sorted(arguments.folder.glob("*.json"))
    if not paths:
        parser.error(f"{arguments.folder} has no sets")
    print(f"| Largest error | {' | '.join(LIMITS)} |\n{'|---' * (len(LIMITS) + 1)}|")
    print(f"| Limit | {' | '.join(f'{limit:.0e}' for limit in LIMITS.values())} |")
    misses = []
    for path in paths:
        found = pd.DataFrame(errors(path), columns=["kind", "row", "error"]).fillna(np.inf)
        worst = found.groupby("kind")["error"].max()
        cells = [f"{worst[kind]:.1e}" if kind in worst else "-" for kind in LIMITS]
        print(f"| {path.stem} | {' | '.join(cells)} |", flush=True)
        misses += [
            f"{path.stem}, {kind} {row}: off by {error:.2e}"
            for kind, row, error in found.itertuples(index=False)
            if error > LIMITS[kind]
        ]
    if misses:
        raise SystemExit("\n".join(["\nMissed:", *misses]))


if __name__ == "__main__":
    main()
