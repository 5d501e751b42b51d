import warnings

import pytest

import rgml_numba as rg


@pytest.fixture
def no_notice():
    """Any notice that a test does not expect is an error."""
    with warnings.catch_warnings(action="error", category=rg.DataWarning):
        yield


@pytest.fixture
def encoder():
    """The name of a small sentence-transformers model, which is downloaded on first use."""
    pytest.importorskip("sentence_transformers", reason="the text extra is not installed")
    return "sentence-transformers/all-MiniLM-L6-v2"
