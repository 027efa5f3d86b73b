import numpy as np
import pytest


@pytest.fixture(autouse=True)
def overflow_is_expected():
    """The searches probe far out, and the fits that call them silence NumPy in the same way."""
    with np.errstate(all="ignore"):
        yield
