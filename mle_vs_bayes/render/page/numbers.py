"""Numbers as text, with the digits that their uncertainty calls for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

MISSING = "–"
# Past this, an exponential overflows.
LARGEST_LOG = 700
_MOST_DIGITS = 15
_LARGE = 1e5
_PLAIN_EXPONENTS = range(-4, 9)


def _exponent(value: float) -> int:
    return int(f"{value:.14e}".partition("e")[2])


def _write(value: float, place: int, *, scientific: bool) -> str:
    """Write a value down to the digit worth 10**place."""
    if math.isnan(value):
        return MISSING
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if value:
        place = max(place, _exponent(value) - _MOST_DIGITS + 1)
    if not scientific:
        return f"{value:z.{max(-place, 0)}f}".replace("-", "−")
    rounded = round(float(value), -place)
    if rounded == 0:
        return "0"
    mantissa, _, power = f"{rounded:.{max(_exponent(rounded) - place, 0)}e}".partition("e")
    return f"{mantissa}e{int(power)}".replace("-", "−")


def significant(value: float, digits: int = 3) -> str:
    """Write a value to some significant digits; whole numbers below a billion are kept whole."""
    if not math.isfinite(value) or value == 0:
        return _write(value, 0, scientific=False)
    exponent = _exponent(value)
    return _write(value, exponent - digits + 1, scientific=exponent not in _PLAIN_EXPONENTS)


def exact(value: float, digits: int = 10) -> str:
    """Write a value that has no uncertainty, such as a bound or a tick, without trailing zeros."""
    mantissa, e, power = significant(value, digits).partition("e")
    return (mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa) + e + power


def fixed(value: float, decimals: int = 2, *, signed: bool = False) -> str:
    """Write a value that has no units, such as a shift in standard errors, to fixed decimals."""
    large = math.isfinite(value) and abs(value) >= 1000
    text = significant(value) if large else _write(value, -decimals, scientific=False)
    return f"+{text}" if signed and round(value, decimals) > 0 else text


def percent(share: float) -> str:
    """Write a stated level, such as 0.95 or 0.975, as a percentage."""
    return f"{exact(100 * share)}%"


def rough_percent(chance: float) -> str:
    """Write a chance between 0 and 1 as a whole percentage, with decimals only near either end."""
    nearest_end = 100 * min(chance, 1 - chance)
    return f"{_write(100 * chance, min(_exponent(nearest_end) - 1, 0), scientific=False)}%"


def probability(value: float) -> str:
    """Write a probability without rounding it to an impossibility or a certainty."""
    if 0.9995 <= value < 1:
        return "> 0.999"
    return significant(value, 2) if value < 0.01 else fixed(value, 3)


@dataclass(frozen=True)
class Precision:
    """One way of writing all the numbers that describe one quantity.

    Attributes
    ----------
    place
        The last digit shown is worth ``10**place``. None if nothing tells the uncertainty.
    scientific
        Whether to write powers of ten: with no `place`, only for large values.
    one_signed
        Whether zero is ruled out, so that a small value must not be rounded to it.
    digits
        The most significant digits to show where there is no `place`.
    """

    place: int | None = None
    scientific: bool = False
    one_signed: bool = False
    digits: int = 6

    @classmethod
    def of(cls, *intervals: tuple[float, float]) -> "Precision":
        """Choose the digits that show the narrowest interval's width to three figures."""
        finite = [(a, b) for a, b in intervals if math.isfinite(b - a)]
        # A width at the level of rounding error is no width.
        widths = [b - a for a, b in finite if b - a > 1e-14 * max(abs(a), abs(b))]
        if not widths:
            return cls()
        size = min(max(abs(a), abs(b)) for a, b in finite if b > a)
        return cls(
            place=_exponent(min(widths)) - 2,
            scientific=_exponent(size) not in _PLAIN_EXPONENTS,
            one_signed=not any(a < 0 < b for a, b in intervals),
        )

    @classmethod
    def of_ratios(cls, *intervals: tuple[float, float]) -> "Precision":
        """Like `of`, unless the ends are orders of magnitude apart and no one place suits them."""
        wide = any(b > 100 * a for a, b in intervals)
        return cls(scientific=True, digits=3) if wide else cls.of(*intervals)

    def number(self, value: float) -> str:
        """Write one value."""
        if self.place is None:
            if self.scientific and _LARGE <= abs(value) < math.inf:
                return _write(value, _exponent(value) - self.digits + 1, scientific=True)
            return exact(value, self.digits)
        if value and math.isfinite(value):
            if _exponent(value) >= _PLAIN_EXPONENTS.stop and not self.scientific:
                return significant(value)
            if self.one_signed and _exponent(value) <= self.place:
                return significant(value, 2)
        return _write(value, self.place, scientific=self.scientific)

    def spread(self, value: float) -> str:
        """Write a standard error or SD, which is never rounded to zero."""
        return Precision(self.place, self.scientific, one_signed=True).number(value)

    def interval(self, lower: float, upper: float) -> str:
        """Write an interval; an end whose search failed is a question mark."""
        if math.isnan(lower) and math.isnan(upper):
            return MISSING
        return " to ".join("?" if math.isnan(end) else self.number(end) for end in (lower, upper))


def brief(estimates: Sequence[float], null: float, *, ratio: bool = False) -> Precision:
    """Spare the reader a decimal where the intervals are wide, but never round an end to `null`.

    There are two `estimates`, each followed by the ends of its interval.
    """
    _, a, b, _, c, d = estimates
    intervals = [(min(ends), max(ends)) for ends in ((a, b), (c, d))]
    digits = (Precision.of_ratios if ratio else Precision.of)(*intervals)
    if (place := digits.place) is None:
        return digits
    wide = not any(0 < high - low < 300 * 10.0**place for low, high in intervals)
    gaps = [abs(end - null) for end in (a, b, c, d) if 0 < abs(end - null) < math.inf]
    places = range(place + (wide and place < 0), place - 2, -1)
    clear = (n for n in places if all(gap > 10.0**n / 2 for gap in gaps))
    return replace(digits, place=next(clear, place))
