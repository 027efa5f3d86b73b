"""Taking categories from a column, and noticing when a column only seems to hold them."""

import re
import unicodedata
import warnings
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pandas as pd

from mle_vs_bayes.errors import InputError, list_choices
from mle_vs_bayes.inputs.columns import numerals, usage
from mle_vs_bayes.inputs.columns.origin import line_numbers, origin_of
from mle_vs_bayes.inputs.columns.references import reference_first
from mle_vs_bayes.inputs.columns.select import (
    fault,
    find_column,
    first,
    fold,
    is_numeric,
    numbers,
    positions,
    require_complete,
    why_not_numbers,
)
from mle_vs_bayes.inputs.limits import MOST_LEVELS

# A column with this many labels, and nearly as many labels as rows, names its rows.
FEWEST_IDS = 8
ID_SHARE = 0.8

LONG_ID = 1e15  # A spreadsheet keeps 15 digits of a number, and a float hardly more.

# What a spreadsheet makes of a code such as 1E2, or of an ID with 12 digits or more.
_SHORTENED = r"[0-9](?:[.,][0-9]{1,5})?E\+"
# As numbers, 007 and 1.10 would lose their zeros, a long ID its last digits, and 1E2 be 10E1.
_CODE = rf"0[0-9]+|[0-9]+[.,][0-9]*[1-9]0+|[0-9]{{16,}}|(?:[0-9]+[eE]|{_SHORTENED})[0-9]+"
_PLAIN_NUMBER = r"[-+]?[0-9]*[.,]?[0-9]+(?:e[-+][0-9]{1,3})?"
_SPELLINGS = {
    "[\u0300-\u036f]": "",  # Accents
    "[‐-―−]": "-",
    "[‘’ʼ`]": "'",
    r"(?<=\w)(?<![0-9]e)-(?=\w)| - ": " ",
    r"^0+(?=.)|\.+$|(?<=[^\W\d])\.(?= )|(?<=[0-9])[,'](?=[0-9]{3}\b)": "",
}
_CURRENCY = (
    r"[A-Z]{0,3}[$¢£¤¥₠-⃀]|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL"
    r"|MXN|ZAR|RUB|KRW|HKD|SGD|(?:S?Fr|kr|Rs|Rp)\.?|\w{1,3}\.?(?= [0-9][0-9.,' ]*[.,][0-9]{2}$)"
)
_AMOUNT = (
    rf"^[-+(]? ?(?P<currency>{_CURRENCY})? ?[-+(]?[.,]?[0-9][0-9.,'’ ]*"
    r"(?P<unit>(?:[^0-9+-][^0-9]{0,15}[23]?|-)?)$"
)


def _text(column: pd.Series) -> pd.Series:
    """Return the cells that a file's numbers, or TRUE and FALSE, were read from, NA included."""
    text = origin_of(column.index).text
    if text is None or not is_numeric(column):
        return column
    if len(found := positions(text, str(column.name))) != 1:
        return column
    cells = text.iloc[:, found[0]].reindex(line_numbers(column.index)).set_axis(column.index)
    cells = cells.where(column.notna() | cells.str.fullmatch(numerals.NOT_AVAILABLE))
    # A model file may have changed the values since they were read.
    values = column.to_numpy(dtype=float, na_value=np.nan)
    read = (
        cells.str.lower().replace({"true": "1", "false": "0"})
        if column.dtype.kind == "b"
        else cells
    )
    same = (
        np.array_equal(r, values, equal_nan=True) for r in numerals.interpretations(read).values()
    )
    return cells.rename(column.name) if any(same) else column


def as_written(column: pd.Series) -> pd.Series:
    """Return numbers as their file spelt them, if they may be codes; any other column as it is."""
    if column.dtype.kind == "b" or (text := _text(column)) is column:
        return column
    text = text.where(column.notna())
    if not (text.nunique() > column.nunique() or text.str.fullmatch(_CODE).any()):
        return column
    usage.record(column.name, as_written=True)
    return text


def codes(column: pd.Series) -> pd.Series:
    """Return a column as categories, just as they were written, in their own order or sorted."""
    order, lost = None, np.zeros(len(column), dtype=bool)
    if (written := as_written(column)) is not column:
        order = written.iloc[np.argsort(column.to_numpy(), kind="stable")].dropna().unique()
    elif column.dtype.kind == "f":
        lost |= column.abs().fillna(0) >= (2**24 if column.dtype == "float32" else LONG_ID)
        written = column if lost.any() or (column.dropna() % 1).any() else column.astype("Int64")
    elif column.dtype.kind in "mM":
        written = column.astype("str")
    if written.dtype == "str":
        lost |= written.str.fullmatch(f"{_SHORTENED}(?:1[1-9]|[2-9][0-9])")
    if lost.any():
        raise InputError(
            f"Column {column.name!r} has {first(written, lost)}, which has lost its last digits, "
            "so different labels may have become one. Get them again from their source, as text."
        )
    kind = "category" if order is None else pd.CategoricalDtype(order)
    return reference_first(written.astype(kind))


def labels(column: pd.Series) -> pd.Series:
    """Return a column's `codes`, unless a label may have two spellings, or two labels one."""
    column, seen = codes(column), dict[str | Decimal, str]()
    subject, advice = f"Column {column.name!r} has", _how_to_take_as_categories(column)
    cells = column.dropna().drop_duplicates().astype("str")
    for label in cells:
        if (other := seen.setdefault(_gist(label), label)) != label:
            both = " and ".join(first(cells, cells == one) for one in (other, label))
            raise InputError(f"{subject} {both}. If they are the same, spell them alike. {advice}")
    changed = cells.str.match(_SHORTENED) | cells.str.fullmatch("[0-9]{15}0+").all()
    if changed.any():
        doubt = "If a spreadsheet made that of a code, get it again as text."
        raise InputError(f"{subject} {first(cells, changed)}. {doubt} {advice}")
    return column


def _gist(label: str) -> str | Decimal:
    """Return what two spellings of a label share. A sign, or a code's last zero, is no spelling."""
    text = unicodedata.normalize("NFD", fold(label))
    for pattern, plain in _SPELLINGS.items():
        text = re.sub(pattern, plain, text)
    if re.fullmatch(_PLAIN_NUMBER, text) and not re.fullmatch(_CODE, text):
        return Decimal(text.replace(",", "."))
    return text


def numbers_or_categories(column: pd.Series) -> pd.Series:
    """Return a predictor as what it holds, refusing text that was probably meant as numbers."""
    if is_numeric(column):
        return numbers(column)
    if doubt := fault(column) or (column.dtype != "category" and _meant_as_numbers(column)):
        raise InputError(f"{doubt} {_how_to_take_as_categories(column)}")
    return labels(column)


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
    return labels(column) if is_numeric(column) else numbers_or_categories(column)


def _all_numbers(cells: pd.Series) -> bool:
    return not fault(cells) and numerals.agree(numerals.interpretations(cells))


def _mostly_numbers(cells: pd.Series) -> bool:
    stated = numerals.stated(cells).dropna()
    return any(numerals.is_number(s).mean() >= 0.5 for s in (stated, stated.drop_duplicates()))


def _meant_as_numbers(column: pd.Series) -> str:
    cells, subject = column.astype("str"), f"Column {column.name!r}"
    if (sample := numerals.stated(cells).dropna().drop_duplicates().head(MOST_LEVELS)).empty:
        return ""
    if _all_numbers(cells):
        return f"{subject} holds numbers stored as text. Convert it, as with pandas.to_numeric."
    if not _mostly_numbers(cells) and (times := _are_times(sample)).mean() > 0.5:
        return (
            f"{subject} holds dates or times, such as {first(sample, times)}. For a trend, use a "
            "column of numbers, such as days since the start, or seconds."
        )
    return why_not_numbers(cells) if _mostly_numbers(cells) or _amounts(sample) else ""


def _are_times(labels: pd.Series) -> pd.Series:
    """Say which labels pandas reads as a duration, a time, or a date with its year or month."""
    with warnings.catch_warnings(action="ignore"):
        read = pd.to_datetime(labels, format="mixed", errors="coerce", utc=True)
    # It also finds a date in 5-9, 1st and T12, to which it gives the year 1, and in a lone May.
    months = read.dt.month_name().str[:3].fillna("\0")
    named = [month.lower() in label.lower() for month, label in zip(months, labels, strict=True)]
    dates = (read.dt.year.between(1600, 2400) | np.array(named)) & labels.str.contains("[0-9]")
    clocks = labels.where(labels.str.count(":") > 1, "0:" + labels)  # It wants hours too.
    lengths = pd.to_timedelta(clocks.where(labels.str.contains(r":[0-5]\d\b")), errors="coerce")
    return dates | lengths.notna()


def _amounts(labels: pd.Series) -> bool:
    """Say whether most labels are like "12 kg", "-$5" or "40%", and not "2nd", "1b" or "3 high"."""
    parts = labels.astype(object).str.extract(_AMOUNT).dropna(subset="unit")
    units = parts["unit"]
    shared = units.duplicated().any() and not units.str.fullmatch("[a-fA-F]|st|nd|rd|th").all()
    measured = parts["currency"].notna().any() or units.nunique() == 1 or shared
    return bool(len(parts) > len(labels) / 2 and measured)


def used_levels(column: pd.Series, *, grouped: bool = False) -> pd.Series:
    """Keep the categories that occur, refusing a column that names rows instead of grouping them.

    With `grouped`, each row stands for many observations and may be a category of its own.
    """
    column = reference_first(column.cat.remove_unused_categories())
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

    Labels match by their text. Failing that, a plain number may be spelt otherwise: 7, 007 or 7.0.
    """
    names, cells = levels.astype("str"), codes(column).astype("str")
    found, alike = {name: i for i, name in enumerate(names)}, defaultdict(list)
    written = cells if (text := _text(column)) is column else text
    exact = written.map(found)

    def key(label: str) -> str | Decimal:
        return _gist(re.sub(r"^(-?[0-9]+\.[0-9]*?[1-9])0+$", r"\1", label.replace(",", ".")))

    for name in names if exact.hasnans else ():
        alike[key(name)].append(name)
    for label in cells[exact.isna()].dropna().unique():
        if near := alike[key(label)]:
            plain = re.fullmatch(r"-?[0-9]+([.,](0+|[0-9]*[1-9]))?", label) and not fault(column)
            if near[1:] or not (plain or label in near):
                cell = first(written, exact.isna() & (cells == label))
                raise InputError(
                    fault(column)
                    or f"Column {column.name!r} has {cell}, and the fitted rows have {near[0]!r}. "
                    "If they are the same, spell them alike."
                )
            found[label] = found[near[0]]
    return np.where(exact.isna(), cells.map(found).fillna(-1), exact).astype(int)


def known_levels(column: pd.Series, levels: pd.Index) -> pd.Series:
    """Return a column of new rows as the categories that were fitted."""
    found = level_positions(column, levels)
    if (unseen := found < 0).any():
        require_complete(column[unseen])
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
    found = [find_column(new, name) for name in fitted if len(positions(new, name)) == 1]
    given = {c.name: _text(c) if pd.api.types.is_string_dtype(fitted[c.name]) else c for c in found}
    return pd.DataFrame(given, index=new.index)


def doubts(table: pd.DataFrame) -> list[str]:
    """Describe each column of text that was probably meant as numbers."""
    texts = (c.astype("str") for _, c in table.items() if c.dtype == "str" or fault(c))
    return [why_not_numbers(c) for c in texts if _mostly_numbers(c) and not _all_numbers(c)]
