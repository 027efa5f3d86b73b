"""Run nutpie's NUTS on a density, in whitened coordinates."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie.compiled_pyfunc import from_pyfunc

from mle_vs_bayes.fit.backend.functions import Data
from mle_vs_bayes.fit.backend.machine_code import stretched
from mle_vs_bayes.fit.sampling.density import LogPosterior
from mle_vs_bayes.fit.sampling.modes import Preconditioner
from mle_vs_bayes.numerics.log_density import Array

STATISTICS = ("diverging", "energy", "logp", "n_steps", "depth", "step_size", "mean_tree_accept")


class SamplerError(RuntimeError):
    """A library's sampler gave up on these data."""


@dataclass(frozen=True)
class NutsSettings:
    """How carefully to sample. Each kept draw is the last of `thin`.

    A `stretch` draws long tails in. Only machine code applies it.
    """

    target_accept: float
    tune: int
    thin: int
    stretch: float = 0.0


class Nuts:
    """Samples a density as machine code or, if it holds a sum or an integral, through Python."""

    def __init__(self, density: LogPosterior, chains: int, *, cores: int) -> None:
        self.density, self.chains, self.cores = density, chains, cores

    def run(
        self,
        preconditioner: Preconditioner,
        settings: NutsSettings,
        *,
        draws: int,
        seed: int,
        data: Data,
        effects: int = 0,
    ) -> tuple[Array, dict[str, Array], Array]:
        """Return draws of x, the statistics, and draws of the coordinates of any `effects`."""
        centre, factor = preconditioner.centre, preconditioner.factor
        start = self._starts(preconditioner, effects)
        native = effects > 0 or not (self.density.space.discrete or self.density.integrated)
        stretch = settings.stretch if native else 0.0
        if native:
            model = self.density.native.model(centre, factor, start, data, stretch)
        else:
            model = self._through_python(centre, factor, start)
        # With several modes, chains take turns so that a seed always sends each to the same one.
        parallel = native and len(preconditioner.modes) == 1
        # A blocking call would swallow Ctrl-C and return a short trace.
        sampler = nutpie.sample(
            model,
            draws=draws * settings.thin,
            tune=settings.tune,
            chains=self.chains,
            cores=min(self.chains, self.cores) if parallel else 1,
            seed=seed,
            target_accept=settings.target_accept,
            save_warmup=False,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,
        )
        try:
            positions, statistics = sampler.wait().get_arrow_trace()
        except RuntimeError as error:
            raise SamplerError(str(error)) from error

        def column(batch: Any, name: str) -> Array:
            array = pyarrow.array(batch.column(name))[-draws * settings.thin :]
            values = (array.flatten() if name == "z" else array).to_numpy(zero_copy_only=False)
            return values.reshape(draws, settings.thin, -1)

        stats = {n: np.array([column(b, n)[..., 0] for b in statistics]) for n in STATISTICS}
        kept = {name: values[..., -1] for name, values in stats.items()}
        # Thinning must not hide a divergence, nor the work done.
        kept |= {"diverging": stats["diverging"].any(axis=-1), "n_steps": stats["n_steps"].sum(-1)}
        z = np.empty((self.chains, draws, centre.size + effects))
        for chain in z:  # One at a time, since with many effects a chain is large.
            chain[:] = column(positions.pop(0), "z")[:, -1]
        rows = z.reshape(self.chains * draws, -1)
        if stretch:  # The record is of the density without the stretch's Jacobian.
            jacobians = np.cosh(stretch * z[..., : centre.size])
            kept["logp"] = kept["logp"] - np.log(jacobians).sum(axis=-1)
        x = centre + stretched(rows[:, : centre.size], stretch) @ factor.T
        return x, kept, rows[:, centre.size :]

    def _starts(self, preconditioner: Preconditioner, effects: int) -> Callable[[int], Array]:
        """Scatter the chains more widely than the posterior, so that r_hat means something."""
        modes = cycle(zip(preconditioner.modes, preconditioner.widths, strict=True))
        logp, turn = self.density.sum_over_states(), threading.Lock()

        def height(z: Array) -> float:
            return logp.value(preconditioner.centre + preconditioner.factor @ z)

        def start(seed: int) -> Array:
            # Chains call this from threads of their own, and a PyTensor function has one workspace.
            with turn, np.errstate(all="ignore"):
                mode, widths = next(modes)
                jitter = widths * np.random.default_rng(seed).uniform(-2, 2, mode.size)
                floor = height(mode) - 10 * (mode.size + 2)
                for _ in range(30):
                    if height(mode + jitter) > floor:
                        break
                    jitter /= 2
            return np.append(mode + jitter, np.random.default_rng([seed, 1]).normal(size=effects))

        return start

    def _through_python(self, centre: Array, factor: Array, start: Callable[[int], Array]) -> Any:
        evaluate = self.density.sum_over_states().evaluate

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
