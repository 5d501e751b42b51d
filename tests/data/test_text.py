"""Free text, and sparse matrices."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rgml_numba as rg
from rgml_numba import evaluation as ev
from rgml_numba.estimators import RGMLTransformer

pytestmark = pytest.mark.usefixtures("no_notice")
TOPICS = ["card lost stolen wallet", "transfer payment pending bank", "refund returned order shop"]
Y = np.arange(240) % 3


def sentences(words_each, space=" ", topics=TOPICS):
    rng = np.random.default_rng(0)
    filler = [f"w{number}" for number in range(60)]
    return [
        space.join([*rng.choice(topics[code].split(), 2), *rng.choice(filler, words_each - 2)]) for code in Y
    ]


def held_out_error(X, **options):
    return ev.compare({"RGML": rg.RGML()}, X, Y, ev.Protocol(noise=(0,), splits=1), **options)[0].mean


@pytest.mark.parametrize(
    "texts",
    [
        sentences(6),
        sentences(3),
        sentences(5, "", ["卡片丢失 钱包被偷", "银行转账 付款等待", "商店退款 订单退回"]),
    ],
    ids=["sentences", "phrases", "no spaces"],
)
def test_a_table_of_text_alone_is_read_as_text(texts):
    frame = pd.DataFrame({"id": np.arange(240), "message": texts})
    with pytest.warns(rg.DataWarning, match="left out as ids: 'id'"):
        error = held_out_error(frame)
    assert error < 0.1


def test_text_beside_other_columns_is_used_once_it_is_named(tmp_path):
    frame = pd.DataFrame({"x": np.sin(np.arange(240.0)), "message": sentences(6)})
    with pytest.warns(rg.DataWarning, match="left out as free text: 'message'"):
        assert held_out_error(frame) > 0.5
    assert held_out_error(frame, columns=rg.Columns(text="message")) < 0.1

    rg.save(model := rg.fit(rg.RGML(), frame, Y, columns=rg.Columns(text="message")), tmp_path / "model")
    later = pd.DataFrame({"x": 0.0, "message": ["LOST cards!", None, "", "🙂", frame.message[0]]})
    X = rg.encode(rg.load(tmp_path / "model"), later)[:, 1:]
    np.testing.assert_array_equal(X[4], rg.encode(model, frame)[0, 1:])
    np.testing.assert_allclose(np.linalg.norm(X, axis=1), [1, 0, 0, 0, 1])
    assert set(Y[rg.neighbors(model, later[:1], frame, k=5)[0][0]]) == {0}
    assert next(iter(rg.feature_importance(model))) == "message"


def test_an_encoder_is_named_in_the_model_and_knows_synonyms(encoder, tmp_path):
    texts = ["I lost my card", "my card was stolen", "send money abroad", "make a transfer"]
    model = rg.fit(rg.Euclidean(), pd.DataFrame({"t": texts}), columns=rg.Columns(text="t", encoder=encoder))
    rg.save(model, tmp_path / "model")
    model = rg.load(tmp_path / "model")
    assert (model.schema.columns.encoder, model.schema.width) == (encoder, 384)
    queries = pd.DataFrame({"t": ["thieves took the debit one", "wire cash overseas"]})
    assert rg.neighbors(model, queries, pd.DataFrame({"t": texts}), k=1)[0].ravel().tolist() == [1, 2]
    with pytest.raises(ValueError, match="cannot load the encoder"):
        rg.fit(rg.SCM(), pd.DataFrame({"t": texts}), columns=rg.Columns(text="t", encoder=tmp_path / "absent"))


def test_an_encoder_needs_text():
    with pytest.raises(ValueError, match="has no text to read"):
        rg.fit(rg.SCM(), np.eye(3), columns=rg.Columns(encoder="any"))


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix])
def test_a_narrow_sparse_matrix_is_its_dense_twin(form, halves):
    X, y = halves("wine")[0]
    metric = rg.fit(rg.RGML(), form(X), y)
    assert metric == rg.fit(rg.RGML(), X, y)
    np.testing.assert_array_equal(rg.transform(metric, form(X)), rg.transform(metric, X))


@pytest.fixture
def wide():
    """Ten million columns, of which 7, 8 and 9 mark the classes."""
    columns = np.column_stack([7 + Y, np.random.default_rng(0).integers(10**7, size=(240, 9))])
    return sparse.csr_array((np.ones(2400), columns.ravel(), np.arange(0, 2401, 10)), shape=(240, 10**7))


def test_a_wide_sparse_matrix_is_reduced_and_never_made_dense(wide, tmp_path):
    rg.fit(rg.RGML(), wide, Y)  # loads the code
    tracemalloc.start()
    rg.save(rg.fit(rg.RGML(), wide, Y), tmp_path / "model")
    model = rg.load(tmp_path / "model")
    Z, peak = rg.transform(model, wide), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7
    np.testing.assert_allclose(rg.transform(model, wide[[5]]), Z[5:6])
    assert held_out_error(wide) < 0.05
    assert set(list(rg.feature_importance(model))[:3]) == {7, 8, 9}
    assert (
        RGMLTransformer(random_state=0)
        .fit(wide[:150], Y[:150])
        .partial_fit(wide[150:], Y[150:])
        .summary_.n_rows
        == 240
    )
    sample = rg.summarize(wide, Y, columns=model.schema)
    np.testing.assert_array_equal(rg.fit(rg.RGML(), sample).components, model.components)


def test_bad_sparse_input_names_its_cause(wide):
    with pytest.raises(ValueError, match=r"pass columns=model\.schema"):
        rg.summarize(wide, Y)
    with pytest.raises(ValueError, match="fitted on 10000000"):
        rg.transform(rg.fit(rg.SCM(), wide), wide[:, :2000])
    wide.data[wide.indptr[3]] = np.nan
    with pytest.raises(ValueError, match="NaN at row 3"):
        rg.fit(rg.SCM(), wide)
