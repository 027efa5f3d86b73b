from functools import cache

import pytest

from mle_vs_bayes.render.comparison.exports import save

from . import cases


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A function from a kind of result to the folder that it was saved in, once."""

    @cache
    def folder(kind):
        out = tmp_path_factory.mktemp(kind)
        save(*cases.EVERY_KIND[kind](), out)
        return out

    return folder
