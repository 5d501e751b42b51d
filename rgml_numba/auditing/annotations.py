"""Several people's answers for each row, and what they show of each person."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from rgml_numba.core.limits import require_memory
from rgml_numba.core.storable import tagged
from rgml_numba.core.values import ArrayValue, Floats, Ints, freeze
from rgml_numba.data.supervision.labels import as_label_array, encode_labels, is_gap, is_missing, label_in
from rgml_numba.data.supervision.weak import index_of, keep_index

_ROUNDS = 20
_PULL = 4.0
"""The crowd's accuracy counts as this many of an annotator's answers, and its mistakes as this many a class."""
_CORRELATION = 0.2
"""People err on the same rows: with this correlation, m answers are worth m / (1 + 0.2 (m − 1))."""


@tagged("rgml.Annotations")
@dataclass(frozen=True, eq=False, init=False)
class Annotations(ArrayValue):
    """Several annotators' answers for each row, which `audit` takes in place of one label per row.

    The audit learns how reliable each annotator is, together with the features. Its `suggested` labels are then
    the consensus.

    Parameters
    ----------
    answers
        An array, a list of lists or a frame of shape (rows, annotators). None, NaN, empty text and a masked
        cell stand for no answer. The value keeps them as `codes` into `classes`, with −1 for no answer.
    names
        A name for each annotator. The default is the frame's column names, or else the columns' positions.
    labels
        The labels to judge, one per row, which the value keeps as codes too. The default is the commonest
        answer, and of those that tie, the one in the earliest column.
    missing
        What else stands for no answer: one mark, such as −1 or "?", or a list of them. Answers that hold −1
        need it: pass `missing=-1` if that is no answer, or `missing=()` if it is a class.

    Examples
    --------
    >>> answers = rg.Annotations([["cat", "cat", None], ["dog", "cat", "dog"]], names=["Ann", "Bo", "Cy"])
    >>> answers.classes, answers.codes.tolist()
    (('cat', 'dog'), [[0, 0, -1], [1, 0, 1]])
    >>> rg.Annotations([[1, -1]], missing=-1).classes, rg.Annotations([[1, -1]], missing=()).classes
    ((1,), (-1, 1))
    """

    codes: Ints
    classes: tuple[Any, ...]
    names: tuple[Hashable, ...]
    labels: Ints

    def __init__(
        self, answers: Any, names: Sequence[Hashable] | None = None, labels: Any = None, *, missing: Any = ...
    ) -> None:
        cells = np.array(_unmasked(answers), dtype=object)
        if cells.ndim != 2 or not cells.size:
            raise ValueError(f"answers must have shape (rows, annotators), but has shape {cells.shape}")
        if names is None:
            names = getattr(answers, "column_names", getattr(answers, "columns", range(cells.shape[1])))
        if len(names) != cells.shape[1]:
            raise ValueError(f"there are {len(names)} names for {cells.shape[1]} annotators")
        if labels is not None:
            cells = np.column_stack([cells, as_label_array(_unmasked(labels), len(cells)).astype(object)])
        try:
            meaning = {cell: _as_answer(cell) for cell in dict.fromkeys(cells.flat)}
        except TypeError as error:
            raise ValueError(f"each answer must be one label ({error})") from None
        # Marks are compared as text, since NumPy writes -1 as "-1" in an array of words.
        several = missing if np.iterable(missing) and not isinstance(missing, str | bytes) else [missing]
        marks = {label_in(str(mark)) for mark in map(_as_answer, several) if mark not in (None, ...)}
        texts = {cell: label_in(str(label)) for cell, label in meaning.items() if label is not None}
        if missing is ... and "-1" in texts.values():
            raise ValueError(
                "the answers hold -1: pass missing=-1 if it marks no answer, or missing=() if it is a class"
            )
        if not (answered := [cell for cell, text in texts.items() if text not in marks]):
            raise ValueError("answers holds no answer: every cell is empty")
        found, classes = encode_labels([meaning[cell] for cell in answered], len(answered))
        code_of = dict(zip(answered, found.tolist(), strict=True))
        codes = freeze(np.reshape([code_of.get(cell, -1) for cell in cells.flat], cells.shape))
        backing = np.take_along_axis(votes(codes, len(classes)), codes, axis=1) * (codes >= 0)
        majority = codes[np.arange(len(codes)), backing.argmax(axis=1)]
        judged = freeze(majority) if labels is None else codes[:, -1]
        vars(self).update(codes=codes[:, : len(names)], classes=classes, names=(*names,), labels=judged)
        keep_index(self, answers if index_of(answers) is not None else labels)


@tagged("rgml.Annotator")
@dataclass(frozen=True, eq=False)
class Annotator(ArrayValue):
    """One line of `Audit.annotators`. `pandas.DataFrame(audit.annotators)` makes a table of them.

    Parameters
    ----------
    name
        From `Annotations.names`.
    answers
        How many rows this annotator answered.
    accuracy
        The estimated share of right answers. With few answers it stays near the crowd's.
    confusion
        (K, K): P(this annotator's answer | true class), in the order of `Audit.classes`.

    Examples
    --------
    >>> careless = np.random.default_rng(0).integers(3, size=len(y))
    >>> answers = rg.Annotations(np.column_stack([y, y, careless]))
    >>> [annotator.accuracy > 0.9 for annotator in rg.audit(rg.NoiseAware(), X, answers).annotators]
    [True, True, False]
    """

    name: Hashable
    answers: int
    accuracy: float
    confusion: Floats


def _as_answer(cell: Any) -> Any:
    """The label in a cell, or None. Gaps turn a column of integers into floats, which is undone here."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if is_gap(cell) or is_missing(cell):
        return None
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _unmasked(cells: Any) -> Any:
    """None for each masked cell. NumPy would turn it into the value that the mask hides."""
    if isinstance(cells, np.ma.MaskedArray):
        return cells.tolist()
    return type(cells)(map(_unmasked, cells)) if type(cells) in (list, tuple) else cells


def votes(answers: Ints, class_count: int) -> Floats:
    """How many annotators gave each row (n, K) to each class."""
    rows, annotators = np.nonzero(answers >= 0)
    counts = np.zeros((len(answers), class_count))
    np.add.at(counts, (rows, answers[rows, annotators]), 1)
    return counts


def consensus(answers: Ints, prior: Floats, verified: Ints) -> tuple[Floats, Floats]:
    """P(class | row, answers) (n, K), and each annotator's confusion matrix (A, K, K), by EM.

    This is Dawid and Skene's model, with the features' out-of-fold P(class | row) as each row's `prior`. The
    `verified` codes teach the matrices, but a row's probabilities do not use its own.
    """
    annotator_count, class_count = answers.shape[1], prior.shape[1]
    task = f"{annotator_count:,} annotators of {class_count:,} classes"
    require_memory(32 * annotator_count * class_count**2, task, "merge the annotators who gave few answers")
    rows, annotators = np.nonzero(answers >= 0)
    said, checked = answers[rows, annotators], np.flatnonzero(verified >= 0)
    log_prior, worth = np.log(prior.clip(1e-12)), 1 / (1 + _CORRELATION * (np.bincount(rows)[rows, None] - 1))
    scores = log_prior + votes(answers, class_count)
    for _ in range(_ROUNDS):
        posterior = softmax(scores, axis=1)
        posterior[checked] = np.eye(class_count)[verified[checked]]
        counts, own = np.zeros((annotator_count, class_count, class_count)), posterior[rows]
        np.add.at(counts.swapaxes(1, 2), (annotators, said), own)
        counts += _PULL * _expected_confusions(counts)
        totals = counts.sum(axis=2)
        # An answer is left out of the counts that weigh it, or it would vouch for itself.
        likelihoods = (counts[annotators, :, said] - own).clip(1e-12) / (totals[annotators] - own)
        scores = log_prior.copy()
        np.add.at(scores, rows, worth * np.log(likelihoods))
    return softmax(scores, axis=1), counts / totals[:, :, None]


def describe(
    names: Sequence[Hashable], answers: Ints, posterior: Floats, confusions: Floats
) -> tuple[Annotator, ...]:
    """The table of the annotators."""
    right = np.take_along_axis(posterior, answers, axis=1).sum(axis=0, where=answers >= 0)
    counts = np.count_nonzero(answers >= 0, axis=0)
    lines = zip(names, counts.tolist(), _skills(right, counts).tolist(), freeze(confusions), strict=True)
    return tuple(Annotator(*line) for line in lines)


def _skills(right: Floats, answered: Any) -> Floats:
    crowd = (right.sum() + 1) / (answered.sum() + 2)
    return np.asarray((right + _PULL * crowd) / (answered + _PULL))


def _expected_confusions(counts: Floats) -> Floats:
    """The crowd's confusion matrix, with the odds of a right answer moved to each annotator's own."""
    class_count = counts.shape[1]
    right, answered = np.trace(counts, axis1=1, axis2=2), counts.sum(axis=(1, 2))
    skills, crowd = _skills(right, answered), _skills(right.sum(keepdims=True), answered.sum(keepdims=True))
    diagonal = np.eye(class_count, dtype=np.bool_)
    common = counts.sum(axis=0) + _PULL * np.where(diagonal, crowd, (1 - crowd) / (class_count - 1))
    odds = skills / (1 - skills) / (crowd / (1 - crowd))
    expected = np.where(diagonal, odds[:, None, None], 1) * common
    return np.asarray(expected / expected.sum(axis=2, keepdims=True))
