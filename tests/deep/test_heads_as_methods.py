"""A learned head is one more method for scikit-learn and for `rgml compare`. These tests need PyTorch."""

import json

import pytest
from sklearn.datasets import load_iris

import rgml_numba as rg
from rgml_numba.cli import main
from rgml_numba.estimators import MetricTransformer

pytestmark = pytest.mark.usefixtures("torch")


def test_a_head_transforms_frames_but_has_no_matrix():
    frame, y = load_iris(return_X_y=True, as_frame=True)
    estimator = MetricTransformer(rg.DeepHead(n_hidden=4, epochs=1)).set_output(transform="pandas")
    assert len(estimator.fit_transform(frame, y)) == len(frame)
    assert (estimator.metric_.feature_names, hasattr(estimator, "components_")) == (tuple(frame.columns), False)


def test_compare_takes_a_head_and_the_classifier(capsys):
    assert (
        main(["compare", "iris", "--methods=head-proxy,classifier", "--splits=2", "--noise=0", "--json"]) == 0
    )
    assert [result["mean"] < 15 for result in json.loads(capsys.readouterr().out)["results"]] == [True, True]
