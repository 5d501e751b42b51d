"""The record of what `Auto` chose."""

from dataclasses import dataclass, field

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_real
from rgml_numba.covariance.losses import Gaussian, Loss, Tyler
from rgml_numba.methods.shared.options import check_options
from rgml_numba.methods.shared.training import check_choice

_MOST_ROUNDS = 100
_IN_WORDS = {
    "standardise": "standardising",
    "units": "the columns' own units",
    "rgml": "RGML with Tyler's loss",
    "pooled": "the pooled covariance (Gaussian loss)",
    "relevance": "the relevance of each direction",
}


@storable("rgml.Choice")
@dataclass(frozen=True)
class Choice:
    """One of `Auto`'s candidates: a first map, and how it is reshaped. `str` says it in words.

    Parameters
    ----------
    base
        The first map. "standardise" gives each column variance 1, "units" scales all columns alike, "rgml" is
        that of `RGML()`, "pooled" whitens the covariance within the classes, and "relevance" weighs each
        direction by how fast a kernel regression of `y` changes along it.
    shrinkage
        For "pooled", how far the covariance moves toward a diagonal, from 0 to 1.
    rounds
        For "relevance", how many times the regression is fitted, each time in the metric from the time before.
    stretch
        s in (I + s·B)^½, with B the scatter of the class centres after the first map.
    n_components
        How many of B's leading directions are kept, or None to keep the whole space.
    normalize
        Whether each output row is scaled to unit length.
    refined
        Whether the map is then trained on a proxy loss.
    score, standardised_score
        The out-of-fold scores of this choice and of standardising, which are at most 1. They are None where
        there was no search. Comparison leaves them out.

    Examples
    --------
    >>> print(rg.Choice("pooled", shrinkage=0.15, n_components=2))
    the pooled covariance (Gaussian loss), shrinkage 0.15, 2 dimensions
    """

    base: str = "standardise"
    shrinkage: float = 0.0
    rounds: int = 0
    stretch: float = 0.0
    n_components: int | None = None
    normalize: bool = False
    refined: bool = False
    score: float | None = field(default=None, compare=False)
    standardised_score: float | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        check_choice(self.base, "base", *_IN_WORDS)
        check_options(self)
        if self.shrinkage and self.base != "pooled":
            raise ValueError(f"shrinkage is for base='pooled', not {self.base!r}")
        if bool(as_count(self.rounds, "rounds", at_least=0)) != (self.base == "relevance"):
            raise ValueError("rounds must be at least 1 for base='relevance', and 0 for any other")
        as_real(self.rounds, "rounds", at_most=_MOST_ROUNDS)

    @property
    def loss(self) -> Loss | None:
        """The loss under which a covariance was estimated, if one was."""
        return {"rgml": Tyler(), "pooled": Gaussian()}.get(self.base)

    def __str__(self) -> str:
        parts = (
            _IN_WORDS[self.base],
            self.shrinkage and f"shrinkage {self.shrinkage:g}",
            self.rounds and f"{self.rounds} round{'s' * (self.rounds > 1)}",
            self.stretch and f"stretch {self.stretch:g}",
            self.n_components and f"{self.n_components} dimension{'s' * (self.n_components > 1)}",
            self.normalize and "unit length",
            self.refined and "refined on a proxy loss",
        )
        words = ", ".join(str(part) for part in parts if part)
        if self.score is None or self.standardised_score is None:
            return words
        return f"{words} (out-of-fold score {self.score:.3f}; standardising has {self.standardised_score:.3f})"
