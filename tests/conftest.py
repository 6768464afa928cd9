import os
import signal
from pathlib import Path

import pytest

from fastlr.backends import NAMES

# A shell's background job ignores SIGINT, and there the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give Numba's tests to one worker, so that each kernel is compiled once."""
    for item in items:
        if "numba" in item.name:
            item.add_marker(pytest.mark.xdist_group("numba"))


@pytest.fixture(params=NAMES)
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("FASTLR_DATA"):
        pytest.skip("FASTLR_DATA is not set, so the public data sets are not available")
    return Path(os.environ["FASTLR_DATA"])


@pytest.fixture(scope="session")
def fuzz_rounds():
    """How many damaged inputs a fuzzing test tries. Raise it for a run under a sanitizer."""
    return int(os.environ.get("FASTLR_FUZZ_ROUNDS", "2000"))
