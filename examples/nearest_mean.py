"""Classify recordings by the nearest Riemannian mean of their covariance matrices, as is done with EEG trials.

Run `python examples/nearest_mean.py`.
"""

import numpy as np

import rgml_numba as rg


def class_means(matrices: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """One mean for each of the labels 0, 1, …"""
    return np.array([rg.spd.mean(matrices[labels == label]) for label in range(labels.max() + 1)])


def nearest(means: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    return rg.spd.pairwise(matrices, means).argmin(axis=1)


def recordings(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Trials of 128 samples from 8 sensors, with spikes. Each of 3 classes has one louder source."""
    generator, labels = np.random.default_rng(0), np.arange(count) % 3
    sources = generator.standard_normal((count, 128, 8)) * (1 + 0.5 * np.eye(8)[labels, None])
    sources[generator.random((count, 128)) < 0.03] *= 20
    return sources @ generator.standard_normal((8, 8)), labels


def main() -> None:
    trials, labels = recordings(600)
    for loss in rg.Gaussian(), rg.Tyler():
        matrices = rg.covariances(trials, loss).matrices
        predicted = nearest(class_means(matrices[:300], labels[:300]), matrices[300:])
        print(f"{type(loss).__name__}: {np.mean(predicted == labels[300:]):.0%} right")


if __name__ == "__main__":
    main()
