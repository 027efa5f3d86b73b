"""Drawing from a posterior: a Metropolis chain, its error, its checks, and prediction."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from mle_vs_bayes.fit.sampling import convergence
from mle_vs_bayes.lessons import coin
from mle_vs_bayes.lessons.drawing import Axis, Layer, Panel, draw
from mle_vs_bayes.lessons.panels import CHANCE, columns, span
from mle_vs_bayes.lessons.quadrature import Distribution, midpoints
from mle_vs_bayes.lessons.scenes import Exhibit, Material, Scene, exhibit, menu, slider
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.numbers import exact, fixed, percent, significant
from mle_vs_bayes.render.page.theme import Mark

P = np.linspace(0, 1, 201)
P_AXIS = replace(CHANCE, title="p")
EXACT = Mark("Exact posterior", theme.POSTERIOR, width=1.5)
DRAWS = Mark("Draws", theme.POSTERIOR, fill=0.3)
WARM_UP = 200
MOST_TRACED = 200


@dataclass(frozen=True)
class Chain:
    """Step i goes from `path[i]` to `path[i + 1]`, which is its proposal if its luck was enough."""

    path: Array
    proposals: Array
    luck: Array


def metropolis(target: Distribution, start: float, jump: float, steps: int, seed: int) -> Chain:
    cells, heights = midpoints(target.edges), target.masses / np.diff(target.edges)
    # NumPy promises that the legacy generator's stream will never change.
    rng = np.random.RandomState(seed)
    jumps, luck = rng.normal(0, jump, steps), rng.random_sample(steps)
    path, height = [start], np.interp(start, cells, heights)
    for move, chance in zip(jumps.tolist(), luck.tolist(), strict=True):
        proposed = np.interp(path[-1] + move, cells, heights, left=0, right=0)
        accepted = chance * height < proposed
        path.append(path[-1] + move * accepted)
        height = proposed if accepted else height
    return Chain(np.array(path), path[:-1] + jumps, luck)


def material() -> Material:
    facts = {"limit": exact(convergence.MOST_R_HAT), "warm_up": str(WARM_UP)}
    return Material([_walk(), _fill(), _chains(), _prediction()], facts)


def _histogram(draws: Array, target: Distribution, bins: int) -> list[Layer]:
    heights, edges = np.histogram(draws, bins, (0, 1), density=True)
    return [
        columns(DRAWS, midpoints(edges), heights, width=1 / bins),
        draw("line", EXACT, x=P, y=target.density(P)),
    ]


def _walk() -> Exhibit:
    posterior, steps = coin.posterior(6, 10, coin.FLAT), 30
    chain = metropolis(posterior, 0.3, 0.2, steps, seed=1)
    here_mark = Mark("Here", theme.POSTERIOR, marker="o")
    there_mark = Mark("Proposal", theme.INK, marker="D")
    ticks = Mark("Draws so far", theme.POSTERIOR, marker="|")
    trace = Mark("", theme.POSTERIOR, width=1.2, marker="o")

    def scene(step: int) -> Scene:
        here, there, path = chain.path[step - 1], chain.proposals[step - 1], chain.path[: step + 1]
        low, high = posterior.density([here, there])
        curve = [
            draw("line", EXACT, x=P, y=posterior.density(P)),
            draw("points", ticks, x=path[1:], y=0.2),
            draw("points", here_mark, x=here, y=low),
            draw("points", there_mark, x=there, y=high),
        ]
        history = [
            draw("line", trace, x=np.arange(step + 1), y=path),
            draw("points", there_mark, x=step, y=there),
        ]
        panels = [
            Panel("One step", CHANCE, Axis("Density", (0, 3)), curve),
            Panel("The chain so far", Axis("Step", (-1, steps + 1)), P_AXIS, history),
        ]
        values = {
            "here": fixed(here, 3),
            "there": fixed(there, 3),
            "ratio": significant(high / low),
            "luck": fixed(chain.luck[step - 1], 3),
            "outcome": "stays" if path[-1] == here else "moves",
        }
        return Scene(panels, values)

    return exhibit("walk", scene, slider("step", "Step", range(1, steps + 1), 1))


def _fill() -> Exhibit:
    lengths = (25, 100, 400, 1600, 6400, 25_600)

    @cache
    def run(flips: int) -> tuple[Distribution, Array]:
        posterior = coin.posterior(flips * 3 // 5, flips, coin.FLAT)
        chain = metropolis(
            posterior, 0.5, 2.4 * posterior.sd, WARM_UP + lengths[-1], seed=flips + 4
        )
        return posterior, chain.path[1 + WARM_UP :]

    def scene(length: int, flips: int) -> Scene:
        posterior, chain = run(flips)
        # A short chain misjudges its own error, so the whole one says what is typical.
        error = convergence.mean_error(chain[None]) * np.sqrt(chain.size / length)
        draws = chain[:length]
        layers = _histogram(draws, posterior, bins=round(8 * np.sqrt(flips)))
        values = {
            "mean": fixed(draws.mean(), 4),
            "error": significant(error, 2),
            "effective": f"{float(f'{(posterior.sd / error) ** 2:.2g}'):,.0f}",
            "exact": fixed(posterior.mean, 4),
            "sd": fixed(posterior.sd, 3),
            "credible": span(*posterior.interval, 2),
        }
        return Scene([Panel("The draws, in bins", CHANCE, Axis("Density"), layers)], values)

    draws = slider("draws", "Draws", lengths, 100, "{:,}".format)
    return exhibit("fill", scene, draws, slider("flips", "Flips", (10, 40, 160), 10))


def _chains() -> Exhibit:
    one_peak = coin.posterior(6, 10, coin.FLAT)
    matching = coin.CELLS**2 + (1 - coin.CELLS) ** 2
    two_peaks = Distribution.of(coin.EDGES, coin.log_likelihood(82, 100, matching))
    apart, lengths = (0.1, 0.35, 0.65, 0.9), (50, 200, 1000, 4000)
    setups = {
        "one peak": (one_peak, apart, 0.3),
        "tiny jumps": (one_peak, apart, 0.004),
        "two peaks": (two_peaks, apart, 0.06),
        "one start": (two_peaks, (0.9,) * 4, 0.06),
    }
    colours = (theme.POSTERIOR, "#6fa8dc", theme.INK, "#a0a4ab")

    @cache
    def run(setup: str) -> Array:
        target, starts, jump = setups[setup]
        steps = WARM_UP + lengths[-1]
        chains = [metropolis(target, start, jump, steps, seed) for seed, start in enumerate(starts)]
        return np.array([chain.path[1 + WARM_UP :] for chain in chains])

    def scene(setup: str, length: int) -> Scene:
        draws = run(setup)[:, :length]
        r_hat = convergence.check(["p"], draws[..., None], np.zeros(1)).r_hat[0]
        shown = np.arange(0, length, max(1, length // MOST_TRACED))
        traces = [
            draw("line", Mark("", colour, width=0.8), x=shown + 1, y=chain[shown])
            for colour, chain in zip(colours, draws, strict=True)
        ]
        pooled = _histogram(draws, setups[setup][0], bins=50)
        panels = [
            Panel("Four chains", Axis("Draw"), P_AXIS, traces),
            Panel("All their draws", CHANCE, Axis("Density"), pooled),
        ]
        passed = r_hat <= convergence.MOST_R_HAT
        return Scene(panels, {"r_hat": fixed(r_hat, 3), "check": "passes" if passed else "fails"})

    draws = slider("draws", "Draws in each", lengths, 1000)
    return exhibit("chains", scene, menu("setup", "The problem", list(setups)), draws)


def _prediction() -> Exhibit:
    future = 20
    counts, given_p = np.arange(future + 1), coin.chances(future, coin.CELLS)
    marks = {
        "plug_in": Mark("Plug-in", theme.LIKELIHOOD, fill=0.9),
        "predictive": Mark("Posterior predictive", theme.POSTERIOR, fill=0.9),
    }
    axes = Axis("Heads in the next 20 flips", (-0.6, future + 0.6)), Axis("Probability")

    def scene(share: float, flips: int) -> Scene:
        heads = round(share * flips)
        forecasts = (
            coin.chances(future, coin.estimate(heads, flips).value),
            coin.posterior(heads, flips, coin.FLAT).masses @ given_p,
        )
        layers, values = [], {"heads": str(heads)}
        for name, shift, chances in zip(marks, (-0.2, 0.2), forecasts, strict=True):
            layers.append(columns(marks[name], counts + shift, chances, width=0.4))
            values[name] = fixed(np.sqrt(chances @ (counts - chances @ counts) ** 2))
        return Scene([Panel("Two forecasts", *axes, layers)], values)

    share = slider("share", "Seen: heads", [fifths / 5 for fifths in range(6)], 0.6, percent)
    flips = slider("flips", "Seen: flips", (5, 10, 20, 50, 200, 1000), 5)
    return exhibit("forecast", scene, share, flips)
