"""Open what `save` wrote."""

from pathlib import Path
from typing import Any

from mle_vs_bayes.choice import Choice
from mle_vs_bayes.comparison import Comparison
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.fit.model.adapters.bambi_models import AnyModel
from mle_vs_bayes.results import storage
from mle_vs_bayes.results.choice import ChoiceFindings


def load(folder: str | Path, *, model: AnyModel | None = None) -> Any:
    """Open a saved `Comparison` or `Choice`, with no refit. Nothing in the folder is ever run.

    Parameters
    ----------
    folder
        The folder that the result was saved to, or its ``results.nc``.
    model
        A PyMC or Bambi model of your own, for the result to predict or be updated with. A built-in
        model is not needed: it is built again from the saved columns, when it is first wanted.

    Raises
    ------
    InputError
        If there is no saved result, or the draws are not from `model`.

    Notes
    -----
    A folder can name only a built-in model, and its formula may hold only arithmetic and the listed
    functions, though that arithmetic can take any time or memory. A result in format 1 or 2 needs
    `model` even if that is built in.

    Every release opens the formats before it; a file in a newer one is refused with a message. A
    result in format 1 has no `end_shift` and no checks on the model. It keeps every number, but
    only the readings that those can support: `data dominate` becomes `unknown`, as does any other
    reading of an ordinary MLE that the prior moved by under 0.3 standard errors. The verdict says
    why. A hierarchy in format 2 keeps the intervals and p-values of an earlier rule and has no
    checks, and its verdict says so.
    """
    findings, idata = storage.read(Path(folder))
    if isinstance(findings, ChoiceFindings):
        if model is not None:
            raise InputError(f"{folder} holds a choice between models, which takes no model=.")
        return Choice(findings)
    result = Comparison(findings, *storage.split_recipe(idata, folder))
    return result if model is None else result.with_model(model)
