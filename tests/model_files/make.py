"""Writes sample models of the current file format, and their outputs: `python -m tests.model_files.make`.

Run it once for each new format. The samples stand for users' files, so those of a released format never change.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import rgml_numba as rg
from rgml_numba.io.model_files import VERSION

METHODS = {
    "rgml": rg.RGML(),
    "rgml-options": rg.RGML(rg.StudentT(), divergence=rg.KullbackLeibler(), n_components=2, normalize=True),
    "scm": rg.SCM(),
    "gmml": rg.GMML(),
    "itml": rg.ITML(),
    "mmc": rg.MMC(),
    "lmnn": rg.LMNN(),
    "nca": rg.NCA(),
    "lfda": rg.LFDA(),
    "rca": rg.RCA(),
    "sdml": rg.SDML(),
    "lsml": rg.LSML(),
    "scml": rg.SCML(),
    "mlkr": rg.MLKR(),
    "auto": rg.Auto(),
    "local": rg.LocalRGML(),
    "classifier": rg.NoiseAware(),
    "head": rg.DeepHead(n_hidden=4, epochs=2),
}

folder = Path(__file__).parent / f"v{VERSION}"
folder.mkdir()
codes = np.arange(48) % 3
rows = np.random.default_rng(0).normal(size=(48, 3)) * (1 + codes[:, None] / 2) + 3 * np.eye(3)[codes]
X, y = pd.DataFrame(rows[3:], columns=["u", "v", "w"]), np.array(["ant", "bee", "cow"])[codes[3:]]
expected = {"rows": rows[:3].tolist()}
for name, method in METHODS.items():
    model = rg.fit(method, X, y)
    rg.save(model, folder / f"{name}.rgml", class_matrices=name == "rgml-options")
    functions = ["transform", "predict_proba"] if name == "classifier" else ["transform"]
    expected[name] = {function: getattr(rg, function)(model, rows[:3]).tolist() for function in functions}

# A table with every kind of column, and gaps.
words = np.array(["red ants march home", "busy bees make honey", "slow cows chew grass"])
table = pd.DataFrame(
    {
        "size": np.where(np.arange(48) % 7 == 1, np.nan, rows[:, 0]),
        "colour": np.array(["red", "gold", "brown", None])[(codes + (rows[:, 1] > 2)) % 4],
        "wild": rows[:, 2] > 1,
        "seen": pd.date_range("2020-01-01", periods=48)[np.argsort(rows[:, 1])].strftime("%Y-%m-%d"),
        "note": [f"{words[code]} on day {day % 5}" for day, code in enumerate(codes)],
    }
)
expected["table"] = json.loads(table[:3].to_json())
for name, method in {"table-rgml": rg.RGML(), "table-classifier": rg.NoiseAware()}.items():
    model = rg.fit(method, table[3:], y, columns=rg.Columns(text=["note"]))
    rg.save(model, folder / f"{name}.rgml")
    functions = ["transform", "predict_proba"] if name.endswith("classifier") else ["transform"]
    new = pd.DataFrame(expected["table"])
    expected[name] = {function: getattr(rg, function)(model, new).tolist() for function in functions}
(folder / "expected.json").write_text(json.dumps(expected) + "\n")
