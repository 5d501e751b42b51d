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
(folder / "expected.json").write_text(json.dumps(expected) + "\n")
