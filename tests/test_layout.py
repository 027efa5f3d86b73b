import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "mle_vs_bayes"
SOURCES = sorted(PACKAGE.rglob("*.py"))

# Within a row, a room may import those to its left and no other.
ORDERS = [
    "errors defaults numerics results annotation inputs fit comparison studies lessons cli",
    "progress numerics fit",
    "comparison fits choice saved cli",
    "results render comparison",
    "inputs modelling",
    "fit.backend fit.model fit.likelihood fit.mle fit.sampling fit.influence fit.posterior",
    "fit.posterior fit.hierarchy fit.predictive fit.pipeline",
    "fit.pipeline fit.evidence",
    "inputs.columns inputs.files inputs.model_files",
    "inputs.columns inputs.formulas",
    "render.page render.comparison render.choice",
    "render.page render.study",
    "render studies",
]
APART = [("render", "fit"), ("render.comparison", "render.study"), ("render", "inputs")]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def imported_from(room, other):
    return [
        f"{path.relative_to(PACKAGE)}: {name}"
        for path in SOURCES
        if f"{'.'.join(path.relative_to(PACKAGE).with_suffix('').parts)}.".startswith(f"{room}.")
        for name in IMPORTS[path]
        if f"{name}.".startswith(f"mle_vs_bayes.{other}.")
    ]


IMPORTS = {path: list(imports(path)) for path in SOURCES}


@pytest.mark.parametrize("order", ORDERS)
def test_imports_point_one_way(order):
    rooms = order.split()
    assert all(list(PACKAGE.glob(f"{room.replace('.', '/')}*")) for room in rooms)
    pairs = [(lower, upper) for i, lower in enumerate(rooms) for upper in rooms[i + 1 :]]
    assert [found for pair in pairs for found in imported_from(*pair)] == []


@pytest.mark.parametrize(("one", "other"), APART)
def test_some_rooms_know_nothing_of_each_other(one, other):
    assert imported_from(one, other) + imported_from(other, one) == []


def test_optional_libraries_are_never_imported():
    imported = {name.partition(".")[0] for names in IMPORTS.values() for name in names}
    assert not imported & {"bambi", "preliz"}


def test_only_the_backend_knows_the_tape_numba_and_nutpie():
    ours = "mle_vs_bayes.fit.backend."
    hidden = ("numba", "nutpie", f"{ours}tape", f"{ours}recorder", f"{ours}machine_code")
    knowing = {path for path, names in IMPORTS.items() if any(n.startswith(hidden) for n in names)}
    assert {path.parent for path in knowing} == {PACKAGE / "fit/backend"}


def test_private_names_of_libraries_are_used_in_one_module():
    private = re.compile(r"_[a-zA-Z]")
    for path in set(SOURCES) - {PACKAGE / "fit/backend/internals.py"}:
        parts = [part for name in IMPORTS[path] for part in name.split(".")]
        parts += [
            node.attr
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls")
        ]
        assert not list(filter(private.match, parts)), path
