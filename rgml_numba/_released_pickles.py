"""Lets pickles of 0.1 and 0.2, which name modules, find each class and function wherever it lives today."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_UPGRADED = "upgraded"
# Each entry is `module: names;`. A name, or what follows its `=`, ends the tag or public name that the key
# begins. These are facts about old files, so no move or renaming changes them.
_TABLE = {
    "rgml.": """
        api: fit summarize transform; auditing.annotations: Annotations Annotator;
        auditing.findings: Audit next_review; auditing.judging: audit; base.errors: ConvergenceWarning;
        classifier.blend: Blend; classifier.experts.centres: Centres; classifier.experts.forest: Forest;
        classifier.experts.ridge: Ridge; classifier.experts.shapes: Shapes; classifier.experts.votes: Votes;
        classifier.model: Classifier NoiseAware predict predict_proba; classifier.scaling: Scaling;
        core.errors: ConvergenceWarning; core.generic: Method Model; core.storable: storable;
        covariance.losses: CustomLoss Gaussian Huber Loss StudentT Tyler;
        covariance.windows: Covariances covariances; data.boundary: encode; data.cells: Header;
        data.columns: Columns;
        data.encodings: Number=NumberColumn Date=DateColumn Ordered=OrderedColumn Category=CategoryColumn;
        data.notices: DataWarning; data.profile: Profile; data.reduction: Reduction; data.schema: Schema;
        data.summary: Summary merge; data.supervision: Pairs PartlyLabelled Quadruplets Triplets;
        data.targets: Continuous Hierarchy MultiLabel; data.text: Terms=TextColumn Embedded=EmbeddedColumn;
        deep.head: DeepHead; deep.model: DeepHead Head;
        evaluation.classifier.model: NoiseAware predict predict_proba;
        geometry.manifolds: SPDProduct UnitDetProduct dimension is_point is_tangent random_point random_tangent;
        geometry.mean: riemannian_mean;
        geometry.operations: distance exp geodesic inner log norm project retract riemannian_gradient transport;
        geometry.values: Point Tangent; io.model_files: load save; manifolds.manifold: Manifold;
        manifolds.mean: riemannian_mean;
        manifolds.membership: dimension is_point is_tangent project random_point random_tangent;
        manifolds.operations: distance exp geodesic inner log norm retract riemannian_gradient transport;
        manifolds.products: SPDProduct UnitDetProduct; manifolds.values: Point Tangent;
        methods.auto.choice: Choice; methods.auto.method: Auto; methods.closed_form: GMML SCM Euclidean;
        methods.covariance: class_metrics pooled_covariance; methods.euclidean: Euclidean;
        methods.files: load save; methods.gmml: GMML; methods.itml: ITML; methods.lfda: LFDA;
        methods.lmnn: LMNN; methods.local.method: LocalRGML; methods.local.model: LocalMetric;
        methods.lsml: LSML; methods.many: Failure fit_many fit_path;
        methods.metric: Metric SetAside mahalanobis_matrix; methods.mlkr: MLKR; methods.mmc: MMC;
        methods.nca: NCA; methods.rca: RCA; methods.rgml: RGML;
        methods.rgml.certificates.certify: Certificate certify; methods.rgml.curvature: hessian;
        methods.rgml.divergences: Divergence KullbackLeibler Riemannian; methods.rgml.method: RGML;
        methods.rgml.pairs.differences: Differences differences sample_differences;
        methods.rgml.problem: Problem cost gradient manifold;
        methods.rgml.results: class_metrics pooled_covariance; methods.rgml.solving: BlockDescent solve;
        methods.scm: SCM; methods.scml: SCML; methods.sdml: SDML; methods.summary: Summary merge;
        methods.supervision: Pairs PartlyLabelled Triplets; metric.distances: neighbors pair_distance;
        metric.importance: feature_importance; metric.linear: Metric SetAside mahalanobis_matrix;
        optimisation.checks: Check check_geodesic_convexity check_gradient check_retraction;
        optimisation.differences: Differences differences sample_differences;
        optimisation.divergences: KullbackLeibler Riemannian;
        optimisation.losses: CustomLoss Gaussian Huber StudentT Tyler;
        optimisation.problem: Problem cost gradient manifold; optimisation.solution: Solution Status Trace;
        optimisation.solvers: BlockDescent GradientDescent solve;
        solvers.checks: Check check_geodesic_convexity check_gradient check_retraction;
        solvers.objective: Objective; solvers.solution: Solution Status Trace;
        solvers.solver: ConjugateGradient GradientDescent LBFGS Solver;
    """,
    "rgml.estimators.": """
        estimators.classifier: RGMLClassifier; estimators.common: _distance=distance;
        estimators.transformers: MetricTransformer RGMLTransformer;
    """,
    "rgml.evaluation.": """
        evaluation.protocol: Protocol Score compare;
        evaluation.scores: Retrieval Verification knn_error retrieval verification verify_pairs;
        evaluation.splits: Split mislabel split_classes split_rows;
    """,
    "rgml.linalg.": """
        geometry.linalg: cholesky eigh expm invsqrtm logdet logm powm sqrtm Eigen;
        linalg.functions: cholesky eigh expm invsqrtm logdet logm powm sqrtm Eigen;
    """,
    "rgml.metric_learn.": """
        metric_learn._inputs: ArrayIndexer; metric_learn.base_metric: _distance=distance;
        metric_learn.constraints: Constraints; metric_learn.covariance: Covariance;
        metric_learn.itml: ITML ITML_Supervised; metric_learn.lfda: LFDA; metric_learn.lmnn: LMNN;
        metric_learn.lsml: LSML LSML_Supervised; metric_learn.mlkr: MLKR; metric_learn.mmc: MMC MMC_Supervised;
        metric_learn.nca: NCA; metric_learn.rca: RCA RCA_Supervised; metric_learn.scml: SCML SCML_Supervised;
        metric_learn.sdml: SDML SDML_Supervised;
    """,
    _UPGRADED: """
        deep.head: Head; evaluation.classifier.blend: Blend; evaluation.classifier.centres: Centres;
        evaluation.classifier.model: Classifier; evaluation.classifier.panel: Panel Trusting;
        evaluation.classifier.scaling: Scaling; evaluation.classifier.shapes: Shapes;
        evaluation.classifier.votes: Voters; geometry.factors: Factored; linalg.definite: Definite;
    """,
}
TARGETS: dict[str, dict[str, str]] = {}
"""From each old module, and each package above one, to what its names stand for."""


class _Finder:
    """Gives each old module a `__getattr__` for the names that it has lost, or a stand-in if it is gone."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name not in TARGETS:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        others = (finder.find_spec(name, path, target) for finder in later)
        # A folder that an upgrade left behind has no loader.
        spec = next((spec for spec in others if spec and spec.loader), ModuleSpec(name, None, is_package=True))
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, usual: Any) -> None:
        self.usual = usual

    def __getattr__(self, name: str) -> Any:
        return getattr(self.usual, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """The usual loader, if there is one, takes over from here."""
        spec.loader, module = self.usual or self, ModuleType(spec.name)  # type: ignore[assignment]
        vars(module)["__getattr__"] = partial(_find, spec.name)
        if spec.submodule_search_locations is None and any(old.startswith(f"{spec.name}.") for old in TARGETS):
            module.__path__ = []  # a package has become one file
        return module

    def exec_module(self, module: ModuleType) -> None:
        if self.usual:
            self.usual.exec_module(module)


def _find(module: str, name: str) -> Any:
    if (target := TARGETS[module].get(name)) is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    if target.startswith(_UPGRADED):
        return import_module("rgml_numba.io.version_1").pickled_class(name)
    return import_module("rgml_numba.core.storable").find(target)


def install() -> None:
    """Read the table, and watch the imports of the modules in it, and of no others."""
    for prefix, entries in _TABLE.items():
        for entry in entries.split(";")[:-1]:
            module, *names = entry.replace(":", "").split()
            path = "rgml_numba"
            for part in module.split("."):
                found = TARGETS.setdefault(path := f"{path}.{part}", {})
            found |= {name.partition("=")[0]: prefix + name.rpartition("=")[2] for name in names}
    sys.meta_path.insert(0, _Finder())
