import shutil

import pytest

from . import browsers


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def window(request, tmp_path_factory):
    """A window of each browser in turn, since each lays out MathML and text in its own way."""
    if request.param == "chromium":
        with request.getfixturevalue("browser").new_context() as context:
            yield browsers.Chromium(context.new_page())
        return
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        pytest.skip("these tests need `firefox-esr` or `firefox` on PATH")
    with browsers.firefox(program, tmp_path_factory.mktemp("firefox")) as firefox:
        yield firefox
