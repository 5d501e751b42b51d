"""Pretrained text encoders. A model file names one, so it is found with care, and none of its code is run."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from rgml_numba.core.errors import needs_extra
from rgml_numba.core.values import Floats

PROBES = (
    "",
    "My card was declined on 3 May, and I'd like £25.40 back!",
    "Größe, déjà vu, привет, 你好, مرحبا",
    " ".join(f"Item {number} is missing." for number in range(110)),
)
"""The texts whose vectors are an encoder's fingerprint. Model files rely on them, so they never change."""

_ROUNDING = 0.02
"""How far a vector may move, as a share of its length, on hardware that works in half precision."""
_FIRST_SAFE_VERSION = 6
_OWN_MODELS = "sentence-transformers/"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_REMEMBERED = 1 << 15


def as_encoder(given: str | os.PathLike[str]) -> str:
    """A name on the hub, or a folder that is spelled so that it cannot be taken for one: "./models/mine"."""
    text = os.fspath(given)
    is_folder = not isinstance(given, str) or os.path.isdir(text)
    return f"./{text}" if is_folder and _HUB_NAME.fullmatch(text) else text


def folder_of(encoder: str) -> str | None:
    """The full path of what `as_encoder` gave, or None for a name on the hub."""
    return None if _HUB_NAME.fullmatch(encoder) else os.path.abspath(os.path.expanduser(encoder))


class Encoder:
    """A loaded model. It remembers recent texts, as each fold of a score would otherwise encode them again."""

    def __init__(self, model: Any) -> None:
        self._model, self._remembered = model, dict[str, Any]()

    def embed(self, texts: Sequence[str]) -> Floats:
        """A vector for each text."""
        vectors = {text: vector for text in texts if (vector := self._remembered.get(text)) is not None}
        if new := [text for text in texts if text not in vectors]:
            vectors |= zip(new, self._model.encode(new, show_progress_bar=False), strict=True)
            if len(self._remembered) > _REMEMBERED:
                self._remembered.clear()
            self._remembered |= vectors
        return np.array([vectors[text] for text in texts], np.float64)

    def has_fingerprint(self, fingerprint: Floats) -> bool:
        """Whether it gives these vectors for the `PROBES`, up to rounding."""
        if (own := self.embed(PROBES)).shape != fingerprint.shape:
            return False
        moves, lengths = np.linalg.norm([own - fingerprint, fingerprint], axis=2)
        return bool((moves <= _ROUNDING * lengths).all())


def load_encoder(encoder: str, folder: str | None = None, may_be_folder: bool = False) -> Encoder:
    """The model in the `folder` where it was before or, if that is gone, the one that `encoder` names here.

    A name that `may_be_folder` is not downloaded, as a stranger could publish a model under it.
    """
    if path := folder if folder and os.path.isdir(folder) else folder_of(encoder):
        if not os.path.isdir(path):
            places = " or ".join(dict.fromkeys(filter(None, (folder, path))))
            raise ValueError(f"cannot load the encoder {encoder!r}: there is no folder {places}")
        return _loaded(path, False, tuple(file.stat().st_mtime_ns for file in Path(path).glob("*.*")))
    # sentence-transformers looks for a folder first, and for a bare name among its own models.
    for name in filter(os.path.isdir, (encoder, _OWN_MODELS + encoder)):
        raise ValueError(
            f"cannot load the encoder {encoder!r} from the hub, because the folder ./{name} would be read in "
            "its place: work in another directory"
        )
    return _loaded(encoder, may_be_folder and not encoder.startswith(_OWN_MODELS), ())


@lru_cache(maxsize=1)
def _loaded(name: str, offline: bool, _file_times: tuple[int, ...]) -> Encoder:
    with needs_extra("text"):
        library = import_module("sentence_transformers")
    version = getattr(library, "__version__", None)
    if version and int(version.partition(".")[0]) < _FIRST_SAFE_VERSION:
        raise ValueError(
            f"sentence-transformers {version} would run any code in an encoder's folder: run "
            f'pip install "sentence-transformers>={_FIRST_SAFE_VERSION}.0"'
        )
    try:
        return Encoder(library.SentenceTransformer(name, trust_remote_code=False, local_files_only=offline))
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        if offline:
            cause = (
                "this model does not say whether that is a folder or a name on the hub. Work in the directory "
                "that holds the folder, or first download the encoder yourself"
            )
        raise ValueError(f"cannot load the encoder {name!r}: {cause}") from None
