"""The share of one core's peak floating-point rate that the solver reaches."""

from functools import partial

import numpy as np

import rgml_numba as rg
from benchmarks import data
from benchmarks.timing import interleaved, print_table
from rgml_numba._compiler.kernels import OutVector, kernel
from rgml_numba._compiler.simd import WIDE, at, fma, lane_sum, splat_wide
from rgml_numba.linalg.dense import aligned, product

REPEATS = 2000


@kernel
def _only_multiply_add(start: float, repeats: int) -> float:
    """Twelve independent chains of full-width FMAs, with no memory traffic."""
    a, b, c = splat_wide(start), splat_wide(2 * start), splat_wide(3 * start)
    d, e, f = splat_wide(4 * start), splat_wide(5 * start), splat_wide(6 * start)
    for _ in range(repeats):
        a, b, c = fma(a, start, start), fma(b, start, start), fma(c, start, start)
        d, e, f = fma(d, start, start), fma(e, start, start), fma(f, start, start)
    return lane_sum(a + b + c + d + e + f)


@kernel
def _products(memory: OutVector, size: int, repeats: int) -> None:
    a = aligned(memory)
    for _ in range(repeats):
        product(a, False, at(a, size * size), at(a, 2 * size * size), size, size, size)


def main() -> None:
    (X, y), _ = data.halves("letters")
    (n, p), count = X.shape, y.max() + 1
    method = rg.RGML(n_pairs=75 * count * (count - 1))
    passes = rg.fit(method, X, y).solution.iterations + 1
    # A product with the rows and a symmetric one, two passes over the pairs, and the square products.
    per_pass = 3 * n * p * p + 8 * p * method.n_pairs + 12 * count * p**3
    work = {
        "FMA loop (the peak)": (partial(_only_multiply_add, 0.5, 100 * REPEATS), 1200 * WIDE * REPEATS),
        "16 × 16 product": (partial(_products, np.ones(800), 16, REPEATS), 2 * 16**3 * REPEATS),
        "whole Tyler fit, Letters": (partial(rg.fit, method, X, y), passes * per_pass),
    }
    seconds = interleaved({name: run for name, (run, _) in work.items()})
    rates = [flops / seconds[name] / 1e9 for name, (_, flops) in work.items()]
    rows = ([name, f"{rate:.1f}", f"{rate / rates[0]:.0%}"] for name, rate in zip(work, rates, strict=True))
    print_table(["", "GFLOP/s", "share of peak"], rows)
