"""Each `spd` function in each geometry, on real and on complex matrices, beside pyRiemann."""

from functools import partial
from itertools import product

import numpy as np

from benchmarks.cases.case import family, middling, small
from benchmarks.cases.matrices import STACK, pyriemann, stack
from rgml_numba import spd

METRICS = {
    spd.AffineInvariant(): "riemann",
    spd.LogEuclidean(): "logeuclid",
    spd.BuresWasserstein(): "wasserstein",
}
SIZES = (
    small(10, 4, tables="geometries"),
    *(middling(*size, tables="geometries") for size in ((1000, 8), (200, 22), (48, 64))),
)
CLASSES = 4


def matrices(kind, count, p, seed):
    if kind == "real":
        return stack(count, p, seed)
    rows = np.random.default_rng(seed).standard_normal((count, 3 * p, 2 * p)).view(complex)
    return rows.conj().mT @ rows / (6 * p)


def calls(task, geometry, A, B):
    """Our arguments and pyRiemann's call. Its means stop at 1e-8, and ours at a hundredth of that."""
    metric, base, labels = METRICS[geometry], B[0], np.arange(len(A)) % CLASSES

    def theirs(name, *arguments, **options):
        return partial(pyriemann(name.format(metric)), *arguments, **options)

    def recentred():
        if metric == "logeuclid":
            logs = pyriemann("base:logm")(A)
            return pyriemann("base:expm")(logs - logs.mean(axis=0))
        whitener = pyriemann("base:invsqrtm")(theirs("mean:mean_{}", A)())
        return whitener @ A @ whitener

    match task:
        case "distance":
            return (A, B), {}, theirs("distance:distance_{}", A, B)
        case "pairwise":
            return (A,), {}, theirs("distance:pairwise_distance", A, metric=metric)
        case "log":
            return (base, A), {}, theirs("tangentspace:log_map_{}", A, base, C12=True)
        case "exp":
            U = spd.log(base, A, geometry=geometry)
            return (base, U), {}, theirs("tangentspace:exp_map_{}", U, base, Cm12=True)
        case "geodesic":
            return (A, B, 0.3), {}, theirs("geodesic:geodesic_{}", A, B, 0.3)
        case "tangent_vectors":
            return (A, base), {}, theirs("tangentspace:tangent_space", A, base, metric=metric)
        case "from_tangent_vectors":
            vectors = pyriemann("tangentspace:tangent_space")(A, base, metric=metric)
            ours = spd.tangent_vectors(A, base, geometry=geometry)
            return (ours, base), {}, theirs("tangentspace:untangent_space", vectors, base, metric=metric)
        case "mean":
            return (A,), {}, theirs("mean:mean_{}", A)
        case "mean of groups":
            return (
                (A,),
                {"groups": labels},
                lambda: [theirs("mean:mean_{}", A[labels == k])() for k in range(CLASSES)],
            )
        case "recenter":
            return (A,), {}, recentred


def beside_pyriemann(task, geometry, kind, function, count, p):
    # A table has as many pairs as there are matrices in ten of the other stacks.
    count = int((20 * count) ** 0.5) if task == "pairwise" else count
    arguments, options, theirs = calls(task, geometry, matrices(kind, count, p, 0), matrices(kind, count, p, 1))
    return partial(function, *arguments, **options, geometry=geometry), theirs


def beside_the_mean(task, geometry, function, count, p):
    A = stack(count, p)
    mean = partial(spd.mean, A, geometry=geometry)
    arguments = {"median": (A,), "certify_mean": (A, mean()), "coordinates": (A[0], A)}[task]
    return partial(function, *arguments, geometry=geometry), mean


def cases():
    shared = "distance", "pairwise", "log", "exp", "geodesic", "mean", "mean of groups", "from_tangent_vectors"
    for geometry, kind, task in product(METRICS, ("real", "complex"), (*shared, "tangent_vectors", "recenter")):
        # pyRiemann's table of log-Euclidean distances is for real matrices only.
        if (geometry, kind, task) != (spd.LogEuclidean(), "complex", "pairwise"):
            make, work = partial(beside_pyriemann, task, geometry, kind), f"`spd.{task}`, {geometry}, {kind}"
            compared = np.asarray if task in shared else None
            yield from family(
                f"spd.{task.split()[0]}", "pyRiemann", STACK, make, *SIZES, work=work, compared=compared
            )
    for geometry, task in product(METRICS, ("median", "certify_mean", "coordinates")):
        make, sizes = (
            partial(beside_the_mean, task, geometry),
            (size._replace(tables="") for size in SIZES[::2]),
        )
        yield from family(f"spd.{task}", "the mean", STACK, make, *sizes, work=f"`spd.{task}`, {geometry}")
