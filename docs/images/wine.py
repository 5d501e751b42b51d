"""Draws wine.png: the rows of Wine before and after learning. Run it as `python -m docs.images.wine`."""

from pathlib import Path

import rgml_numba as rg
from rgml_numba.datasets import load_dataset
from rgml_numba.plots import plot_embedding

wine = load_dataset("wine")
plot_embedding(rg.fit(rg.RGML(), wine.X, wine.y), wine.X, wine.y, Path(__file__).with_suffix(".png"))
