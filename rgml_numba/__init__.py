"""Robust Geometric Metric Learning: `metric = rg.fit(rg.RGML(), X, y)`, then `rg.transform(metric, X)`."""

from importlib import import_module

_EXPORTS = {
    "api": "fit transform summarize",
    "base.errors": "ConvergenceWarning",
    "geometry.values": "Point Tangent",
    "geometry.manifolds": "SPDProduct UnitDetProduct dimension is_point is_tangent random_point random_tangent",
    "geometry.operations": "inner norm distance geodesic exp log retract transport project riemannian_gradient",
    "geometry.mean": "riemannian_mean",
    "optimisation.checks": "Check check_gradient check_retraction check_geodesic_convexity",
    "optimisation.differences": "Differences differences sample_differences",
    "optimisation.losses": "Gaussian Tyler StudentT Huber CustomLoss",
    "optimisation.divergences": "Riemannian KullbackLeibler",
    "optimisation.problem": "Problem manifold cost gradient",
    "optimisation.solution": "Solution Status Trace",
    "optimisation.solvers": "BlockDescent GradientDescent solve",
    "methods.metric": "Metric SetAside mahalanobis_matrix",
    "methods.rgml": "RGML",
    "methods.many": "Failure fit_many fit_path",
    "methods.covariance": "class_metrics pooled_covariance",
    "methods.closed_form": "Euclidean SCM GMML",
    "methods.itml": "ITML",
    "methods.mmc": "MMC",
    "methods.lmnn": "LMNN",
    "methods.nca": "NCA",
    "methods.supervision": "Pairs Triplets PartlyLabelled",
    "methods.files": "save load",
    "methods.summary": "Summary merge",
    "evaluation.classifier": "NoiseAware Classifier predict predict_proba",
    "deep": "DeepHead Head",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = [*_HOMES, "linalg"]


def __getattr__(name: str) -> object:
    if name == "linalg":
        return import_module("rgml_numba.geometry.linalg")
    if name not in _HOMES:
        raise AttributeError(f"module 'rgml_numba' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"rgml_numba.{_HOMES[name]}"), name)
    return globals()[name]
