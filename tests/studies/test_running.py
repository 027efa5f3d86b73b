"""Stopping, resuming and clusters, on the urn, whose posterior needs no sampler compiled."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pandas as pd
import pymc as pm
import pytest
from click.testing import CliRunner

import mle_vs_bayes as mvb
from mle_vs_bayes.cli import main
from mle_vs_bayes.studies.execution import running, workers
from mle_vs_bayes.studies.execution.pickling import NotPortable
from mle_vs_bayes.studies.experiment import Experiment

REPLICATES = 100
OPTIONS = {"truth": "prior", "replicates": REPLICATES}
COMMAND = "study urn --black 2 --white 1 --truth prior --out out"
PATIENCE = 300
# A background job inherits an ignored SIGINT, so the child asks for Python's usual handler.
# The alarm ends it even if pytest is killed before it can clean up.
INTERRUPTIBLE = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm({2 * PATIENCE})
from mle_vs_bayes.cli import main
main()
"""


def urn():
    return mvb.build("urn", black=2, white=1)


def custom():
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.DiscreteUniform("tenths", 1, 9) / 10,
            logp=lambda value, p: pm.logp(pm.Bernoulli.dist(p), value),
            random=lambda p, rng=None, size=None: rng.binomial(1, p, size),
            dtype="int64",
            observed=[1, 0, 1, 1],
        )
    return model


@pytest.fixture(scope="module")
def undisturbed():
    return mvb.study(urn(), workers=1, **OPTIONS).replicates


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen([sys.executable, *arguments], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)


def saved(folder):
    files = folder.glob("out/.mle-vs-bayes-replicates-*")
    return sum(path.read_bytes().count(b"}]]") for path in files)


def test_the_command_carries_on_after_ctrl_c(undisturbed, folder, monkeypatch):
    endless = [*COMMAND.split(), "--replicates", "100000", "--workers", "1"]
    with started("-c", INTERRUPTIBLE, *endless, stderr=subprocess.PIPE) as process:
        wait_until(lambda: saved(folder) >= 10 or process.poll() is not None)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
        assert process.stderr.read().decode().splitlines() == [
            "Finished replicates are saved in out. The same command carries on from them.",
            "Interrupted.",
        ]
    kept, fitted, fit = min(saved(folder), REPLICATES), [], Experiment.run
    monkeypatch.setattr(Experiment, "run", lambda self, i: fitted.append(i) or fit(self, i))

    result = run(f"{COMMAND} --replicates {REPLICATES} --workers 1")
    assert f"Carrying on: {kept} of {REPLICATES} replicates" in result.stderr
    assert fitted == list(range(kept, REPLICATES))
    table = pd.read_csv("out/replicates.csv")
    pd.testing.assert_frame_equal(table.iloc[:, :-1], undisturbed.iloc[:, :-1], check_exact=True)

    fitted.clear()
    assert "Starting afresh" in run(f"{COMMAND} --replicates 3 --seed 2").stderr
    assert fitted == [0, 1, 2]


def test_a_cluster_survives_the_death_of_a_worker(undisturbed, folder, monkeypatch):
    distributed = pytest.importorskip("distributed")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    quiet["env"] = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)}
    at_home = mvb.study(custom(), truth="prior", replicates=3).replicates
    file, victims = folder / "scheduler.json", []

    @contextmanager
    def killing_midway(*_, **__):
        counted = iter(range(REPLICATES))
        yield lambda: next(counted) == 12 and victims[0].kill()

    with ExitStack() as stack:
        where = ["--port", "0", "--scheduler-file", file]
        stack.enter_context(started("-m", "dask", "scheduler", *local, *where, **quiet))
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        worker = ["-m", "dask", "worker", address, *local, "--nthreads", "1", "--no-nanny"]
        victims += [stack.enter_context(started(*worker, **quiet)) for _ in range(2)]
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=PATIENCE)

        monkeypatch.setattr(running, "progress_bar", killing_midway)
        monkeypatch.setattr(Experiment, "run", None)  # Nothing may be fitted in this process.
        study = mvb.study(urn(), client=client, **OPTIONS)
        assert victims[0].wait(PATIENCE) == -signal.SIGKILL
        pd.testing.assert_frame_equal(study.replicates, undisturbed, check_exact=True)

        assert run(f"{COMMAND} --replicates 5 --scheduler {address}").exit_code == 0
        assert saved(folder) == 5
        abroad = mvb.study(custom(), truth="prior", replicates=3, client=client).replicates
        pd.testing.assert_frame_equal(abroad, at_home, check_exact=True)


def test_workers_start_only_for_work_that_repays_them():
    assert [workers.workers_worth_starting(s, 8) for s in (0, 10, 15, 3600)] == [1, 1, 7, 8]
    assert workers.workers_worth_starting(3600, 1) == workers.workers_worth_starting(20, 2) == 1


def test_a_model_that_cannot_travel_is_run_here(undisturbed, monkeypatch):
    def refuse(_):
        raise TypeError("cannot pickle '_thread.lock' object")

    monkeypatch.setattr("cloudpickle.dumps", refuse)
    monkeypatch.setattr(workers, "workers_worth_starting", lambda *_: 2)
    assert mvb.study(urn(), truth="prior", replicates=4).replicates.equals(undisturbed[:12])
    with pytest.raises(NotPortable, match="--workers 1"):
        mvb.study(urn(), truth="prior", replicates=4, workers=2)
