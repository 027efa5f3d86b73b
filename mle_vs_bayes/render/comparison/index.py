"""One page that leads to several reports."""

from collections.abc import Mapping
from pathlib import Path

from mle_vs_bayes.render.comparison.verdict import verdict_block
from mle_vs_bayes.render.page.folder import write_files
from mle_vs_bayes.render.page.naming import title
from mle_vs_bayes.render.page.templating import fill
from mle_vs_bayes.results.comparison import Findings


def write_index(out: Path, reports: Mapping[str, Findings]) -> None:
    """Write ``index.html`` over the reports saved in the named subfolders of `out`."""
    entries = [
        (folder, title(findings.description), verdict_block(findings))
        for folder, findings in reports.items()
    ]
    write_files(out, {"index.html": fill("index.html", entries=entries)}, kind="index")
