"""A result as a folder of files."""

import json
import math
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from mle_vs_bayes.render import escaping, storage
from mle_vs_bayes.render.folder import check_writable, write_files
from mle_vs_bayes.render.parameters import parameters
from mle_vs_bayes.render.report import report
from mle_vs_bayes.render.tables import summary_table
from mle_vs_bayes.render.templating import fill
from mle_vs_bayes.render.verdict import verdict
from mle_vs_bayes.results import Findings


def save(
    findings: Findings, idata: xr.DataTree, out: Path, predictions: pd.DataFrame | None = None
) -> None:
    """Write the report and every export to a folder, replacing an earlier result there.

    Raises
    ------
    InputError
        If the folder cannot be written to, or someone else's file is in the way.
    """
    check_writable(out)
    files: dict[str, str | bytes] = {
        **report(findings, idata).files(),
        "summary.csv": to_csv(findings.summary()),
        "summary.json": to_json(_summary(findings)),
        "summary.tex": fill("table.tex", table=summary_table(findings, parameters(findings))),
        "influence.csv": to_csv(findings.influence()),
        storage.FILE_NAME: storage.to_netcdf(findings, idata),
    }
    if "posterior" in idata:
        files["arviz_summary.csv"] = to_csv(_arviz_summary(idata, findings.mle.ci_prob))
    if findings.alternatives:
        files["prior_sets.csv"] = to_csv(findings.prior_sets())
    if predictions is not None:
        files["predictions.csv"] = to_csv(predictions)
    write_files(out, files)


def to_csv(table: pd.DataFrame) -> str:
    """Return a table as unrounded CSV that a spreadsheet opens safely. A named index is kept."""
    if any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    cells = table.astype(object).map(escaping.spreadsheet).rename(columns=escaping.spreadsheet)
    text = cells.to_csv(index=False, lineterminator="\r\n").replace("\r\n", "\n")
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    return text if text.isascii() else f"\ufeff{text}"


def to_json(value: Any) -> str:
    """Return strict JSON: NaN is null, and infinities are "Infinity" and "-Infinity"."""
    return json.dumps(_strict(value), indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _strict(value: Any) -> Any:
    match value:
        case dict():
            return {key: _strict(item) for key, item in value.items()}
        case list() | tuple():
            return [_strict(item) for item in value]
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else json.dumps(value)
    return value.item() if hasattr(value, "item") else value


def _summary(findings: Findings) -> dict[str, Any]:
    about, mle = findings.description, findings.mle
    table = findings.summary()
    table = table.join(findings.influence().drop(columns=table.columns, errors="ignore"))
    return {
        "format_version": storage.FORMAT_VERSION,
        "title": about.title,
        "verdict": verdict(findings),
        "ci_prob": mle.ci_prob,
        "log_likelihood": mle.log_likelihood,
        "residual_dof": mle.residual_dof,
        "rows_used": about.rows_used,
        "rows_dropped": about.rows_dropped,
        "parameters": table.reset_index().to_dict("records"),
        "sampling": asdict(findings.posterior.sampling),
        "command": about.command,
        "seed": about.seed,
        "versions": about.versions,
    }


def _arviz_summary(idata: xr.DataTree, ci_prob: float) -> pd.DataFrame:
    from arviz_stats import summary  # Slow to import, and the other exports do without it.

    with warnings.catch_warnings():
        # R-hat of a constant is 0/0, and NaN is the right answer.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module="arviz_stats")
        table = summary(idata["posterior"].to_dataset(), ci_prob=ci_prob, round_to="none")
    return pd.DataFrame(table).rename_axis("parameter")
