"""How options are spelt on the command line."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from mle_vs_bayes.inputs.files.options import ReadOptions

READING_OPTIONS = tuple(field.name for field in fields(ReadOptions))

# A model's option with one of these names gets the prefix --model-, as in --model-seed.
_TAKEN = frozenset(
    {
        *READING_OPTIONS,
        *("help", "data", "out", "seed", "draws", "chains", "ci_prob"),
        *("prior", "prior_set", "var", "potential", "bounds", "latent", "predict"),
        *("truth", "replicates", "sizes", "sweep", "workers", "scheduler"),
        *("null", "derive", "against", "nested", "focus", "by", "power", "unit", "looks"),
    }
)


def flag(name: str) -> str:
    """Return the flag for a keyword."""
    return f"--{name.replace('_', '-')}"


def model_flag(name: str) -> str:
    """Return the flag for a keyword of a model's `build`."""
    return flag(f"model_{name}" if name in _TAKEN else name)


def words(flag: str, value: Any) -> list[str] | None:
    """Return the arguments that give a flag this value, or None if no arguments can."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    match value:
        case bool():
            return [flag if value else f"--no-{flag.removeprefix('--')}"]
        case str() | int() | float():
            return [flag, str(value)]
        case Mapping():
            return [word for key, item in value.items() for word in (flag, f"{key}={item}")]
        case list() | tuple():
            return [word for item in value for word in (flag, str(item))]
    return None


def spell(repeated: Mapping[str, Any], numbers: Mapping[str, tuple[float, float]]) -> list[str]:
    """Return the arguments for repeatable flags, then for each (value, default) that differs."""
    changed = {name: str(value) for name, (value, default) in numbers.items() if value != default}
    return [
        word for name, value in {**repeated, **changed}.items() for word in words(name, value) or ()
    ]
