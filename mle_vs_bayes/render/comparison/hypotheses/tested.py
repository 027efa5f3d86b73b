"""A test beside its row of the table, with its numbers as sentences write them."""

import math
from dataclasses import dataclass

from mle_vs_bayes.render.comparison.parameters import Parameter, parameters
from mle_vs_bayes.render.comparison.ratios import ratio_name
from mle_vs_bayes.render.page.evidence import bayes_factor_equals, grade, p_number, zellner_siow
from mle_vs_bayes.render.page.numbers import exact, probability, significant
from mle_vs_bayes.results.comparison import Findings
from mle_vs_bayes.results.hypotheses import HypothesisTest

# A log Bayes factor this near 0 leans neither way.
LEVEL = 0.02


@dataclass(frozen=True)
class Tested:
    """A test beside its row of the table. `ratio` names the row's exponential, if anything does.

    `scaled_priors` says that the model's default priors took their widths from the data.
    """

    test: HypothesisTest
    row: Parameter
    ci_prob: float
    ratio: str
    scaled_priors: bool

    @property
    def null(self) -> str:
        return exact(self.test.null)

    @property
    def alpha(self) -> float:
        return 1 - self.ci_prob

    @property
    def p(self) -> str:
        return p_number(self.test.p.value, self.alpha).replace("<", "under")

    @property
    def has_direction(self) -> bool:
        """Is the side in question? Not if the range or the prior allows only one."""
        test = self.test
        return not (test.at_bound or test.one_sided or math.isnan(test.prob_above))

    @property
    def side(self) -> str:
        return "above" if self.test.prob_above >= self.test.prob_below else "below"

    @property
    def least_tail(self) -> float:
        """The smallest probability worth writing. A share of the draws has no far tail."""
        return 0.01 if self.test.from_draws else 0.001

    @property
    def far_out(self) -> bool:
        """Is the smaller side under `least_tail`, beyond the draws' own error?"""
        tail = 1 - max(self.test.prob_above, self.test.prob_below)
        return tail < self.least_tail * (0.3 if self.test.from_draws else 1)

    @property
    def chance(self) -> str:
        """The posterior probability of the likelier side."""
        chance, least = max(self.test.prob_above, self.test.prob_below), self.least_tail
        if self.far_out:
            return f"over {1 - least:g}"
        return f"about {min(chance, 0.99):.2f}" if self.test.from_draws else probability(chance)

    @property
    def favoured(self) -> str:
        """What the Bayes factor leans towards."""
        effect = self.row.coefficient and self.test.null == 0
        if self.test.log_bf10 < 0:
            return f"no effect{self.row.condition}" if effect else "the null"
        return f"an effect{self.row.condition}" if effect else f"a value other than {self.null}"

    @property
    def evidence(self) -> str:
        log_bf = self.test.log_bf10
        if abs(log_bf) < LEVEL:
            return f"{bayes_factor_equals(log_bf)}, no evidence either way"
        return f"{bayes_factor_equals(log_bf)}, {grade(log_bf)} evidence for {self.favoured}"

    def prior(self, on: str = "") -> str:
        """Name the prior behind the Bayes factor."""
        marginal, default, width = self.row.marginal, self.test.default, self.test.prior_width
        if default:
            cauchy = f", here a Cauchy{on} around {self.null} with scale {significant(width, 2)}"
            return f"the default {zellner_siow([default.r])}{cauchy * math.isfinite(width)}"
        kind = "the default prior" if marginal.default_prior else "the prior"
        return f"{kind} {marginal.prior}{on}" if marginal.prior else "the model's priors"


def tested(findings: Findings) -> list[Tested]:
    rows = {p.name: p for p in parameters(findings)} if findings.tests else {}
    level, ratio = findings.mle.ci_prob, findings.description.ratio
    scaled = findings.description.priors_from_data
    return [
        Tested(t, p, level, ratio_name(p, ratio) if p.coefficient else "", scaled)
        for t in findings.tests
        for p in [rows[t.parameter]]
    ]
