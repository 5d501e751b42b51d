import os

import pytest
from hypothesis import HealthCheck, settings

from benchmarks import data

_PATIENT = {"deadline": None, "database": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("quick", max_examples=25, derandomize=True, **_PATIENT)
settings.register_profile("deep", max_examples=1000, derandomize=False, **_PATIENT)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and reference solutions beside the checkout."""
    if not data.SHARED.is_dir():
        reason = "the data folder ../shared is absent"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return data.SHARED


@pytest.fixture
def halves(request):
    """`halves(name, split)`: the training and test halves of a public data set."""

    def split(name, index=0):
        if name not in data.BUILT_IN:
            request.getfixturevalue("shared")
        return data.halves(name, index)

    return split
