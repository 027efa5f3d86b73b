from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mle_vs_bayes as mvb
from mle_vs_bayes.errors import InputError
from mle_vs_bayes.render.comparison.exports import save
from mle_vs_bayes.render.comparison.verdict import verdict
from mle_vs_bayes.results import storage
from mle_vs_bayes.results.migration import from_format_1

from . import cases


def write(folder, findings, idata):
    path = folder / "results.nc"
    path.write_bytes(storage.to_netcdf(findings, idata))
    return path


@pytest.mark.parametrize("kind", ["views", "urn", "infinite", "improper", "sets"])
def test_a_result_comes_back_the_same_with_its_file_gone(tmp_path, kind):
    findings, idata = cases.EVERY_KIND[kind]()
    path = write(tmp_path, findings, idata)
    again, tree = storage.read(tmp_path)
    path.unlink()
    # NaN is not equal to itself, but its text is.
    with np.printoptions(legacy="1.25"):
        assert repr(again) == repr(findings)
    xr.testing.assert_equal(tree, idata)


def test_arviz_opens_both_fits_with_the_seed_and_versions(tmp_path):
    import arviz as az

    findings, idata = cases.coin()
    with az.from_netcdf(write(tmp_path, findings, idata)) as tree:
        assert tree["summary/mle"].sel(parameter="p") == 0.6
        assert tree["summary/mle_status"].sel(parameter="p") == "ok"
        assert tree["posterior/theta"].shape == (*cases.SHAPE, 1)
        assert tree.attrs == {"mle_vs_bayes_format": 3, "seed": 7, "versions": '{"pymc": "6.5"}'}


def test_labels_and_attributes_that_netcdf_lacks_become_text(tmp_path):
    findings, idata = cases.coin()
    coords = {
        "g": pd.Categorical(["u", "v"]),
        "h": np.array([1, "b"], object),
        "k": pd.Index(["身", "y"]),
    }
    attrs = {"none": None, "nested": {"a": 1}, "flag": True}
    idata["constant_data"] = xr.Dataset({"x": (("g", "h", "k"), np.ones((2, 2, 2)))}, coords, attrs)
    before = idata.copy(deep=True)
    _, tree = storage.read(write(tmp_path, findings, idata))
    assert [tree["constant_data"][dim].values.tolist() for dim in "ghk"] == [
        ["u", "v"],
        ["1", "b"],
        ["身", "y"],
    ]
    assert tree["constant_data"].attrs == {"none": "null", "nested": '{"a": 1}', "flag": "true"}
    xr.testing.assert_identical(idata, before)


def test_a_file_from_the_first_release_still_opens():
    findings, idata = storage.read(Path(__file__).with_name("format-1.nc"))
    row = findings.summary().loc["p"]
    assert (row["mle"], row["mle_status"]) == (1, "boundary")
    assert row["ci_lb"] == pytest.approx(0.82525, abs=1e-5)
    assert np.isnan(row["mle_se"])
    assert idata["parameters/value"].parameter.values.tolist() == ["p"]


def test_an_old_reading_that_its_numbers_cannot_support_is_withdrawn(tmp_path):
    # 10 heads in 20 under Uniform(0.45, 0.55). The first release said that the data dominate.
    findings, idata = storage.read(Path(__file__).with_name("format-1-narrow-prior.nc"))
    assert findings.summary().loc["p", "cri_lb"] == pytest.approx(0.453, abs=0.002)
    assert list(findings.influence()["influence"]) == ["unknown"]
    save(findings, idata, tmp_path)
    assert "data dominate" not in (tmp_path / "report.md").read_text("utf-8").lower().split("##")[0]
    assert "earlier release" in verdict(findings)[-1]
    assert verdict(storage.read(tmp_path)[0]) == verdict(findings)


def test_format_2_keeps_its_numbers_and_names_the_earlier_rule(tmp_path):
    findings, idata = storage.read(Path(__file__).with_name("format-2.nc"))
    ends = findings.summary().loc["diet[T.b]", ["ci_lb", "ci_ub"]].tolist()
    assert ends == pytest.approx([-0.09552, 4.36219], abs=1e-4)
    save(findings, idata, tmp_path)
    assert "Satterthwaite" in (tmp_path / "report.md").read_text(encoding="utf-8")
    again = storage.read(tmp_path)[0]
    assert verdict(again) == verdict(findings)
    assert " ".join(verdict(again)).count("earlier release") == 1
    larger = storage.read(Path(__file__).with_name("format-2-choice.nc"))[0].models[1]
    assert larger.p.value == pytest.approx(0.0135, abs=1e-4)
    assert "earlier release" in larger.note


@pytest.mark.parametrize(("pull", "kept"), [(0.1, False), (0.5, True)])
def test_an_old_prior_still_matters_if_it_plainly_moved_the_peak(pull, kept):
    findings, _ = cases.coin()
    (e,), (m,) = findings.mle.estimates, findings.posterior.marginals
    old = replace(m, influence="prior matters", mode=e.value - pull * e.se)
    posterior = replace(findings.posterior, marginals=(old,))
    new = from_format_1(replace(findings, posterior=posterior, alternatives=(posterior,)))
    readings = [one.marginals[0].influence for one in (new.posterior, *new.alternatives)]
    assert readings == ["prior matters" if kept else "unknown"] * 2


@pytest.mark.parametrize(
    ("centre", "kind"), [(0, "float32"), (1e9, "float64"), (40_000, "int32"), (3, "int16")]
)
def test_large_draws_take_fewer_bytes_unless_that_would_blur_them(
    tmp_path, monkeypatch, centre, kind
):
    monkeypatch.setattr(storage, "MOST_DOUBLES", 100)
    findings, idata = cases.urn()
    rng, shape = np.random.default_rng(0), (2, 50, 3)
    values = rng.poisson(centre, shape) if "int" in kind else rng.normal(centre, 1, shape)
    idata["posterior_predictive"] = xr.Dataset({"y": (("chain", "draw", "row"), values)})
    stored = storage.read(write(tmp_path, findings, idata))[1]["posterior_predictive/y"]
    assert stored.dtype == kind
    np.testing.assert_allclose(stored, values, rtol=0, atol=1e-6)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no results\.nc"):
        storage.read(tmp_path)


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_file_is_damaged(tmp_path, kept):
    path = write(tmp_path, *cases.urn())
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="damaged"):
        storage.read(tmp_path)


def test_another_programs_file_is_refused(tmp_path):
    cases.urn()[1].to_netcdf(tmp_path / "results.nc")
    with pytest.raises(InputError, match="not written by mle-vs-bayes"):
        storage.read(tmp_path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        write(tmp_path, *cases.urn())
    with pytest.raises(InputError, match="Upgrade"):
        storage.read(tmp_path)


def test_a_result_with_no_recipe_as_in_earlier_formats_can_be_joined_to_its_model():
    model = mvb.build("coin", heads=7, flips=10)
    result = mvb.compare(model, null={"p": 0.5})
    again = mvb.Comparison(result.findings, result.idata).with_model(model)
    assert again.summary().loc["p", "cri_lb"] == result.summary().loc["p", "cri_lb"]
    assert list(again.tests()["null"]) == [0.5]
