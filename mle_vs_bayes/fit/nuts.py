"""Run nutpie's NUTS on a density, in whitened coordinates."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
import nutpie
import pyarrow
import pymc as pm
import pytensor
import pytensor.tensor as pt
from nutpie.compiled_pyfunc import from_pyfunc

from mle_vs_bayes.defaults import CHAINS
from mle_vs_bayes.fit.density import Density
from mle_vs_bayes.fit.graphs import substitute
from mle_vs_bayes.fit.modes import Geometry
from mle_vs_bayes.numerics.surface import Array

STATISTICS = ("diverging", "energy", "logp", "n_steps", "depth", "step_size", "mean_tree_accept")


@dataclass(frozen=True)
class Care:
    """How carefully to sample. Each kept draw is the last of `thin`."""

    target_accept: float
    tune: int
    thin: int


class Nuts:
    """Samples a density, through Python or, if `native`, through machine code alone.

    Calling back into Python starts at once but costs about 10 microseconds a gradient and uses
    one core. Native code takes seconds to build, so it pays for long runs and for studies.
    """

    def __init__(self, density: Density) -> None:
        self.density = density

    def run(
        self,
        geometry: Geometry,
        care: Care,
        *,
        draws: int,
        seed: int,
        native: bool,
        cores: int | None,
    ) -> tuple[Array, dict[str, Array]]:
        """Return x by chain and draw, and the sampler's statistics."""
        start = self._starts(geometry)
        native = native and not self.density.space.discrete
        if native:
            held = {slot.name: slot.get_value(borrow=True) for slot in self._native_slots}
            model = self._native.with_data(centre=geometry.centre, factor=geometry.factor, **held)
            model = replace(model, initial_point_func=start)
        else:
            model = self._through_python(geometry, start)
        # With several modes, chains take turns so that a seed always sends each to the same one.
        parallel = native and len(geometry.homes) == 1
        # A blocking call would swallow Ctrl-C and return a short trace.
        sampler = nutpie.sample(
            model,
            draws=draws * care.thin,
            tune=care.tune,
            chains=CHAINS,
            cores=min(CHAINS, cores or os.cpu_count() or 1) if parallel else 1,
            seed=seed,
            target_accept=care.target_accept,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,
        )
        positions, statistics = sampler.wait().get_arrow_trace()

        def column(batches: Any, name: str) -> Array:
            arrays = [pyarrow.array(batch.column(name))[-draws * care.thin :] for batch in batches]
            flat = [array.flatten() if name == "z" else array for array in arrays]
            values = np.array([array.to_numpy(zero_copy_only=False) for array in flat])
            return values.reshape(CHAINS, draws, care.thin, -1)

        stats = {name: column(statistics, name)[..., 0] for name in STATISTICS}
        kept = {name: values[..., -1] for name, values in stats.items()}
        # Thinning must not hide a divergence, nor the work done.
        kept |= {"diverging": stats["diverging"].any(axis=-1), "n_steps": stats["n_steps"].sum(-1)}
        return geometry.centre + column(positions, "z")[:, :, -1] @ geometry.factor.T, kept

    def _starts(self, geometry: Geometry) -> Callable[[int], Array]:
        """Scatter the chains more widely than the posterior, so that r_hat means something."""
        homes, surface = cycle(geometry.homes), self.density.marginal()

        def start(seed: int) -> Array:
            home = next(homes)
            jitter = np.random.default_rng(seed).uniform(-2, 2, home.size)
            floor = surface.value(geometry.centre + geometry.factor @ home) - 10 * (home.size + 2)
            for _ in range(30):
                if surface.value(geometry.centre + geometry.factor @ (home + jitter)) > floor:
                    break
                jitter /= 2
            return home + jitter

        return start

    def _through_python(self, geometry: Geometry, start: Callable[[int], Array]) -> Any:
        evaluate, centre, factor = (
            self.density.marginal().evaluate,
            geometry.centre,
            geometry.factor,
        )

        def log_density(z: Array) -> tuple[float, Array]:
            value, gradient = evaluate(centre + factor.dot(z))
            return value, gradient.dot(factor)

        return from_pyfunc(
            ndim=centre.size,
            make_logp_fn=lambda: log_density,
            make_expand_fn=lambda *_: lambda z: {"z": z},
            expanded_dtypes=[np.dtype(float)],
            expanded_shapes=[centre.shape],
            expanded_names=["z"],
            make_initial_point_fn=start,
        )

    @cached_property
    def _native(self) -> Any:
        density, space = self.density, self.density.space
        centre = pytensor.shared(np.zeros(space.size), name="centre")
        factor = pytensor.shared(np.eye(space.size), name="factor")
        with pm.Model(model=None) as whitened:
            z = pm.Flat("z", shape=space.size)
            inputs = {
                space.x: centre + factor @ z,
                density.jacobian_weight: pt.constant(np.float64(1)),
            }
            pm.Potential("density", substitute(density.objective.hoisted.output, inputs))
        return nutpie.compile_pymc_model(whitened)

    @property
    def _native_slots(self) -> list[Any]:
        used = self._native.shared_var_keys
        return [slot for slot in self.density.objective.hoisted.slots if slot in used]
