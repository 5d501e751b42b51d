"""Find the cells of a radar scene that changed between two passes, at a stated false-alarm rate.

Clutter is compound Gaussian: each complex sample is a normal vector times a random size, its texture. Tyler's
shape ignores the texture, and the affine-invariant distance ignores the clutter's covariance. So where nothing
changed, the distance between a cell's two shapes has the same law as on white noise, which gives the threshold.
Run `python examples/radar_change.py`.
"""

import numpy as np

import rgml_numba as rg

CHANNELS, SAMPLES, FALSE_ALARMS = 3, 49, 0.01


def change_scores(passes: np.ndarray, loss: rg.Loss) -> np.ndarray:
    """The distance between each cell's two shapes, from an array (2, cells, samples, channels)."""
    matrices = rg.covariances(passes, loss, centered=True).matrices
    shapes = matrices / np.linalg.det(matrices).real[..., None, None] ** (1 / CHANNELS)
    return rg.spd.distance(shapes[0], shapes[1])


def white_noise(generator: np.random.Generator, cells: int) -> np.ndarray:
    return generator.standard_normal((2, cells, SAMPLES, 2 * CHANNELS)).view(complex)


def clutter(generator: np.random.Generator, cells: int, second_phase: float) -> np.ndarray:
    """K-distributed clutter. Neighbouring channels are correlated, with a phase of 0 in the first pass."""
    lags = np.subtract.outer(np.arange(CHANNELS), np.arange(CHANNELS))
    covariances = 0.7 ** np.abs(lags) * np.exp(1j * np.multiply.outer([0.0, second_phase], lags))
    speckle = white_noise(generator, cells) @ np.linalg.cholesky(covariances).mT[:, None]
    return speckle * np.sqrt(generator.gamma(0.5, size=(2, cells, SAMPLES, 1)))


def main() -> None:
    generator = np.random.default_rng(0)
    noise, same, changed = (
        white_noise(generator, 20_000),
        clutter(generator, 10_000, 0.0),
        clutter(generator, 1000, 0.8),
    )
    for loss in rg.Tyler(), rg.Gaussian():
        threshold = np.quantile(change_scores(noise, loss), 1 - FALSE_ALARMS)
        false_alarms, found = (np.mean(change_scores(scene, loss) > threshold) for scene in (same, changed))
        print(f"{type(loss).__name__}: {false_alarms:.1%} false alarms, {found:.0%} of the changes found")


if __name__ == "__main__":
    main()
