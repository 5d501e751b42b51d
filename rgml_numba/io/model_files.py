"""Model files: an uncompressed zip of `model.json`, NumPy arrays and a checksum. Nothing is pickled."""

import hashlib
import io
import json
import os
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.atomic import atomic_path
from rgml_numba.core.generic import Fitted, Model
from rgml_numba.core.values import freeze
from rgml_numba.io.encoding import UPGRADE, UnknownContentError, decode, encode

FORMAT = "rgml-numba model"
VERSION = 2

_MANIFEST, _CHECKSUM = "model.json", "sha256"
_ZIP_START, _FIRST_NAME = b"PK\x03\x04", slice(30, 30 + len(_MANIFEST))
# What zipfile, json, NumPy and the models' constructors raise on content that makes no sense.
_NONSENSE = (
    zipfile.BadZipFile,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


def save(model: Model, path: str | os.PathLike[str], class_matrices: bool = False) -> None:
    """Write a model to a file, whole or not at all. The file holds data and no code.

    A metric whose method is not `storable`, or holds a `CustomLoss`, is saved with `method=None` and a warning.

    Parameters
    ----------
    model
        What `fit` returned.
    path
        Where to write it. Any name will do, and ".rgml" is the usual suffix.
    class_matrices
        Whether to keep RGML's class matrices, which are large. `class_metrics` needs them, and without them
        `certify` certifies only the centre.

    Examples
    --------
    >>> rg.save(rg.fit(rg.RGML(), X, y), "wine.rgml")
    """
    if not is_dataclass(type(model)):
        raise ValueError(f"the first argument of save must be a model from rg.fit, not {type(model).__name__}")
    tree, arrays, omissions = encode(model, class_matrices)
    for cause in omissions:
        warnings.warn(
            f"a model file holds no code, so this metric is saved with method=None ({cause})", stacklevel=2
        )
    manifest = {"format": FORMAT, "version": VERSION, "arrays": len(arrays), "model": tree}
    members = {_MANIFEST: json.dumps(manifest).encode()}
    members |= {f"{position}.npy": _array_bytes(array) for position, array in enumerate(arrays)}
    members[_CHECKSUM] = _checksum(members)
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, content in members.items():
            # A bare ZipInfo has a fixed date, so the same model always gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content)


@overload
def load(path: str | os.PathLike[str]) -> Model: ...
@overload
def load(path: str | os.PathLike[str], kind: type[Fitted]) -> Fitted: ...
def load(path: str | os.PathLike[str], kind: type[Any] = object) -> Any:
    """The model that `save` wrote, in this or an earlier release.

    A foreign, truncated, altered or newer file is a ValueError. Nothing is unpickled, and no module that the
    file names is imported.

    Parameters
    ----------
    path
        The file.
    kind
        The type of model that you expect, which a type checker then knows. Any other is a ValueError.

    Examples
    --------
    >>> rg.save(rg.fit(rg.RGML(), X, y), "wine.rgml")
    >>> rg.load("wine.rgml", rg.Metric).components.shape
    (13, 13)
    """
    with open(path, "rb") as file:
        start = file.read(_FIRST_NAME.stop)
        if not start.startswith(_ZIP_START) or not _MANIFEST.encode().startswith(start[_FIRST_NAME]):
            raise ValueError(f"{path} is {'' if start else 'empty, so it is '}not an rgml-numba model file")
        content = start + file.read()
    try:
        model = _parse(content)
    except UnknownContentError as error:
        raise ValueError(f"{path} {error}") from None
    except _NONSENSE as error:
        raise ValueError(f"{path} is a truncated or damaged model file ({error})") from None
    if not isinstance(model, kind):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a {kind.__name__}")
    return model


def _parse(content: bytes) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        manifest = json.loads(_read(archive, _MANIFEST))
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise ValueError("its manifest is not rgml-numba's")
        if manifest["version"] > VERSION:
            versions = f"version {manifest['version']}; this release reads up to {VERSION}"
            raise UnknownContentError(f"has a newer format ({versions}): {UPGRADE}")
        members = {_MANIFEST: _read(archive, _MANIFEST)}
        members |= {f"{i}.npy": _read(archive, f"{i}.npy") for i in range(manifest["arrays"])}
        if _read(archive, _CHECKSUM) != _checksum(members):
            raise ValueError("its checksum does not match, so it was altered after it was saved")
    arrays = [freeze(np.load(io.BytesIO(member), allow_pickle=False)) for member in list(members.values())[1:]]
    return decode(manifest["model"], arrays, manifest["version"])


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    # With no compression, a small file cannot unpack to a huge one.
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError("it was repacked after it was saved")
    return archive.read(name)


def _array_bytes(array: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.asarray(array, order="C"), allow_pickle=False)
    return buffer.getvalue()


def _checksum(members: Mapping[str, bytes]) -> bytes:
    digest = hashlib.sha256()
    for content in members.values():
        digest.update(content)
    return digest.hexdigest().encode()
