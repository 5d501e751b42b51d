"""Protocols and scores. Only the functions that use scikit-learn import it."""

from rgml_numba.core.storable import tag_exports
from rgml_numba.evaluation.protocol import MEASURES, Protocol, Score, compare
from rgml_numba.evaluation.scores import (
    Retrieval,
    Verification,
    knn_error,
    retrieval,
    verification,
    verify_pairs,
)
from rgml_numba.evaluation.splits import Split, mislabel, split_classes, split_rows

__all__ = [
    "MEASURES",
    "Protocol",
    "Retrieval",
    "Score",
    "Split",
    "Verification",
    "compare",
    "knn_error",
    "mislabel",
    "retrieval",
    "split_classes",
    "split_rows",
    "verification",
    "verify_pairs",
]
tag_exports(__name__)
tag_exports(__name__)
