"""Manifolds, RGML's problem, its solvers and their checks."""

from functools import partial
from inspect import Parameter, signature
from pkgutil import resolve_name

import numpy as np

import rgml_numba as rg
from benchmarks.cases.case import family, large, middling, small
from benchmarks.cases.fits import TABLE, half, synthetic

PRODUCT = "{} matrices, p = {}"
PRODUCTS = small(4, 4), middling(40, 4), middling(11, 32), middling(11, 33), large(11, 129)
TABLES = small(300, 4, 3), middling(1000, 20, 3), large(2000, 64, 10)
# pymanopt's method for each operation, and the names of its arguments.
OPERATIONS = {
    "distance": "dist x y",
    "exp": "exp x u",
    "log": "log x y",
    "retract": "retraction x u",
    "inner": "inner_product x u v",
    "norm": "norm x u",
    "project": "projection x array",
    "riemannian_gradient": "euclidean_to_riemannian_gradient x array",
    "random_point": "random_point",
    "random_tangent": "random_tangent_vector x",
}
WITHOUT_PEER = ("geodesic", "transport", "is_point", "is_tangent", "dimension")
CHECKS = ("check_gradient", "check_retraction", "check_geodesic_convexity")


def by_name(function, **values):
    """A call with those of the values that the function requires."""
    needed = [name for name, each in signature(function).parameters.items() if each.default is Parameter.empty]
    return partial(function, *(values[name] for name in needed))


def operation(peer, function, count, p):
    M = rg.SPDProduct(p, count - 1)
    x, y = rg.random_point(M, 0), rg.random_point(M, 1)
    u, v = rg.random_tangent(M, x, 2), rg.random_tangent(M, x, 3)
    values = {"x": x, "y": y, "u": u, "v": v, "array": v.matrices, "euclidean_gradient": v.matrices}
    f, grad = lambda z: rg.distance(M, z, y) ** 2, lambda z: -2 * rg.log(M, z, y)
    ours = by_name(function, M=M, t=0.3, f=f, grad=grad, **values)
    if not peer:
        return ours, None
    name, *arguments = peer.split()
    theirs = getattr(resolve_name("pymanopt.manifolds:SymmetricPositiveDefinite")(p, k=count), name)
    return ours, partial(theirs, *(getattr(values[each], "matrices", values[each]) for each in arguments))


def problem_of(X, y):
    return rg.Problem(rg.sample_differences(X, y), rg.Tyler())


def closed_forms(problem):
    return resolve_name("benchmarks.pymanopt_peer:functions")(problem.data, True, problem.lam)


def on_problem(place, function, *size):
    """`place` picks the peer among the closed forms: 0 for the cost and 1 for the gradient."""
    problem = rg.Problem(
        rg.differences(np.split(synthetic(size[0] - size[0] % size[2], *size[1:])[0], size[2]))
    )
    x = rg.random_point(M := rg.manifold(problem))
    theirs = None if place is None else partial(closed_forms(problem)[place], x.matrices)
    return by_name(function, problem=problem, x=x, u=rg.random_tangent(M, x)), theirs


def solve(is_ours, function, name):
    """Block descent on our own problem, or L-BFGS on pymanopt's functions. All must reach the same cost."""
    problem = problem_of(*half(name))
    cost, gradient, start, shift = closed_forms(problem)
    M = rg.SPDProduct(start.shape[1], len(start) - 1)
    objective = rg.Objective(M, lambda x: cost(x.matrices), lambda x: rg.Tangent(gradient(x.matrices)))
    minimise = resolve_name("benchmarks.pymanopt_peer:minimise")

    def ours():
        if is_ours:
            return function(rg.BlockDescent(), problem).cost - shift
        return function(rg.LBFGS(), objective, start=rg.Point(start)).cost

    return ours, lambda: minimise(cost, gradient, start).cost


def certify(function, *size):
    solving = partial(rg.solve, rg.BlockDescent(), problem := problem_of(*synthetic(*size)))
    return partial(function, problem, solving().point), solving


def jit_rgml(function, *size):
    groups = np.array(np.split(synthetic(size[0] - size[0] % size[2], *size[1:])[0], size[2]))
    problem = rg.Problem(rg.differences(groups), rg.Tyler())
    return partial(function, groups, problem.data.weights, problem.lam), partial(
        rg.solve, rg.BlockDescent(), problem
    )


def cases():
    for name, peer in OPERATIONS.items():
        yield from family(name, "pymanopt", PRODUCT, partial(operation, peer), *PRODUCTS)
    for name in WITHOUT_PEER + CHECKS:
        sizes = (small(4, 4), middling(40, 4), large(4, 33)) if name in CHECKS else PRODUCTS
        yield from family(name, "", PRODUCT, partial(operation, None), *sizes)
    for name, place in ("cost", 0), ("gradient", 1), ("hessian", 1), ("manifold", None):
        peer = "" if place is None else f"NumPy's {('cost', 'gradient')[place]}"
        yield from family(name, peer, TABLE, partial(on_problem, place), *TABLES)
    sizes = small("Iris"), middling("Wine", tables="solvers"), middling("Vehicle", tables="solvers")
    for work, is_ours in ("`BlockDescent`", True), ("`LBFGS`, on pymanopt's cost and gradient", False):
        make, close = partial(solve, is_ours), lambda cost: 100 * cost
        yield from family("solve", "pymanopt", "{}'s training half", make, *sizes, work=work, compared=close)
    sizes = TABLES[0], middling(1000, 20, 3, goal=5), middling(1000, 32, 3), middling(1000, 33, 3), TABLES[2]
    yield from family("certify", "the solve", TABLE, certify, *sizes)
    yield from family("jit.rgml", "`solve`", TABLE, jit_rgml, *TABLES)
