"""Each row keeps its own label, or the collection is refused."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rgml_numba as rg

ROWS = np.arange(600.0)
FRAME = pd.DataFrame(
    {"a": ROWS, "b": np.sin(ROWS), "key": np.arange(600) * 7 % 40, "label": np.arange(600) % 3}
)
OTHER = pd.DataFrame({"key": np.arange(40), "extra": 1})
MIXERS = {
    "shuffle": lambda frame: frame.shuffle("key"),
    "merge": lambda frame: frame.merge(dd.from_pandas(OTHER, npartitions=3), on="key", broadcast=False),
    "broadcast": lambda frame: frame.merge(OTHER, on="key"),
    "index": lambda frame: frame.set_index("key"),
    "sort": lambda frame: frame.sort_values("key"),
}
PAIRINGS = {
    "values": lambda s: (s[["a", "b"]].values, s["label"]),
    "both values": lambda s: (s[["a", "b"]].values, s["label"].values),
    "measured": lambda s: (s[["a", "b"]].to_dask_array(lengths=True), s["label"].to_dask_array(lengths=True)),
    "label values": lambda s: (s[["a", "b"]], s["label"].values),
    "computed": lambda s: (s[["a", "b"]], s["label"].compute().to_numpy()),
}


def is_rightly_paired(summary):
    return summary.n_rows == 600 and (summary.rows[:, 0] % 3 == summary.codes).all()


@pytest.mark.parametrize(("mixer", "shuffle"), [*((mixer, "disk") for mixer in MIXERS), ("shuffle", "tasks")])
def test_shuffled_rows_keep_their_labels_or_are_refused(mixer, shuffle):
    with dask.config.set({"dataframe.shuffle.method": shuffle}):
        mixed = MIXERS[mixer](dd.from_pandas(FRAME, npartitions=3))
        assert is_rightly_paired(rg.summarize(mixed[["a", "b", "label"]], "label"))
        assert is_rightly_paired(rg.summarize(mixed[["a", "b"]], mixed[["label"]]))
        assert is_rightly_paired(rg.summarize(*PAIRINGS["values"](mixed.persist())))
        for pairing in PAIRINGS.values():
            if shuffle == "disk" and mixer != "broadcast":
                with pytest.raises(ValueError, match="same shuffle or merge"):
                    rg.summarize(*pairing(mixed))
            else:
                assert is_rightly_paired(rg.summarize(*pairing(mixed)))


def test_a_shuffled_collection_is_not_computed_apart_from_its_labels():
    mixed = dd.from_pandas(FRAME, npartitions=3).shuffle("key", shuffle_method="disk")
    for call in (
        lambda: rg.fit(rg.RGML(), FRAME[["a", "b"]], mixed.label),
        lambda: rg.fit_many(rg.RGML(), mixed[["a", "b"]], FRAME.label, [range(300)]),
        lambda: rg.fit(rg.RGML(), mixed[["a"]].values, rg.Continuous(ROWS)),
        lambda: rg.Continuous(mixed.b),
    ):
        with pytest.raises(ValueError, match="comes out of a shuffle"):
            call()


def test_labels_that_are_sorted_apart_from_their_rows_are_pointed_out():
    frame = dd.from_pandas(FRAME, npartitions=3)
    for labels in frame.label.map_partitions(lambda part: part[::-1]), FRAME.label[::-1]:
        with pytest.warns(rg.DataWarning, match="paired by position") as caught:
            rg.summarize(frame[["a", "b"]], labels)
        assert len(caught) == 1


def test_an_xarray_array_is_what_it_holds():
    X, y = FRAME[["a", "b"]].to_numpy(), FRAME.label.to_numpy()
    metric = rg.fit(rg.RGML(), X, y)
    assert type(rg.transform(metric, xr.DataArray(X))) is np.ndarray
    for labels in xr.DataArray(y), xr.DataArray(y).chunk(250), da.from_array(y[:, None], chunks=250):
        assert rg.fit(rg.RGML(), xr.DataArray(X).chunk(200), labels) == metric
    np.testing.assert_allclose(
        rg.transform(metric, xr.DataArray(X).chunk(200)).compute(), rg.transform(metric, X)
    )


@pytest.mark.parametrize("partitions", [3, 5])
def test_partitions_may_lack_a_level_or_every_label(partitions):
    frame = FRAME[["b"]].assign(c=np.repeat([None, "x", "y"], 200))
    labels = FRAME.label.astype(str).mask(ROWS < 200)
    with pytest.warns(rg.DataWarning, match="set aside 200 of 600"):
        metric = rg.fit(rg.RGML(), dd.from_pandas(frame, 3), dd.from_pandas(labels, partitions))
    np.testing.assert_allclose(metric.components, rg.fit(rg.RGML(), frame[200:], labels[200:]).components)
