"""Taking categories from a column, and noticing when a column only seems to hold them."""

import numpy as np
import pandas as pd

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns import numerals
from mle_vs_bayes.inputs.columns.origin import line_numbers, origin_of
from mle_vs_bayes.inputs.columns.select import (
    fault,
    find_column,
    first,
    fold,
    is_numeric,
    namesakes,
    numbers,
    why_not_numbers,
)
from mle_vs_bayes.inputs.limits import MOST_LEVELS

# A column with this many labels, and nearly as many labels as rows, names its rows.
FEWEST_IDS = 8
ID_SHARE = 0.8

# As numbers, 007 and 1.10 would lose their zeros, and a long ID its last digits.
_CODE = r"0[0-9]+|[0-9]+[.,][0-9]*[1-9]0+|[0-9]{16,}"
_CURRENCY = (
    r"[A-Z]{0,3}[$¢£¤¥₠-⃀]|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL"
    r"|MXN|ZAR|RUB|KRW|HKD|SGD|(?:S?Fr|kr|Rs|Rp)\.?|\w{1,3}\.?(?= [0-9][0-9.,' ]*[.,][0-9]{2}$)"
)
_AMOUNT = (
    rf"^[-+(]? ?(?P<currency>{_CURRENCY})? ?[-+(]?[.,]?[0-9][0-9.,'’ ]*"
    r"(?P<unit>(?:[^0-9+-][^0-9]{0,15}[23]?|-)?)$"
)
_DATE = r"[0-9]{1,4}[-/. ](?:[0-9]{1,2}|[A-Za-z]{3,9})[-/. ][0-9]{2,4}(?:[T ].*)?"


def categories(column: pd.Series) -> pd.Series:
    """Return a column as categories: in their own order if they have one, and otherwise sorted."""
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all() and column.abs().max() < 2**53:
        column = column.astype("Int64")
    elif column.dtype.kind in "mM":
        column = column.astype("str")
    return column.astype("category")


def as_written(column: pd.Series) -> pd.Series:
    """Return numbers as their file spelt them, if they may be codes; any other column as it is."""
    text = origin_of(column.index).text
    if text is None or column.dtype.kind not in "if":
        return column
    if len(names := namesakes(str(column.name), text.columns)) != 1:
        return column
    written = text[names[0]].reindex(line_numbers(column.index)).set_axis(column.index)
    written = written.where(column.notna()).rename(column.name)
    if not written.str.fullmatch(_CODE).any():
        return column
    # A model file may have changed the values since they were read.
    values = column.to_numpy(dtype=float, na_value=np.nan)
    readings = numerals.interpretations(written).values()
    return written if any(np.array_equal(r, values, equal_nan=True) for r in readings) else column


def codes(column: pd.Series) -> pd.Series:
    """Return a column as categories, in which numbers keep the spelling that a file gave them."""
    if (written := as_written(column)) is column:
        return categories(column)
    order = written.iloc[np.argsort(column.to_numpy(), kind="stable")].dropna().unique()
    return written.astype(pd.CategoricalDtype(order))


def numbers_or_categories(column: pd.Series) -> pd.Series:
    """Return a predictor as what it holds, refusing text that was probably meant as numbers."""
    if is_numeric(column):
        return numbers(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    doubt = _meant_as_numbers(column.astype("str")) or _spelt_two_ways(column)
    if doubt:
        raise InputError(f"{doubt} {_how_to_take_as_categories(column)}")
    return categories(column)


def _how_to_take_as_categories(column: pd.Series) -> str:
    name = column.name if str(column.name).isidentifier() else f"`{column.name}`"
    return f"To take its values as categories just as they are, write C({name})."


def code_notes(column: pd.Series) -> list[str]:
    """Return a note if a predictor that is taken as numbers has leading zeros, as codes do."""
    written = as_written(column) if (column % 1 == 0).all() else column
    if written is column or not (padded := written.str.fullmatch("0[0-9]+")).any():
        return []
    return [
        f"Column {column.name!r} is taken as numbers, though it has {first(written, padded)}. "
        f"{_how_to_take_as_categories(column)}"
    ]


def classes(column: pd.Series) -> pd.Series:
    """Return a column of classes, in which numbers are codes."""
    return codes(column) if is_numeric(column) else numbers_or_categories(column)


def _all_numbers(cells: pd.Series) -> bool:
    return not fault(cells) and numerals.agree(numerals.interpretations(cells))


def _mostly_numbers(cells: pd.Series) -> bool:
    stated = numerals.stated(cells).dropna()
    return any(numerals.is_number(s).mean() >= 0.5 for s in (stated, stated.drop_duplicates()))


def _meant_as_numbers(cells: pd.Series) -> str:
    stated = numerals.stated(cells).dropna()
    if stated.empty:
        return ""
    subject = f"Column {cells.name!r}"
    if _all_numbers(cells):
        return f"{subject} holds numbers stored as text. Convert it, as with pandas.to_numeric."
    if _mostly_numbers(cells):
        return why_not_numbers(cells)
    if (dates := stated.str.fullmatch(_DATE)).mean() > 0.5:
        return (
            f"{subject} holds dates, such as {first(stated, dates)}. "
            "For a trend, use a column of numbers, such as days since the start."
        )
    return why_not_numbers(cells) if _amounts(stated.drop_duplicates().head(MOST_LEVELS)) else ""


def _amounts(labels: pd.Series) -> bool:
    """Say whether most labels are like "12 kg", "-$5" or "40%", and not "2nd", "1b" or "3 high"."""
    parts = labels.astype(object).str.extract(_AMOUNT).dropna(subset="unit")
    units = parts["unit"]
    shared = units.duplicated().any() and not units.str.fullmatch("[a-fA-F]|st|nd|rd|th").all()
    measured = parts["currency"].notna().any() or units.nunique() == 1 or shared
    return bool(len(parts) > len(labels) / 2 and measured)


def _spelt_two_ways(cells: pd.Series) -> str:
    seen: dict[str, str] = {}
    for label in cells.dropna().unique()[: MOST_LEVELS + 1]:
        if (other := seen.setdefault(fold(str(label)).rstrip("."), label)) != label:
            return (
                f"Column {cells.name!r} has {first(cells, cells == other)} and "
                f"{first(cells, cells == label)}. If they are the same, spell them alike."
            )
    return ""


def used_levels(column: pd.Series, *, grouped: bool = False) -> pd.Series:
    """Keep the categories that occur, refusing a column that names rows instead of grouping them.

    With `grouped`, each row stands for many observations and may be a category of its own.
    """
    column = column.cat.remove_unused_categories()
    levels = len(column.cat.categories)
    if not grouped and levels >= FEWEST_IDS and levels > ID_SHARE * len(column):
        raise InputError(
            f"Column {column.name!r} has {levels:,} different values in {len(column):,} rows, so "
            "it looks like an ID, not a category. Leave it out of the formula."
        )
    if levels > MOST_LEVELS:
        raise InputError(
            f"Column {column.name!r} has {levels:,} different values, and a category may have at "
            f"most {MOST_LEVELS}. If it is an ID, leave it out of the formula."
        )
    if levels == 1:
        raise InputError(
            f"Column {column.name!r} is {str(column.iloc[0])!r} in every row that is used, so "
            "there is nothing to compare. A category needs at least two values."
        )
    return column


def level_notes(column: pd.Series) -> list[str]:
    """Return a note for each category that may have been meant as a missing value."""
    levels = pd.Series(column.cat.categories.astype("str"))
    return [
        f"In {column.name}, {level!r} is taken as a category. If it marks a missing value, "
        f"give --missing {level!r}."
        for level in levels[levels.str.fullmatch(numerals.NOT_AVAILABLE)]
    ]


def level_positions(column: pd.Series, levels: pd.Index) -> np.ndarray:
    """Return the position of each new row's label among the fitted `levels`, or -1.

    Labels match by their text, or else as numbers: a code may be 7 here and 007 or 7.0 there.
    """
    names = levels.astype("str")
    found = names.get_indexer(codes(column).astype("str"))
    if (found >= 0).all():
        return found
    known = _as_numbers(pd.Series(levels if levels.dtype.kind in "iuf" else names))
    asked = _as_numbers(column)
    # A number as long as some IDs has lost its last digits.
    known = known[(known.abs() < 2**53) & ~known.duplicated(keep=False)]
    by_value = np.append(known.index, -1)[pd.Index(known).get_indexer(pd.Index(asked))]
    return np.where(found < 0, by_value, found)


def _as_numbers(labels: pd.Series) -> pd.Series:
    """Return the number that each label spells, or NaN."""
    if is_numeric(labels):
        return labels.astype(float)
    if fault(cells := labels.astype("str")):
        return pd.Series(np.nan, labels.index)
    if numerals.agree(found := numerals.interpretations(cells)):
        return pd.Series(next(iter(found.values())), labels.index)
    return pd.to_numeric(cells, errors="coerce")


def known_levels(column: pd.Series, levels: pd.Index) -> pd.Series:
    """Return a complete column of new rows as the categories that were fitted."""
    found = level_positions(column, levels)
    if (unseen := found < 0).any():
        cells = codes(column).astype("str")
        choices = list_choices(cells.iloc[np.argmax(unseen)], levels.astype("str"))
        raise InputError(
            fault(column)
            or f"Column {column.name!r} has {first(cells, unseen)}, which the fitted rows do not "
            f"have. {choices}"
        )
    return pd.Series(pd.Categorical.from_codes(found, levels), index=column.index, name=column.name)


def as_given(new: pd.DataFrame, fitted: pd.DataFrame) -> pd.DataFrame:
    """Return the predictors of new rows under their fitted names, with codes spelt as they were."""
    found = [find_column(new, name) for name in fitted if len(namesakes(name, new.columns)) == 1]
    given = {c.name: c if is_numeric(fitted[c.name]) else as_written(c) for c in found}
    return pd.DataFrame(given, index=new.index)


def doubts(table: pd.DataFrame) -> list[str]:
    """Describe each column of text that was probably meant as numbers."""
    texts = (column for _, column in table.items() if column.dtype == "str")
    return [why_not_numbers(c) for c in texts if _mostly_numbers(c) and not _all_numbers(c)]
