import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from rgml_numba.deep.model import LOSSES
from rgml_numba.evaluation import knn_error, mislabel, retrieval

SMALL = {"n_hidden": 32, "epochs": 2}


@pytest.fixture(autouse=True)
def one_thread(torch):
    """PyTorch's threads spin while they wait, which is slow on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def chessboard(seed):
    """Each class lies in two opposite corners, so no linear map can bring it together."""
    rng = np.random.default_rng(seed)
    corners = rng.choice([-1, 1], (400, 2))
    return corners + rng.normal(0, 0.25, corners.shape), corners.prod(axis=1)


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_learns_what_a_linear_map_cannot(loss):
    X, y = chessboard(1)
    head = rg.fit(rg.DeepHead(loss, n_hidden=64, epochs=30, batch_size=64, learning_rate=0.03), *chessboard(0))
    assert retrieval(rg.transform(head.metric, X), y).map_at_r < 0.6
    assert retrieval(rg.transform(head, X), y).map_at_r > 0.75  # the proxy loss lets go once past its margin


def test_training_starts_from_the_given_map(halves):
    (X, y), (X_test, _) = halves("wine")
    metric = rg.fit(rg.RGML(n_components=2), X, y)
    head = rg.fit(rg.DeepHead(learning_rate=1e-12, **SMALL), X, y, start=metric)
    Z = rg.transform(head, X_test)
    np.testing.assert_allclose(np.linalg.norm(Z, axis=1), 1)
    np.testing.assert_allclose(
        head.center + head.spread * Z[:, :2] / Z[:, 2:], rg.transform(metric, X_test), atol=1e-8
    )


@pytest.mark.parametrize("loss", LOSSES)
def test_the_seed_decides_and_no_global_state_changes(halves, loss, torch):
    (X, y), _ = halves("wine")
    method = rg.DeepHead(loss, **SMALL)
    before = torch.get_rng_state(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    torch.set_num_threads(2)
    head = rg.fit(method, X, y, seed=1)
    with torch.inference_mode():
        assert rg.fit(method, X, y, seed=1) == head
    assert not np.array_equal(rg.fit(method, X, y, seed=2, start=head.metric).weights[0], head.weights[0])
    assert torch.equal(torch.get_rng_state(), before[0])
    assert pickle.dumps(np.random.get_state()) == before[1]  # noqa: NPY002


def test_rows_that_the_audit_distrusts_are_left_out(halves):
    (X, y), (X_test, y_test) = halves("wine")
    noisy = mislabel(y, 0.2, 0)
    audit = rg.fit(rg.NoiseAware(), X, noisy)
    method = rg.DeepHead(min_trust=0.5, **SMALL)
    head = rg.fit(method, X, noisy)
    trusted = audit.label_trust >= 0.5
    assert head.set_aside.rows == tuple(np.flatnonzero(~trusted))
    assert np.mean(noisy[~trusted] != y[~trusted]) > 0.8
    assert head == rg.fit(method, X, noisy, start=audit)
    without = rg.fit(rg.DeepHead(**SMALL), X[trusted], noisy[trusted], start=audit)
    np.testing.assert_allclose(rg.transform(head, X_test), rg.transform(without, X_test), atol=1e-5)
    assert knn_error(rg.transform(head, X_test), y_test) < 0.1
    for other in ((X, y), (X[1:], noisy[1:])):
        with pytest.raises(ValueError, match="fitted on these rows and labels"):
            rg.fit(method, *other, start=audit)


def test_rows_without_weight_or_label_are_left_out(halves):
    (X, y), _ = halves("iris")
    weighed = rg.fit(rg.DeepHead(**SMALL), X, y, sample_weight=y != 1)
    assert (weighed.set_aside.rows, weighed.set_aside.classes) == (tuple(np.flatnonzero(y == 1)), (1,))
    partly = rg.fit(rg.DeepHead(**SMALL), X, rg.PartlyLabelled(y, unlabelled=1), start=weighed.metric)
    np.testing.assert_array_equal(partly.weights[0], weighed.weights[0])


@pytest.mark.parametrize("loss", LOSSES)
def test_awkward_tables_give_a_finite_and_useful_head(halves, loss):
    (X, y), (X_test, y_test) = halves("wine")
    X, y = np.vstack([X, X[:9], np.full(13, 999999.0)]), [*y, *y[:9], 7]  # duplicates, and a wild class of one
    head = rg.fit(rg.DeepHead(loss, **SMALL), X * 1e12, y)
    assert knn_error(rg.transform(head, X_test * 1e12), y_test) < 0.1


def test_a_stored_head_transforms_without_pytorch(halves, tmp_path):
    (X, y), _ = halves("iris")
    frame = pd.DataFrame(X, columns=list("abcd"))
    head = rg.fit(rg.DeepHead(**SMALL), frame, y)
    rg.save(head, tmp_path / "head.rgml")
    assert rg.load(tmp_path / "head.rgml") == head
    np.testing.assert_array_equal(rg.transform(head, frame[list("dcba")]), rg.transform(head, X))
    script = f"""
import sys
sys.modules["torch"] = None
import rgml_numba as rg
print(rg.transform(rg.load(sys.argv[1]), {X[:1].tolist()}).tolist())
rg.fit(rg.DeepHead(), [[0]], [0])
"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path / "head.rgml"], capture_output=True, text=True)
    np.testing.assert_allclose(json.loads(run.stdout), rg.transform(head, X[:1]))
    assert run.stderr.endswith('torch is not installed: run pip install "rgml-numba[deep]"\n')


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "hinge"},
        {"epochs": 0},
        {"batch_size": 4},
        {"batch_size": 10**6},
        {"learning_rate": 0},
        {"min_trust": 2},
    ],
    ids=str,
)
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        rg.DeepHead(**options)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"y": None}, "needs labels"),
        ({"y": [0, 0, 0, 0]}, "two classes"),
        ({"y": [0, 1, 2, 3]}, "pair of rows"),
        ({"X": [[0], [1], [np.nan], [3]]}, "NaN at row 2, column 0"),
        ({"start": "rgml"}, "start must be a Metric or a Classifier"),
        ({"start": rg.Metric(np.eye(3), np.zeros(3))}, "4 columns"),
        ({"start": rg.Metric(np.zeros((2, 4)), np.zeros(4))}, "same point"),
    ],
)
def test_bad_input_is_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        rg.fit(rg.DeepHead(), **({"X": np.eye(4), "y": [0, 0, 1, 1]} | change))
