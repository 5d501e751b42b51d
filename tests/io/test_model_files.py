import json
import os
import pickle
import stat
import uuid
import zipfile
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from rgml_numba.core.atomic import atomic_path
from rgml_numba.io import model_files
from rgml_numba.io.model_files import VERSION

SAMPLES = Path(__file__).parents[1] / "model_files"


@pytest.fixture
def metric():
    point = rg.Point(np.array([np.eye(2), 2 * np.eye(2), 3 * np.eye(2)]))
    trace = rg.Trace(np.array([2.0, 1.5]), np.array([1.0, 1e-7]))
    return rg.Metric(
        np.array([[1.0, 1 / 3]]),
        np.array([0.1, -2.0]),
        solution=rg.Solution(point, 1.5, 1e-7, 1, rg.Status.CONVERGED, trace),
        classes=("a", "b"),
        feature_names=("größe", "=x"),
        set_aside=rg.SetAside(rows=(3,)),
    )


@pytest.fixture
def path(metric, tmp_path):
    rg.save(metric, tmp_path / "model.rgml", class_matrices=True)
    return tmp_path / "model.rgml"


def rewrite(path, edit, sign=True, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    checksum, manifest = members.pop("sha256"), json.loads(members["model.json"])
    edit(manifest)
    members["model.json"] = json.dumps(manifest).encode()
    members["sha256"] = model_files._checksum(members) if sign else checksum
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_a_model_comes_back_equal_and_read_only(metric, path):
    loaded = rg.load(path)
    assert loaded == metric
    assert loaded.solution.converged
    assert not loaded.components.flags.writeable


def test_the_same_model_gives_the_same_bytes(path, tmp_path):
    rg.save(rg.load(path), tmp_path / "again", class_matrices=True)
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_class_matrices_are_left_out_unless_asked_for(metric, path):
    rg.save(metric, path)
    np.testing.assert_array_equal(rg.load(path).solution.point.matrices, [np.eye(2)])


def test_labels_keep_their_value_and_type(metric, path):
    labels = (
        *("NA", "", "\ud800é\0", "1", 1, 1.0, True, None, 10**30, -0.0, 0.1, float("inf"), 1 - 2j, b"\xff\0"),
        *((), (1, ("a", None)), frozenset({1, 2}), Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=7)),
        *(date(2020, 2, 29), datetime(2020, 1, 1, 3, tzinfo=UTC), time(1, 2), timedelta(-1, 2, 3)),
        *(np.int8(3), np.float64(0.1), np.str_("x"), np.str_(""), np.True_, np.datetime64("2020-01-01", "ns")),
    )
    rg.save(replace(metric, classes=labels), path)
    assert [(type(label), repr(label)) for label in rg.load(path).classes] == [
        (type(label), repr(label)) for label in labels
    ]


def test_a_subclass_is_stored_as_its_base_only_if_nothing_is_lost(metric, path):
    day = pd.Timestamp("2020-01-01")
    rg.save(replace(metric, classes=(day,)), path)
    assert rg.load(path).classes == (day,)
    with pytest.raises(ValueError, match=r"Metric\.classes.*Timestamp"):
        rg.save(replace(metric, classes=(day + pd.Timedelta(1, "ns"),)), path)


def test_what_cannot_be_saved_is_named_and_the_old_file_stays(metric, path):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"Metric\.classes.*Colour"):
        rg.save(replace(metric, classes=tuple(Enum("Colour", "RED"))), path)
    with pytest.raises(ValueError, match="first argument of save"):
        rg.save(path, metric)
    assert path.read_bytes() == before


def test_truncation_anywhere_is_refused(path):
    content = path.read_bytes()
    for length in [*range(4, len(content), 37), len(content) - 1]:
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="truncated"):
            rg.load(path)


def test_a_changed_byte_never_gives_another_model(metric, path):
    content = path.read_bytes()
    for position in range(0, len(content), 3):
        path.write_bytes(content[:position] + bytes([content[position] ^ 0x81]) + content[position + 1 :])
        try:
            loaded = rg.load(path)
        except ValueError:
            continue
        assert loaded == metric


def test_foreign_files_are_refused(metric, tmp_path):
    np.savez(tmp_path / "arrays.npz", components=np.eye(2))
    for name, content in {"empty": b"", "table.csv": b"a,b\n1,2\n", "pickle": pickle.dumps(metric)}.items():
        (tmp_path / name).write_bytes(content)
    for foreign in tmp_path.iterdir():
        with pytest.raises(ValueError, match="not an rgml-numba model file"):
            rg.load(foreign)


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        (lambda tree: tree.update(version=3), {"sign": False}, r"newer format \(version 3.*upgrade"),
        (lambda tree: tree["model"]["fields"].update(normalize=True), {"sign": False}, "altered"),
        (lambda tree: None, {"compression": zipfile.ZIP_DEFLATED}, "repacked"),
        (lambda tree: tree["model"]["fields"].update(later=1), {}, "'later' of Metric.*newer release"),
        (lambda tree: tree["model"]["fields"].pop("offset"), {}, "damaged.*offset"),
        (lambda tree: tree["model"].update(type="rgml.save"), {}, "the type 'rgml.save'"),
        (lambda tree: tree["model"].update(type="this.Zen"), {}, "'this.Zen': first import"),
        (
            lambda tree: tree["model"]["fields"]["solution"].update(type="rgml.ArrayValue"),
            {},
            "the type 'rgml.ArrayValue'",
        ),
    ],
)
def test_altered_and_newer_files_are_refused(path, edit, options, message):
    rewrite(path, edit, **options)
    with pytest.raises(ValueError, match=message):
        rg.load(path)


def test_a_field_that_an_older_file_lacks_takes_its_default(metric, path):
    rewrite(path, lambda tree: tree["model"]["fields"].pop("set_aside"))
    assert rg.load(path) == replace(metric, set_aside=rg.SetAside())


def test_an_interrupted_write_leaves_the_old_file_and_no_other(tmp_path):
    def write_half():
        with atomic_path(target) as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    target = tmp_path / "out.csv"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(target, "old")]


@pytest.mark.posix
def test_writing_keeps_links_permissions_and_the_suffix(tmp_path):
    target, link = tmp_path / "real", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    with atomic_path(link) as temporary:
        assert temporary.suffix == ".csv"
        temporary.write_text("new")
    assert (link.is_symlink(), target.read_text(), stat.S_IMODE(target.stat().st_mode)) == (True, "new", 0o600)


@pytest.mark.posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with atomic_path(tmp_path / "pipe") as given:
        assert given.is_fifo()
    assert (tmp_path / "pipe").is_fifo()


def test_an_unusable_path_is_named(metric, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.+model"):
        rg.save(metric, tmp_path / "absent" / "model")
    with pytest.raises(IsADirectoryError):
        rg.save(metric, tmp_path)


@pytest.mark.parametrize(
    "method",
    [
        rg.RGML(),
        rg.RGML(rg.Huber(), divergence=rg.KullbackLeibler(reverse=True), n_components=2, normalize=True),
        rg.RGML(rg.StudentT(3), solver=rg.GradientDescent(), tol=1e-2),
        *(kind() for kind in (rg.Euclidean, rg.SCM, rg.GMML, rg.ITML, rg.MMC, rg.LMNN, rg.NCA)),
    ],
    ids=lambda method: type(method).__name__,
)
def test_every_method_comes_back_equal(method, halves, path):
    (X, y), _ = halves("iris")
    model = rg.fit(method, np.column_stack([X, np.ones(len(X))]), y)
    rg.save(model, path, class_matrices=True)
    assert rg.load(path) == model


def test_a_fit_starts_from_the_saved_centre(halves, path):
    (X, y), _ = halves("wine")
    cold = rg.fit(rg.RGML(), X, y)
    rg.save(cold, path)
    warm = rg.fit(rg.RGML(), X, y, start=rg.load(path))
    assert warm.solution.trace.cost[0] < cold.solution.trace.cost[0]
    assert warm.solution.cost == pytest.approx(cold.solution.cost)
    with pytest.raises(ValueError, match="class_matrices"):
        rg.class_metrics(rg.load(path))


def test_a_metric_with_a_users_loss_is_saved_without_the_code(metric, path):
    method = rg.RGML(rg.CustomLoss(lambda q: q, lambda q: 1.0))
    with pytest.warns(UserWarning, match="holds no code"):
        rg.save(replace(metric, method=method), path, class_matrices=True)
    assert rg.load(path) == metric


@pytest.mark.parametrize(
    "file", sorted(SAMPLES.glob("v*/*.rgml")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_files_of_every_format_still_give_what_they_gave(file, tmp_path):
    expected, model = json.loads(file.with_name("expected.json").read_text()), rg.load(file)
    is_table = file.stem.startswith("table")
    rows = pd.DataFrame(expected["table"]) if is_table else expected["rows"]
    assert (model.classes, model.feature_names) == (("ant", "bee", "cow"), tuple(rows if is_table else "uvw"))
    rg.save(model, tmp_path / "again.rgml")
    for copy in model, rg.load(tmp_path / "again.rgml"):
        for function, values in expected[file.stem].items():
            np.testing.assert_allclose(getattr(rg, function)(copy, rows), values, rtol=1e-6, atol=1e-9)


def test_every_format_has_samples():
    assert {file.parent.name for file in SAMPLES.glob("v*/*.rgml")} == {f"v{n + 1}" for n in range(VERSION)}
