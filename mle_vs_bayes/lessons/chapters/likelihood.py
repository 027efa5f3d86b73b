"""Probability and likelihood: one table, read across and down."""

from dataclasses import replace

import numpy as np

from mle_vs_bayes.lessons import coin
from mle_vs_bayes.lessons.bench import Bench
from mle_vs_bayes.lessons.drawing import Axis, Layer, Panel, draw
from mle_vs_bayes.lessons.panels import CHANCE, LABEL, LIKELIHOOD_LINE, columns, scientific
from mle_vs_bayes.lessons.scenes import Exhibit, Material, Scene, exhibit, menu, slider
from mle_vs_bayes.numerics.log_density import Array
from mle_vs_bayes.render.page import theme
from mle_vs_bayes.render.page.numbers import exact, fixed
from mle_vs_bayes.render.page.theme import Mark

HEADS, FLIPS = 6, 10
ACROSS = Mark("Across: probabilities of the data", theme.INK, width=1.5)
DOWN = Mark("Down: likelihoods of the parameter", theme.LIKELIHOOD, width=2.4)
CELL = Mark("", theme.PRIOR)


def material() -> Material:
    likelihoods = np.exp(coin.log_likelihood(HEADS, FLIPS, np.array([0.5, 0.6, 0.7])))
    area = np.exp(coin.on_cells(HEADS, FLIPS)) @ np.diff(coin.EDGES)
    facts = {
        "at_5": fixed(likelihoods[0], 3),
        "at_6": fixed(likelihoods[1], 3),
        "at_7": fixed(likelihoods[2], 3),
        "ratio": fixed(likelihoods[1] / likelihoods[0]),
        "mle": exact(coin.estimate(HEADS, FLIPS).value),
        "area": fixed(float(area), 3),
    }
    return Material([_urns(), _coin()], facts)


def _urns() -> Exhibit:
    counts = range(0, 101, 10)
    bench = Bench.of("urn", black=1, white=0, shares=[count / 100 for count in counts])
    urns = np.arange(len(counts))
    chances = np.exp([bench.with_data(black=black).log_likelihood(urn=urns) for black in (1, 0)]).T

    def scene(in_b: int, colour: int) -> Scene:
        table = chances[[counts.index(90), counts.index(in_b)]]
        x, y = np.meshgrid(range(2), range(2))
        across, down = table.sum(axis=1), table.sum(axis=0)
        layers = [
            *_cells(x, y, shades=table / 2, texts=[fixed(v, 1) for v in table.flat]),
            draw("labels", LABEL, x=2, y=[0, 1], text=[fixed(v, 1) for v in across]),
            draw("labels", LABEL, x=[0, 1], y=2, text=[fixed(v, 1) for v in down]),
            draw("boxes", ACROSS, x=-0.5, x2=2.4, y=0.5, y2=1.5),
            draw("boxes", DOWN, x=colour - 0.5, x2=colour + 0.5, y=-0.5, y2=2.4),
        ]
        colours = {0.0: "Black", 1: "White", 2: "Sum"}
        data = Axis("The data: the ball drawn", (-0.5, 2.5), colours, top=True)
        urn = Axis("The parameter", (2.5, -0.5), {0: "Urn A", 1: "Urn B", 2: "Sum"})
        values = {
            "a": fixed(table[0, colour], 1),
            "b": fixed(table[1, colour], 1),
            "across": exact(across[1]),
            "down": fixed(down[colour], 1),
        }
        return Scene([Panel("P(colour | urn)", data, urn, layers, type_size=15)], values)

    black = slider("black", "Black balls in urn B", counts, 30)
    colour = menu("colour", "The ball you drew", {"black": 0, "white": 1})
    return exhibit("urns", scene, black, colour)


def _coin() -> Exhibit:
    chances, counts = [tenths / 10 for tenths in range(11)], np.arange(FLIPS + 1)
    table = coin.chances(FLIPS, np.array(chances))
    texts = ["1" if v == 1 else "0" if v == 0 else fixed(v)[1:] for v in table.flat]
    cells = _cells(*np.meshgrid(counts, chances), np.sqrt(table) / 2, texts, height=0.1)
    fine = np.linspace(0, 1, 101)
    heads_axis = Axis("Heads in 10 flips", (-0.55, 10.55), {k: str(k) for k in range(FLIPS + 1)})
    heading = replace(heads_axis, top=True)
    p_axis = replace(CHANCE, limits=(1.056, -0.056), names={p: exact(p) for p in chances})

    def scene(p: float, heads: int) -> Scene:
        row, column = table[chances.index(p)], table[:, heads]
        frames = [
            draw("boxes", ACROSS, x=-0.5, x2=10.5, y=p - 0.05, y2=p + 0.05),
            draw("boxes", DOWN, x=heads - 0.5, x2=heads + 0.5, y=-0.05, y2=1.05),
        ]
        shared = Mark("The shared cell", theme.INK, marker="D")
        across = [
            columns(replace(CELL, fill=0.5), counts, row, width=0.7),
            draw("points", shared, x=heads, y=row[heads]),
        ]
        curve = np.exp(coin.log_likelihood(heads, FLIPS, fine))
        down = [
            draw("line", LIKELIHOOD_LINE, x=fine, y=curve),
            draw("points", shared, x=p, y=row[heads]),
        ]
        panels = [
            Panel("P(heads | p)", heading, p_axis, [*cells, *frames], shape="tall"),
            Panel("The row: p is fixed", heads_axis, Axis("Probability"), across),
            Panel("The column: the data are fixed", CHANCE, Axis("Likelihood"), down),
        ]
        values = {
            "cell": scientific(row[heads]),
            "across": exact(row.sum()),
            "down": fixed(column.sum(), 3),
            "mle": exact(coin.estimate(heads, FLIPS).value),
        }
        return Scene(panels, values)

    row = slider("p", "Row: p", chances, 0.5)
    column = slider("heads", "Column: heads", range(FLIPS + 1), HEADS)
    return exhibit("coin", scene, row, column)


def _cells(x: Array, y: Array, shades: Array, texts: list[str], height: float = 1) -> list[Layer]:
    x, y, half = x.ravel(), y.ravel(), height / 2
    return [
        draw("boxes", CELL, x=x - 0.5, x2=x + 0.5, y=y - half, y2=y + half, shade=shades.ravel()),
        draw("labels", LABEL, x=x, y=y, text=texts),
    ]
