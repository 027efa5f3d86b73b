from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from mle_vs_bayes.errors import InputError
from mle_vs_bayes.results import storage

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
        assert tree.attrs == {"mle_vs_bayes_format": 2, "seed": 7, "versions": '{"pymc": "6.5"}'}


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
