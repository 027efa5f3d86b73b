"""Run nutpie's NUTS in whitened coordinates, on machine code or on a Python function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie.compiled_pyfunc import from_pyfunc

from mle_vs_bayes.fit.backend.functions import Data
from mle_vs_bayes.fit.backend.machine_code import stretched
from mle_vs_bayes.fit.backend.native import NativeDensity
from mle_vs_bayes.numerics.log_density import Array, Evaluate
from mle_vs_bayes.progress import advancer

STATISTICS = ("diverging", "energy", "logp", "n_steps", "depth", "step_size", "mean_tree_accept")

# Draws with the chains one after another, and the sampler's statistics by chain and draw.
type Trace = tuple[Array, dict[str, Array]]


class SamplerError(RuntimeError):
    """A library's sampler gave up on these data."""


@dataclass(frozen=True)
class Nuts:
    """One run, in coordinates z with x = centre + factor @ z. Each kept draw is the last of `thin`.

    `start` gives a chain's first z from its seed.
    """

    centre: Array
    factor: Array
    start: Callable[[int], Array]
    chains: int
    draws: int
    tune: int
    thin: int
    target_accept: float
    cores: int
    seed: int

    def native(self, density: NativeDensity, data: Data, stretch: float = 0.0) -> Trace:
        """Sample machine code. A `stretch` draws long tails in, by x = sinh(stretch z) / stretch.

        Any coordinates of the density beyond those of `centre` are taken as they are.
        """
        model = density.model(self.centre, self.factor, self.start, data, stretch)
        z, stats = self._run(model, self.cores)
        whitened = z[:, : self.centre.size]
        # The record is of the density without the stretch's Jacobian.
        log_jacobian = np.log(np.cosh(stretch * whitened)).sum(axis=1)
        stats["logp"] = stats["logp"] - log_jacobian.reshape(self.chains, -1)
        whitened[:] = self.centre + stretched(whitened, stretch) @ self.factor.T
        return z, stats

    def through_python(self, evaluate: Evaluate) -> Trace:
        """Sample a density that is no one graph, such as a sum over states or an integral."""
        centre, factor = self.centre, self.factor

        def log_density(z: Array) -> tuple[float, Array]:
            value, gradient = evaluate(centre + factor.dot(z))
            return value, gradient.dot(factor)

        model = from_pyfunc(
            ndim=centre.size,
            make_logp_fn=lambda: log_density,
            make_expand_fn=lambda *_: lambda z: {"z": z},
            expanded_dtypes=[np.dtype(float)],
            expanded_shapes=[centre.shape],
            expanded_names=["z"],
            make_initial_point_fn=self.start,
        )
        z, stats = self._run(model, cores=1)
        return centre + z @ factor.T, stats

    def _run(self, model: Any, cores: int) -> Trace:
        advance = advancer()
        # A blocking call would swallow Ctrl-C and return a short trace.
        sampler = nutpie.sample(
            model,
            draws=self.draws * self.thin,
            tune=self.tune,
            chains=self.chains,
            cores=min(self.chains, cores),
            seed=self.seed,
            target_accept=self.target_accept,
            save_warmup=False,
            progress_bar=False,
            progress_callback=(lambda chains: advance(_share_done(chains))) if advance else None,
            return_raw_trace=True,
            blocking=False,
        )
        try:
            positions, statistics = sampler.wait().get_arrow_trace()
        except RuntimeError as error:
            raise SamplerError(str(error)) from error
        except BaseException:  # Its threads would go on reading memory that has been freed.
            sampler.cancel()
            raise
        stats = {n: np.array([self._column(b, n)[..., 0] for b in statistics]) for n in STATISTICS}
        kept = {name: values[..., -1] for name, values in stats.items()}
        # Thinning must not hide a divergence, nor the work done.
        kept |= {"diverging": stats["diverging"].any(axis=-1), "n_steps": stats["n_steps"].sum(-1)}
        z = np.empty((self.chains, self.draws, model.n_dim))
        for chain in z:  # One at a time, since with many effects a chain is large.
            chain[:] = self._column(positions.pop(0), "z")[:, -1]
        return z.reshape(self.chains * self.draws, -1), kept

    def _column(self, batch: Any, name: str) -> Array:
        array = pyarrow.array(batch.column(name))[-self.draws * self.thin :]
        values = (array.flatten() if name == "z" else array).to_numpy(zero_copy_only=False)
        return values.reshape(self.draws, self.thin, -1)


def _share_done(chains: Sequence[Any]) -> float:
    return sum(chain.finished_draws / chain.total_draws for chain in chains) / len(chains)
