import io
import subprocess
import sys
import time

import nbformat
import pytest
from nbclient import NotebookClient

import mle_vs_bayes as mvb
from mle_vs_bayes import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def terminal(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    return lambda: monkeypatch.setattr(sys, "stderr", shown := Terminal()) or shown


def test_a_long_stage_shows_its_name_and_share(terminal, monkeypatch):
    shown = terminal()
    monkeypatch.setattr(progress, "PATIENCE", 0.0)
    with progress.stages() as stage:
        stage("Sampling")
        for step in progress.counted(range(4)):
            while step == 3 and "75%" not in shown.getvalue():
                time.sleep(0.05)
    assert "Sampling" in shown.getvalue()


@pytest.mark.parametrize(
    ("patience", "wanted", "seen"), [(0, True, True), (0, False, False), (600, True, False)]
)
def test_a_fit_shows_a_bar_once_it_is_long_unless_told_not_to(
    terminal, monkeypatch, patience, wanted, seen
):
    shown = terminal()
    monkeypatch.setattr(progress, "PATIENCE", patience)
    mvb.compare(mvb.build("coin"), progress=wanted)
    assert ("Comparing the fits" in shown.getvalue()) == seen
    assert bool(shown.getvalue()) == seen


def test_the_sampler_reports_its_share():
    shares = []
    token = progress._ADVANCE.set(shares.append)
    mvb.compare(mvb.build("coin"), progress=False)
    progress._ADVANCE.reset(token)
    assert max(shares) == 1


def test_a_misspelt_row_is_refused_before_pymc_is_imported():
    script = (
        "import atexit, sys; atexit.register(lambda: print('pymc' in sys.modules)); "
        "from mle_vs_bayes.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "report", "linear", "--null", "sped=0"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "Did you mean 'speed'?" in done.stderr
    assert done.stdout.strip() == "False"


def test_a_notebook_shows_both_bars_in_place_and_then_erases_them(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cell = nbformat.v4.new_code_cell(
        "import time\n"
        "from mle_vs_bayes.progress import stages\n"
        "from mle_vs_bayes.studies.execution.progress import progress_bar\n"
        "with stages(at_once=True) as stage, progress_bar(8, 3, '', shown=True):\n"
        "    stage('Sampling')\n"
        "    time.sleep(2)"
    )
    frames = []

    class Client(NotebookClient):
        def process_message(self, msg, *args):
            frames.append(msg["content"].get("data", {}).get("text/html", ""))
            return super().process_message(msg, *args)

    Client(nbformat.v4.new_notebook(cells=[cell]), timeout=None).execute()
    assert "Sampling" in "".join(frames)
    assert "3/8" in "".join(frames)
    assert [output.get("data") for output in cell.outputs] == [{"text/plain": ""}] * 2
