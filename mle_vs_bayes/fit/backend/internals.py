"""Every use of a library's internals. Check these first when a new series comes out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from nutpie.compile_pymc import CompiledPyMCModel
from pymc.distributions.distribution import _support_point
from pymc.distributions.shape_utils import _change_dist_size
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _icdf, _logccdf, _logcdf, _logprob
from scipy.special import cython_special

# PyMC looks a distribution's methods up in these, by the class of its Op.
REGISTRIES = (_logprob, _logcdf, _logccdf, _icdf, _support_point, _change_dist_size)


def print_name(op: Any) -> str:
    return getattr(op, "_print_name", ("Unknown",))[0]


def default_transform(dist: Any) -> Any:
    return _default_transform(dist.owner.op, dist)


def copyable(model: pm.Model) -> pm.Model:
    """Return a view of a model with no initial values or parent, since PyMC copies no other."""
    view = object.__new__(type(model))
    initial = dict.fromkeys(model.free_RVs)
    vars(view).update(vars(model), rvs_to_initial_values=initial, _parent=None)
    return view


def swap_op(node: Any, op: Any) -> None:
    """Change a node's Op in place, unseen by its graph: safe only in the very last rewrite."""
    node.op = op


def numba_function(compiled: Any) -> Callable[..., Any]:
    """Return the machine code inside a PyTensor function, for Numba code to call."""
    return compiled.vm.jit_fn


def special_function_name(name: str, arity: int) -> str:
    """Return the name under which SciPy exports a special function of real numbers, if it does."""
    signature = f'"double ({"double, " * arity}int __pyx_skip_dispatch)"'
    exported = cython_special.__pyx_capi__
    names = (name, *(f"__pyx_fuse_{i}{name}" for i in range(3)))
    return next((each for each in names if signature in repr(exported.get(each))), "")


def nutpie_model(
    size: int, logp: Any, expand: Any, start: Callable[[int], np.ndarray], user_data: np.ndarray
) -> CompiledPyMCModel:
    """Fill in nutpie's record of a compiled model that has one vector of parameters, z."""
    return CompiledPyMCModel(
        compiled_logp_func=logp,
        compiled_expand_func=expand,
        initial_point_func=start,
        user_data=user_data,
        n_expanded=size,
        shape_info=(["z"], [slice(0, size)], [(size,)]),
        _n_dim=size,
        _shapes={"z": (size,)},
        _coords={},
        dims={},
        shared_data={},
        shared_var_keys={},
        logp_func=None,
        expand_func=None,
    )


def priors_set_later(spec: Any) -> dict[str, Any]:
    """Return the arguments of a Bambi model's last `set_priors`, if it has had one."""
    return spec._added_priors
