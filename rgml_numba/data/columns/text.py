"""Free text as numbers: by TF-IDF and a truncated SVD, or by a sentence-transformers model."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_frozen
from rgml_numba.core.values import Floats
from rgml_numba.data.columns.cells import Column, spell_cell
from rgml_numba.data.columns.encoders import PROBES, as_encoder, folder_of, load_encoder
from rgml_numba.data.columns.encodings import Encoding
from rgml_numba.data.columns.reduction import (
    MOST_ROWS,
    Reduction,
    UsualValues,
    bounded_rows,
    leading_axes,
    snapped,
    usual_values,
)

_WORD = re.compile(r"\w+")
_MOST_TERMS = 1 << 14
_PIECES = (3, 4)
_BLOCK = 4096


@dataclass(frozen=True, eq=False)
class _Text(Encoding):
    kind: ClassVar[str] = "text"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}[{axis}]" for axis in range(self._width))

    @property
    def _width(self) -> int:
        raise NotImplementedError

    def vectors(self, texts: Sequence[str]) -> Floats:
        raise NotImplementedError

    def write(self, column: Column, out: Floats) -> None:
        column = column.spelled()
        texts, codes = (*column.levels, *[""] * int(np.isnan(column.values).any())), column.codes
        order = np.argsort(codes, kind="stable")
        cuts = np.searchsorted(codes[order], range(_BLOCK, len(texts), _BLOCK))
        for first, rows in zip(range(0, len(texts), _BLOCK), np.split(order, cuts), strict=True):
            out[rows] = self.vectors(texts[first : first + _BLOCK])[codes[rows] - first]

    def row_of(self, cell: str | float | None) -> list[float] | None:
        return self.vectors(["" if cell is None else spell_cell(cell)])[0].tolist()  # type: ignore[no-any-return]


@storable("rgml.TextColumn")
@dataclass(frozen=True, eq=False)
class Terms(_Text):
    """TF-IDF over `terms`, reduced and scaled to unit length. A term is a word, or a piece of one.

    Pieces have the lengths in `pieces`. They join the forms of a word, and serve scripts that have no spaces.
    """

    terms: tuple[str, ...]
    pieces: tuple[int, ...]
    rarities: Floats
    reduction: Reduction
    usual: UsualValues | None = None

    def __post_init__(self) -> None:
        for length in self.pieces:
            as_count(length, "the length of a piece")
        vars(self)["rarities"] = as_frozen(self.rarities, "rarities", len(self.terms))

    @property
    def _width(self) -> int:
        return self.reduction.width

    @cached_property
    def _places(self) -> dict[str, int]:
        return _places_of(self.terms)

    def vectors(self, texts: Sequence[str]) -> Floats:
        weights = _tf_idf(_counts(texts, self._places, self.pieces), self.rarities)
        return snapped(_of_unit_length(self.reduction.apply(weights)), self.usual)


@storable("rgml.EmbeddedColumn")
@dataclass(frozen=True, eq=False)
class Embedded(_Text):
    """The output of the sentence-transformers model `encoder`, which is loaded when text is first encoded.

    `folder` is where a local one was found, and `fingerprint` is what it made of the `PROBES`. Models of
    earlier releases have neither, and do not tell a relative folder from a name on the hub.
    """

    encoder: str
    size: int
    folder: str | None = None
    fingerprint: Floats | None = None

    def __post_init__(self) -> None:
        as_count(self.size, "size")
        if self.fingerprint is not None:
            vars(self)["fingerprint"] = as_frozen(self.fingerprint, "fingerprint", len(PROBES), self.size)

    @property
    def _width(self) -> int:
        return self.size

    def vectors(self, texts: Sequence[str]) -> Floats:
        if self.fingerprint is None:
            model = load_encoder(as_encoder(self.encoder), may_be_folder=True)
        elif not (model := load_encoder(self.encoder, self.folder)).has_fingerprint(self.fingerprint):
            raise ValueError(
                f"the encoder {self.encoder!r} has changed since this model was fitted, and gives other "
                "vectors: restore the one that was used, or fit again"
            )
        if (vectors := model.embed(texts)).shape[1] != self.size:
            raise ValueError(
                f"the encoder {self.encoder!r} gives {vectors.shape[1]} numbers, not the {self.size} it did"
            )
        return vectors


def fit_text(column: Column, encoder: str | None) -> Encoding:
    """The encoding of a column of text, from a bounded sample of its rows."""
    if encoder:
        fingerprint = load_encoder(encoder := as_encoder(encoder)).embed(PROBES)
        return Embedded(column.name, encoder, fingerprint.shape[1], folder_of(encoder), fingerprint)
    column = column._replace(values=column.values[bounded_rows(len(column.values), MOST_ROWS)]).spelled()
    levels = (*column.levels, "")
    texts = [levels[code] for code in column.codes.tolist()]
    uses = Counter[str]()
    for word, count in Counter(word for text in texts for word in set(_words(text))).items():
        for term in _terms(word, _PIECES):
            uses[term] += count
    common = [term for term in uses if uses[term] > 1]
    terms = tuple(sorted(common, key=lambda term: (-uses[term], term))[:_MOST_TERMS])
    counts = _counts(texts, _places_of(terms), _PIECES)
    rows = np.bincount(counts.indices, minlength=len(terms))
    if not len(shared := np.flatnonzero(rows > 1)):  # a term of one row would quote it
        raise ValueError(
            f"column {column.name!r} holds no words that two rows share, so it cannot be read as text"
        )
    terms, counts = tuple(terms[code] for code in shared.tolist()), counts[:, shared]
    rarities = 1 + np.log((1 + len(texts)) / (1 + rows[shared]))
    reduction = leading_axes(weights := _tf_idf(counts, rarities))
    usual = usual_values(_of_unit_length(reduction.apply(weights)))
    return Terms(column.name, terms, _PIECES, rarities, reduction, usual)


def _of_unit_length(rows: Floats) -> Floats:
    lengths = np.sqrt(np.square(rows).sum(axis=1, keepdims=True))
    return np.asarray(rows / np.where(lengths > 0, lengths, 1.0))


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _terms(word: str, pieces: tuple[int, ...]) -> Iterator[str]:
    yield (padded := f" {word} ")
    for length in pieces:
        if length < len(padded):
            yield from (padded[start : start + length] for start in range(len(padded) - length + 1))


def _places_of(terms: Sequence[str]) -> dict[str, int]:
    return {term: code for code, term in enumerate(terms)}


def _counts(texts: Sequence[str], place: Mapping[str, int], pieces: tuple[int, ...]) -> Any:
    """How often each text has each term: the words of each text, times the terms of each word."""
    words: dict[str, int] = {}
    in_text = [[words.setdefault(word, len(words)) for word in _words(text)] for text in texts]
    in_word = [[place[term] for term in _terms(word, pieces) if term in place] for word in words]
    return (_incidence(in_text, len(words)) @ _incidence(in_word, len(place))).sorted_indices()


def _incidence(rows: list[list[int]], width: int) -> Any:
    from scipy.sparse import csr_array

    columns = np.array([column for row in rows for column in row], np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    return csr_array((np.ones(len(columns)), columns, starts), shape=(len(rows), width))


def _tf_idf(counts: Any, rarities: Floats) -> Any:
    """(1 + log count) × rarity, with each row of unit length."""
    weights = counts.copy()
    weights.data = (1 + np.log(counts.data)) * rarities[counts.indices]
    weights.data /= np.repeat(np.sqrt(weights.power(2).sum(axis=1)), np.diff(weights.indptr))
    return weights
