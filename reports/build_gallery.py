"""Rebuild the gallery: python reports/build_gallery.py, or make gallery."""

import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import mle_vs_bayes as mvb

GALLERY = Path(__file__).resolve().parent / "gallery"
PICTURE = ("trial", "arm[T.streptomycin]")
REPORTS = {
    "trial": (
        "A trial, for a sceptic",
        "logistic ../../models/proportions.csv --formula 'improved ~ arm' "
        "--prior 'arm[T.streptomycin]=Normal(0, 0.7)' --title 'Streptomycin for tuberculosis'",
    ),
    "mixed": (
        "A mixed model",
        "linear ../../docs/data/stools.csv --formula 'effort ~ stool + (1 | person)' "
        "--title 'The effort of rising from four stools'",
    ),
    "coin": ("6 heads in 10 flips", "coin --heads 6 --flips 10 --prior 'p=Beta(2, 2)'"),
    "normal": ("1,000 draws from Normal(2, 1.5)", "normal draws.csv --column y"),
    "line": ("A line through four points", "linear points.csv --formula 'y ~ x'"),
    "sceptic": (
        "9 heads in 10, for a sceptic",
        "coin --heads 9 --flips 10 --prior 'p=Beta(8, 8)'",
    ),
}


def write_data() -> None:
    draws = np.random.RandomState(218).normal(2, 1.5, 1000)
    (GALLERY / "draws.csv").write_text("\n".join(["y", *map(repr, draws.tolist()), ""]))
    (GALLERY / "points.csv").write_text("x,y\n1,6\n2,5\n3,7\n4,10\n")


def write_report(name: str, arguments: str) -> str:
    """Keep a report's Markdown and figures, and return the first line of its verdict."""
    with tempfile.TemporaryDirectory() as out:
        program = Path(sys.executable).with_name("mle-vs-bayes")
        command = [program, "report", *shlex.split(arguments), "--out", out]
        subprocess.run(command, cwd=GALLERY, check=True, stdout=subprocess.DEVNULL)
        shutil.rmtree(GALLERY / name, ignore_errors=True)
        shutil.copytree(Path(out, "figures"), GALLERY / name / "figures")
        shutil.copy(Path(out, "report.md"), GALLERY / name)
        result = mvb.load(out)
    if name == PICTURE[0]:
        figure = result.plot(var_names=[PICTURE[1]])
        figure.savefig(GALLERY / "picture.png", dpi=130, facecolor="white")
    return result.verdict()[0]


def main() -> None:
    GALLERY.mkdir(exist_ok=True)
    write_data()
    lines = [
        "# Gallery",
        "",
        "`make gallery` rebuilds these reports. The command in each one runs in this folder.",
        "",
        "| Report | Verdict |",
        "|---|---|",
        *(
            f"| [{title}]({name}/report.md) | {write_report(name, arguments)} |"
            for name, (title, arguments) in REPORTS.items()
        ),
    ]
    (GALLERY / "README.md").write_text("\n".join([*lines, ""]), encoding="utf-8")


if __name__ == "__main__":
    main()
