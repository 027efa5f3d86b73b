"""Noticing rows that sum up the others, which would otherwise be fitted as data."""

import numpy as np
import pandas as pd

from mle_vs_bayes.errors import InputError

_TOTAL = (
    r"(?:(?:grand|sub)[ -]?)?tota(?:ls?|le|al|ux)|sum(?:me|ma|a)?|somme|(?:ins)?gesamt"
    r"|(?:gesamt|zwischen)summe|razem|celkem|toplam|итого|всего|合计|总计|合計|總計|小计|小計|합계"
)
_STATISTIC = (
    r"all|overall|mean|average|avg|median|sd|se|stdev|std\.? ?dev|standard deviation|variance"
    r"|min(?:imum)?|max(?:imum)?|count|n|mittelwert|durchschnitt|moyenne|m[eé]dia|promedio|平均值?"
)
MOST_SUMMARY_ROWS = 1000
FEWEST_ADDITIONS = 3


def find_totals(
    text: pd.DataFrame, values: pd.DataFrame, choice: str | None
) -> tuple[list[int], list[str]]:
    """Return the rows to leave out as totals, and a note that says so.

    A row is left out when both its label and its numbers say that it is a total. When only one of
    them does, `choice` must say whether to ``drop`` or ``keep`` it.

    Parameters
    ----------
    text, values
        The same table before and after its numbers were converted.
    """
    if choice == "keep":
        return [], []
    labels = [cells for _, cells in values.items() if cells.dtype == "str"]
    numbers = [c.to_numpy(dtype=float) for _, c in values.items() if c.dtype.kind in "if"]
    if not numbers:
        return [], []
    sure, doubtful = _totals(labels, numbers)
    footer = _footer(labels, known=sure)
    body = np.setdiff1d(np.arange(len(text)), [*sure, *doubtful, *footer], assume_unique=True)
    if footer:
        confirmed = any(row in sure or _sums_up(numbers, row, body, mean=True) for row in footer)
        named = len(footer) > 1 or _matches(labels, footer[0], r"mean|average|mittelwert|moyenne")
        (sure if confirmed else doubtful).update(footer if confirmed or named else [])
    elif not sure and _unlabelled_total(numbers, apart=_last_row_is_apart(text)):
        doubtful.add(len(text) - 1)

    word = text.index.name
    if (doubtful := doubtful - sure) and choice is None:
        row = min(doubtful)
        cells = ", ".join(text.iloc[row].dropna().iloc[:6])
        raise InputError(
            f"{str(word).capitalize()} {text.index[row]} ({cells}) looks like a total or summary "
            "of other rows. Give --totals drop to leave it out, or --totals keep if it is data."
        )
    dropped = text.index[sorted(sure | doubtful)].tolist()
    listed = ", ".join(map(str, dropped[:10])) + (" and more" if len(dropped) > 10 else "")
    note = (
        f"Left out as a total or summary of other rows: {word}{'s' * (len(dropped) > 1)} {listed}."
    )
    return dropped, [note] if dropped else []


def _matches(labels: list[pd.Series], row: int, words: str) -> bool:
    return any(_is_word(cells.iloc[[row]], words).any() for cells in labels)


def _is_word(cells: pd.Series, words: str) -> pd.Series:
    return cells.str.fullmatch(rf"(?i:{words}) ?[:.=]?(?: ?\(.*\))?")


def _totals(labels: list[pd.Series], numbers: list[np.ndarray]) -> tuple[set[int], set[int]]:
    """Return the rows labelled as totals that surely are, and those that may be."""
    labelled: set[int] = set()
    bare: set[int] = set()
    for cells in labels:
        rows = np.flatnonzero(cells.str.contains(rf"(?i:(?:^| )(?:{_TOTAL})(?:$|[ :.]))"))
        if len(rows) <= min(MOST_SUMMARY_ROWS, len(cells) / 2):
            labelled.update(rows.tolist())
            bare.update(rows[_is_word(cells.iloc[rows], _TOTAL).to_numpy()].tolist())
    if not labelled:
        return set(), set()
    ends = sorted(labelled)
    body = np.setdiff1d(np.arange(len(numbers[0])), ends, assume_unique=True)
    starts = [0, *(end + 1 for end in ends[:-1])]
    adding_up = {
        row
        for start, row in zip(starts, ends, strict=True)
        if _sums_up(numbers, row, np.arange(start, row))
        or (row in (ends[0], ends[-1]) and _sums_up(numbers, row, body))
    }
    if adding_up == labelled:
        return labelled, set()
    # A label such as "total knee" is a category, and one of its rows may add up by chance.
    if len(adding_up) > len(labelled) / 2:
        return set(), labelled
    return adding_up & bare if len(bare) == 1 else set(), bare


def _footer(labels: list[pd.Series], known: set[int]) -> list[int]:
    """Return the last rows, if each has a label of its own such as Mean or SD."""
    rows: list[int] = []
    for row in range(len(labels[0]) - 1, 1, -1) if labels else ():
        alone = (
            _matches([cells], row, f"{_TOTAL}|{_STATISTIC}")
            and (cells == cells.iloc[row]).sum() == 1
            for cells in labels
        )
        if row not in known and not any(alone):
            break
        rows.append(row)
    return rows


def _sums_up(numbers: list[np.ndarray], row: int, rows: np.ndarray, *, mean: bool = False) -> bool:
    """Say whether a row holds the sum, or with `mean` perhaps the mean, of a column of `rows`."""
    for column in numbers:
        parts = column[rows][np.isfinite(column[rows])]
        if len(parts) < 2 or column[row] == 0:
            continue
        # A spreadsheet shows a total rounded, often from parts that it also shows rounded.
        targets = [parts.sum(), parts.mean()] if mean and np.ptp(parts) else [parts.sum()]
        if np.isclose(column[row], targets, rtol=1e-3, atol=0).any():
            return True
    return False


def _last_row_is_apart(text: pd.DataFrame) -> bool:
    """Say whether the last row follows an empty one, or is the only one with some cell empty."""
    if len(text) < 3:
        return False
    empty = text.isna().to_numpy()
    after_gap = text.index[-1] - text.index[-2] > 1 or empty[-2].all()
    return bool(after_gap or (empty[-1] & ~empty[:-1].any(axis=0)).any())


def _unlabelled_total(numbers: list[np.ndarray], *, apart: bool) -> bool:
    """Say whether most numbers in the last row sum up their columns, beyond what chance would do.

    Of a row that stands `apart`, less proof is asked: rounded sums and means count too.
    """
    last = len(numbers[0]) - 1
    filled = [column for column in numbers if np.isfinite(column[last]) and column[last] != 0]
    if apart:
        above = np.arange(last)
        return sum(_sums_up([c], last, above, mean=True) for c in filled) > len(filled) / 2
    sums = [c for c in filled if np.isclose(c[last], np.nansum(c[:last]), rtol=1e-9, atol=0)]
    # A sum of n parts is n - 1 coincidences; 1, 2, 3, 6 is still ordinary data.
    additions = sum(int(np.count_nonzero(np.nan_to_num(c[:last]))) - 1 for c in sums)
    return len(sums) > len(filled) / 2 and additions >= FEWEST_ADDITIONS
