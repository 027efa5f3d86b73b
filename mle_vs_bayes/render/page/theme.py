"""The colours and marks that every figure and page shares.

Orange is always the likelihood and blue the posterior. They differ in lightness as well as in hue,
and the likelihood is drawn as an outline where the posterior is filled, so that neither colour
blindness nor a greyscale printer can merge them.
"""

from dataclasses import dataclass
from typing import Any, Literal

LIKELIHOOD = "#e07b10"
LIKELIHOOD_TEXT = "#a34f00"  # The same hue, dark enough for small print.
POSTERIOR = "#17508f"
PRIOR = "#6b6f76"
INK = "#1f2328"
MUTED = "#585e66"
RULE = "#d8d9db"
WARNING = "#a3201d"

FEW_POINTS = 60
SANS = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Liberation Sans', Arial, sans-serif"


@dataclass(frozen=True)
class Mark:
    """How one thing is drawn, in a figure and in that figure's key.

    Attributes
    ----------
    label
        Its name in the key.
    colour
        A hexadecimal colour.
    width
        The line's width in points; 0 for no line.
    dashes
        Lengths of dash and gap, in line widths; empty for a solid line.
    marker
        A circle, a square, a diamond, a tick or an arrow, as Matplotlib names them.
    fill
        The opacity of the area that it shades; 0 for none.
    """

    label: str
    colour: str
    width: float = 0
    dashes: tuple[float, ...] = ()
    marker: Literal["", "o", "s", "D", "|", ">"] = ""
    fill: float = 0

    def stroke(self) -> dict[str, Any]:
        """Return the arguments of `Axes.plot` that draw the line."""
        style = (0, self.dashes) if self.dashes else "-"
        return {"color": self.colour, "linewidth": self.width, "linestyle": style}

    def point(self, **changes: Any) -> dict[str, Any]:
        """Return the arguments of `Axes.plot` that draw the marker, with any changes."""
        return {
            "linestyle": "none",
            "marker": self.marker,
            "markersize": {"o": 6, "|": 11}.get(self.marker, 4.5),
            "markeredgecolor": self.colour,
            "markerfacecolor": self.colour,
            "markeredgewidth": 1.3 if self.marker == "|" else 1,
        } | changes

    def cloud(self, points: int) -> dict[str, Any]:
        """Like `point`, for a scatter, whose markers are smaller and paler if they are many."""
        size, alpha = (4, 0.8) if points <= FEW_POINTS else (2.6, 0.45)
        return self.point(markersize=size, alpha=alpha, markeredgewidth=0)

    def area(self) -> dict[str, Any]:
        """Return the arguments of `Axes.fill_between` that shade the area."""
        return {"facecolor": self.colour, "alpha": self.fill, "linewidth": 0}


LIKELIHOOD_CURVE = Mark("Relative likelihood", LIKELIHOOD, width=2)
POSTERIOR_CURVE = Mark("Posterior, smoothed from draws", POSTERIOR, width=1.2, fill=0.16)
EXACT_POSTERIOR = Mark("Posterior", POSTERIOR, width=1.2, fill=0.16)
PRIOR_CURVE = Mark("Prior", PRIOR, width=1.3, dashes=(3.5, 2))
MLE = Mark("MLE and confidence interval", LIKELIHOOD, width=2, marker="o")
MEAN = Mark("Posterior mean and credible interval", POSTERIOR, width=2, marker="s")
MEDIAN = Mark("Posterior median and credible interval", POSTERIOR, width=2, marker="D")
ONWARD = Mark("Interval runs on", LIKELIHOOD, width=2, marker=">")
MAP = Mark("MAP", POSTERIOR, marker="|")
