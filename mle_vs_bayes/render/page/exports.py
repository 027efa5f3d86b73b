"""The files that the folders of all kinds of report have in common."""

from collections.abc import Buffer, Mapping
from typing import Any

import pandas as pd
import xarray as xr

from mle_vs_bayes.render.page.document import Document, Table
from mle_vs_bayes.render.page.formats import to_csv, to_json
from mle_vs_bayes.results import storage
from mle_vs_bayes.results.choice import ChoiceFindings
from mle_vs_bayes.results.comparison import Findings

type Files = dict[str, str | Buffer]


def report_files(document: Document, summary: pd.DataFrame, table: Table) -> Files:
    """Return the report, with its summary both unrounded and as the `table` that it shows."""
    return {**document.files(), "summary.csv": to_csv(summary), "summary.tex": table.latex()}


def result_files(
    findings: Findings | ChoiceFindings, idata: xr.DataTree, fields: Mapping[str, Any]
) -> Files:
    """Return the result for programs: whole in NetCDF, and its main `fields` in JSON."""
    about = findings.description
    summary = {
        "format_version": storage.FORMAT_VERSION,
        **fields,
        "command": about.command,
        "seed": about.seed,
        "versions": about.versions,
    }
    return {"summary.json": to_json(summary), storage.FILE_NAME: storage.to_netcdf(findings, idata)}
