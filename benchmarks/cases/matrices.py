"""Stacks of matrices: `covariances`, `spd`, `linalg` and `jit`."""

from functools import partial
from pkgutil import resolve_name

import numba
import numpy as np

import rgml_numba as rg
from benchmarks.cases.case import family, large, middling, small

TOL = 1e-6
STACK, WINDOWS = "{:,} matrices, p = {}", "{:,} windows of {} × {}"
ORDERS = (4, 8, 22, 32, 33, 55, 56, 64, 65, 128, 129, 256)
"""They lie on both sides of each change of engine in `rgml_numba.linalg`."""


def windows(count, n, p):
    """Centred rows with heavy tails and correlated columns."""
    generator = np.random.default_rng(p)
    rows = generator.standard_normal((count, n, p)) / np.sqrt(generator.chisquare(3, (count, n, 1)))
    return rows @ np.linalg.cholesky(stack(1, p)[0]).T


def stack(count, p, seed=0):
    rows = np.random.default_rng(seed).standard_normal((count, 3 * p, p))
    return rows.mT @ rows / (3 * p)


def in_three_units(count, p, seed=0):
    """Scaled like a recording from magnetometers, gradiometers and electrodes."""
    units = np.resize([1e-13, 1e-11, 1e-5], p)
    return stack(count, p, seed) * np.outer(units, units)


def hermitian(count, p, seed=0):
    rows = np.random.default_rng(seed).standard_normal((count, 3 * p, 2 * p)).view(complex)
    return rows.mT @ rows.conj() / (6 * p)


@numba.njit(cache=True)
def plain_tyler(batch):
    """The fixed point as one would first write it, until a step changes A by a share of `TOL`."""
    count, _, p = batch.shape
    out = np.empty((count, p, p))
    for k in range(count):
        X, A, change = batch[k], np.eye(p), np.inf
        while change > TOL:
            lengths = (X @ np.linalg.inv(A) * X).sum(axis=1)
            update = X.T @ (X / lengths.reshape(-1, 1))
            update *= p / np.trace(update)
            A, change = update, np.linalg.norm(update - A) / np.linalg.norm(A)
        out[k] = A
    return out


def pyriemann(name):
    return resolve_name(f"pyriemann.geometry.{name}")


def unit_trace(batch):
    return batch / np.trace(batch, axis1=1, axis2=2)[:, None, None]


def orders(goals=(), shown=(), threads=(), cells=1 << 19):
    """A stack of about equally many cells for each of `ORDERS`, and at p = 8 a tenth of it and one matrix."""
    counts = {p: max(4, min(2000, int(float(f"{cells / p**2:.1g}")))) for p in ORDERS}
    sizes = [small(1, 8), small(counts[8] // 10, 8)]
    for p, count in counts.items():
        tables = "matrices " * (p in shown) + "threads" * (p in threads)
        sizes.append((middling if p <= 65 else large)(count, p, goal=dict(goals).get(p), tables=tables))
    return sizes


def on_stacks(peer, operands=1, *arguments, draw=stack, **options):
    """Both sides take the same arguments."""

    def make(function, count, p):
        given = *(draw(count, p, seed) for seed in range(operands)), *arguments
        theirs = pyriemann(peer) if isinstance(peer, str) else peer
        return partial(function, *given, **options), partial(theirs, *given, **options)

    return make


def at_a_base(peer, draw=stack, **options):
    """pyRiemann takes the base point second."""
    return on_stacks(lambda A, B: pyriemann(f"tangentspace:{peer}")(B, A, **options), 2, draw=draw)


def their_tyler(batch):
    estimate = partial(pyriemann("covariance:covariance_mest"), tol=TOL, n_iter_max=500, assume_centered=True)
    return np.array([estimate(X.T, "tyl") for X in batch])


def on_windows(loss, peer):
    def make(function, *size):
        batch = windows(*size)
        return lambda: function(batch, loss(), centered=True, tol=TOL).matrices, partial(peer, batch)

    return make


def compiled_loop(function):
    """A user's `njit` loop over a stack."""

    @numba.njit
    def loop(batch):
        for matrix in batch:
            result = function(matrix)
        return result

    return loop


def jit_eigh(function, count, p):
    return [partial(compiled_loop(eigh), stack(count, p)) for eigh in (function, np.linalg.eigh)]


def on_one(peer, operands=1, *arguments, draw=stack):
    theirs = partial(pyriemann, peer) if isinstance(peer, str) else lambda: peer
    return lambda function, p: [partial(f, *draw(operands, p), *arguments) for f in (function, theirs())]


def jit_tyler(function, n, p):
    return partial(function, windows(1, n, p)[0]), partial(plain_tyler, windows(1, n, p))


def covariances():
    tyler = partial(family, "covariances", work="Tyler `covariances`", compared=unit_trace)
    sizes = small(1000, 48, 8), middling(10_000, 48, 8, tables="matrices threads"), large(20, 800, 128)
    yield from tyler("a plain `njit` loop", WINDOWS, on_windows(rg.Tyler, plain_tyler), *sizes)
    sizes = small(100, 24, 4, tables="matrices"), middling(100, 180, 30, tables="matrices"), large(20, 384, 64)
    yield from tyler("pyRiemann", WINDOWS, on_windows(rg.Tyler, their_tyler), *sizes)
    sizes = small(1000, 48, 8), middling(10_000, 48, 8, goal=1), middling(1000, 250, 22, goal=1)
    sizes += middling(200, 500, 64, goal=1), large(20, 1000, 256)
    make = on_windows(rg.Gaussian, lambda batch: batch.mT @ batch)
    yield from family(
        "covariances", "one `matmul`", WINDOWS, make, *sizes, work="Gaussian `covariances`", compared=unit_trace
    )


def complex_cases():
    def sizes(goal=None, cells=1 << 18):
        goals = {p: goal if p in (3, 22) else None for p in (3, 8, 12, 13, 22, 25, 48, 49, 64)}
        stacks = [middling(max(8, min(2000, cells // p**2)), p, goal=goals[p]) for p in goals]
        return small(8, 8), *stacks, large(8, 128)

    both, geometric = partial(on_stacks, draw=hermitian), sizes()
    for name, make, chosen in (
        ("spd.distance", both("distance:distance_riemann", 2), sizes(0.33)),
        ("spd.pairwise", both("distance:pairwise_distance"), sizes(cells=1 << 11)),
        ("spd.log", at_a_base("log_map_riemann", hermitian, C12=True), geometric),
        ("spd.exp", at_a_base("exp_map_riemann", hermitian, Cm12=True), geometric),
        ("spd.geodesic", both("geodesic:geodesic_riemann", 2, 0.3), geometric),
        ("spd.mean", both("mean:mean_riemann", tol=1e-8), sizes(0.33)),
        ("linalg.logm", both("base:logm"), sizes()),
        ("linalg.eigh", both(np.linalg.eigh), sizes()),
        ("linalg.cholesky", both(np.linalg.cholesky), sizes()),
    ):
        peer = "NumPy" if name in ("linalg.eigh", "linalg.cholesky") else "pyRiemann"
        compared = (lambda found: found[0]) if name == "linalg.eigh" else np.asarray
        yield from family(name, peer, STACK, make, *chosen, work=f"complex `{name}`", compared=compared)
    make, chosen = on_one("distance:distance_riemann", 2, draw=hermitian), (small(4), middling(22))
    yield from family("jit.distance", "pyRiemann", "p = {}", make, *chosen, work="complex `jit.distance`")


def cases():
    yield from complex_cases()
    yield from covariances()
    roots = ("sqrtm", "invsqrtm", "expm")
    for name, make, sizes in (
        (
            "spd.distance",
            on_stacks("distance:distance_riemann", 2),
            orders({128: 0.5, 256: 0.6}, (4, 22, 64), (22,)),
        ),
        ("spd.log", at_a_base("log_map_riemann", C12=True), orders({64: 0.5, 128: 1})),
        ("spd.exp", at_a_base("exp_map_riemann", Cm12=True), orders()),
        ("spd.geodesic", on_stacks("geodesic:geodesic_riemann", 2, 0.3), orders()),
        ("spd.mean", on_stacks("mean:mean_riemann", tol=1e-8), orders((), (22, 64), (22, 64))),
        ("spd.median", on_stacks("median:median_riemann", tol=1e-6), orders(cells=1 << 15)[1:]),
        ("riemannian_mean", on_stacks("mean:mean_riemann", tol=1e-8), orders()[:5]),
        ("linalg.logm", on_stacks("base:logm"), orders({64: 0.5, 128: 1})),
        ("linalg.powm", on_stacks("base:powm", 1, 0.3), orders()),
        *((f"linalg.{name}", on_stacks(f"base:{name}"), orders()) for name in roots),
    ):
        yield from family(
            name, "pyRiemann", STACK, make, *sizes, compared=None if "median" in name else np.asarray
        )
    sizes = (
        small(20, 8),
        middling(200, 22, tables="matrices"),
        middling(30, 64),
        middling(30, 65),
        large(20, 129),
    )
    make = on_stacks("distance:pairwise_distance")
    yield from family("spd.pairwise", "pyRiemann", STACK, make, *sizes, compared=np.asarray)
    for name, peer, goals, compared in (
        ("eigh", np.linalg.eigh, dict.fromkeys((64, 128, 256), 1.5), lambda found: found[0]),
        ("cholesky", np.linalg.cholesky, dict.fromkeys((8, 22, 64, 256), 1), np.asarray),
        ("logdet", np.linalg.slogdet, (), None),
    ):
        yield from family(f"linalg.{name}", "NumPy", STACK, on_stacks(peer), *orders(goals), compared=compared)

    make, sizes = on_stacks(np.linalg.eigh, draw=in_three_units), (middling(50, 40), large(10, 128))
    for name in "linalg.eigh", "linalg.logm":
        yield from family(name, "NumPy's `eigh`", STACK, make, *sizes, work=f"`{name}` in three units")
    sizes = middling(2000, 8, tables="matrices"), large(20, 64)
    yield from family(
        "jit.eigh", "NumPy's in the loop", STACK, jit_eigh, *sizes, compared=lambda found: found[0]
    )
    sizes = small(4), middling(22), large(128)
    for name in (*roots, "logm"):
        yield from family(f"jit.{name}", "pyRiemann", "p = {}", on_one(f"base:{name}"), *sizes)
    yield from family("jit.distance", "pyRiemann", "p = {}", on_one("distance:distance_riemann", 2), *sizes)
    for name, make in (
        ("log", on_one(lambda A, B: pyriemann("tangentspace:log_map_riemann")(B, A, C12=True), 2)),
        ("exp", on_one(lambda A, U: pyriemann("tangentspace:exp_map_riemann")(U, A, Cm12=True), 2)),
        ("geodesic", on_one("geodesic:geodesic_riemann", 2, 0.3)),
    ):
        yield from family(f"jit.{name}", "pyRiemann", "p = {}", make, *sizes, compared=np.asarray)
    sizes = small(20, 4), middling(200, 4), middling(50, 22), large(20, 128)
    yield from family("jit.mean", "pyRiemann", STACK, on_stacks("mean:mean_riemann"), *sizes)
    sizes = small(48, 8), middling(480, 8), large(800, 128)
    yield from family("jit.tyler", "a plain `njit` loop", "{} × {}", jit_tyler, *sizes)
