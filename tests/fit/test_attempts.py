"""The sampler's next attempt, as a table."""

from dataclasses import replace

import pytest

from mle_vs_bayes.fit.sampling.attempts import STRETCHED, USUAL, Outcome, next_attempt

PASSED, DIVERGED = (True, False, 1.0, 900), (False, True, 1.02, 50)
SLOW, SLOWER, CRAWLED = ((False, False, 1.02, ess) for ess in (600, 300, 20))
DISAGREED, SEPARATED = (False, False, 1.1, 600), (False, False, 2.0, 600)
STUCK = (False, False, 1.4, 5, True)


def played(results, remedy, ladder=USUAL):
    history = []
    for result in results:
        history.append(Outcome(next_attempt(history, ladder, remedy), *result))
    return next_attempt(history, ladder, remedy)


@pytest.mark.parametrize(
    ("results", "remedy", "expected"),
    [
        ([], "stretch", USUAL[0]),
        ([PASSED], "stretch", None),
        ([DIVERGED], "stretch", replace(USUAL[1], after_divergences=True)),
        ([DIVERGED, DIVERGED], "stretch", replace(USUAL[2], after_divergences=True)),
        ([DIVERGED, DIVERGED, DIVERGED], "stretch", None),
        (
            [DIVERGED, SLOW],
            "none",
            replace(USUAL[2], target_accept=0.95, after_divergences=True),
        ),
        ([DIVERGED, DIVERGED, SLOW], "none", replace(USUAL[3], after_divergences=True)),
        ([SLOWER], "none", replace(USUAL[1], thin=3)),
        ([CRAWLED], "none", replace(USUAL[1], thin=4)),
        ([CRAWLED, CRAWLED, CRAWLED], "none", replace(USUAL[3], target_accept=0.95)),
        ([STUCK], "none", USUAL[1]),
        ([SLOW], "stretch", STRETCHED[1]),
        ([SLOW, SLOW], "stretch", STRETCHED[2]),
        ([SLOW, SLOW, SLOW], "stretch", STRETCHED[3]),
        ([SLOW, SLOW, DIVERGED], "stretch", replace(USUAL[3], after_divergences=True)),
        ([SLOW, SLOW, SLOW, SLOW], "stretch", None),
        ([SLOW], "rewhiten", replace(USUAL[1], rewhiten=True)),
        ([SLOW, SLOW], "none", replace(USUAL[2], target_accept=0.95)),
        ([SLOW, SLOW, DISAGREED], "none", None),
        ([DIVERGED, STUCK], "none", replace(USUAL[2], metropolis=False, after_divergences=True)),
        ([STUCK, STUCK], "none", replace(USUAL[2], metropolis=False, after_divergences=True)),
        ([SEPARATED], "none", USUAL[1]),
        ([SEPARATED, SEPARATED], "none", None),
    ],
)
def test_the_next_attempt(results, remedy, expected):
    assert played(results, remedy) == expected


def test_a_short_ladder_ends_sooner():
    assert played([SLOW, SLOW, SLOW], "stretch", USUAL[:3]) is None
