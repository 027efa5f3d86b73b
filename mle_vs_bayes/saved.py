"""Open what `save` wrote."""

from pathlib import Path
from typing import Any

from mle_vs_bayes.choice import Choice
from mle_vs_bayes.comparison import Comparison
from mle_vs_bayes.results import storage
from mle_vs_bayes.results.choice import ChoiceFindings


def load(folder: str | Path) -> Any:
    """Open a saved `Comparison` or `Choice`, with no refit."""
    findings, idata = storage.read(Path(folder))
    return Choice(findings) if isinstance(findings, ChoiceFindings) else Comparison(findings, idata)
