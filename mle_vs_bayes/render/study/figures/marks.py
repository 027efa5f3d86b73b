"""How each method and estimate is drawn. Both confidence intervals have the likelihood's colour."""

from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.theme import Mark

# The likelihood's line is the wider, so that it still shows where the posterior's lies on top.
INTERVAL_MARKS = {
    "wald": Mark("Wald", theme.LIKELIHOOD_TEXT, width=1.2, dashes=(2.5, 1.5), marker="D"),
    "profile": Mark("Profile", theme.LIKELIHOOD, width=2.8, marker="o"),
    "credible": Mark("Credible", theme.POSTERIOR, width=1.2, marker="s"),
}
TRUTH = Mark("Truth", theme.INK, width=0.8)


def stated_level(level: str) -> Mark:
    """Return the line at the level that the intervals claim."""
    return Mark(f"Stated level, {level}", theme.INK, width=0.8)
