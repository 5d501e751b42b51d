"""The head's network, written once for NumPy arrays and PyTorch tensors."""

from typing import Any

import numpy as np

from rgml_numba.core.values import Floats
from rgml_numba.metric.linear import unit_rows


def forward(inputs: Any, linear: Any, hidden: Any, output: Any) -> Any:
    """u ↦ W u + V relu(U u). The inputs' constant coordinate plays the part of the biases."""
    return inputs @ linear.T + (inputs @ hidden.T).clip(min=0) @ output.T


def initial_weights(width: int, n_hidden: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Weights for which `forward` is the identity, so that training starts from the map before it."""
    return np.eye(width), rng.normal(0, width**-0.5, (n_hidden, width)), np.zeros((width, n_hidden))


def onto_sphere(Z: Floats, center: Floats, spread: float) -> Floats:
    """Standardise, append a 1 and scale to unit length.

    The losses work on a sphere. Scaling alone would forget a row's distance from the centre, which in a few
    dimensions is much of what is known about it; with the appended 1 the map is one to one.
    """
    return unit_rows(np.column_stack([(Z - center) / spread, np.ones(len(Z))]))
