"""Writes sample pickles of this release, and their outputs: `python -m tests.released.make_pickles FOLDER`.

The samples stand for users' pickles, so those of a release never change.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import rgml_numba as rg
from rgml_numba import metric_learn
from rgml_numba.estimators import MetricTransformer, RGMLTransformer

folder = Path(sys.argv[1])
folder.mkdir()
y = np.arange(33) % 3
X = np.random.default_rng(0).normal(size=(33, 2)) + 2 * np.eye(3)[y, :2]
table = pd.DataFrame(
    {
        "size": np.where(np.arange(33) % 7 == 1, np.nan, X[:, 0]),
        "colour": ["teal", "plum", *np.array(["red", "gold"])[(X[2:, 1] > 1) * 1]],
        "seen": pd.date_range("2020-01-01", periods=33)[np.argsort(X[:, 1])].strftime("%Y-%m-%d"),
        "email": [f"person{row}@example.com" for row in range(33)],
    }
)
columns = rg.Columns(ignore=["email"])
fitted = {
    "metric": (rg.fit(rg.RGML(), table, y, columns=columns), "table"),
    "auto": (rg.fit(rg.Auto(), X, y), "rows"),
    "local": (rg.fit(rg.LocalRGML(regions=1, mixtures=1), X, y), "rows"),
    "head": (rg.fit(rg.DeepHead(n_hidden=2, epochs=1), X, y), "rows"),
    "fitted": (RGMLTransformer(random_state=0, columns=columns).fit(table, y), "table"),
    "fed": (RGMLTransformer(random_state=0, columns=columns).partial_fit(table, y), "table"),
    "wrapped": (MetricTransformer(rg.GMML(), random_state=0).fit(X, y), "rows"),
    "indexed": (metric_learn.LFDA(preprocessor=X).fit(np.arange(33), y), "indices"),
}
expected = {"table": table[:3].to_dict("list"), "rows": X[:3].tolist(), "indices": [0, 1, 2], "outputs": {}}
for name, (model, kind) in fitted.items():
    rows = table[:3] if kind == "table" else expected[kind]
    Z = model.transform(rows) if hasattr(model, "transform") else rg.transform(model, rows)
    expected["outputs"][name] = kind, Z.tolist()
(folder / "fitted.pickle").write_bytes(pickle.dumps({name: model for name, (model, _) in fitted.items()}))
(folder / "expected.json").write_text(json.dumps(expected) + "\n")
