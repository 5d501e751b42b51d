import errno
import io
import json
import os
import signal
import subprocess
import sys
import tracemalloc
from collections import Counter
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import rgml_numba as rg
from rgml_numba.cli import console
from rgml_numba.cli.methods import METHOD_NAMES, method_named
from rgml_numba.io.tables import reading
from rgml_numba.io.tables.options import Options
from rgml_numba.io.tables.sampling import gather

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).resolve().parents[2])}
X, CODES = load_wine(return_X_y=True)
Y = np.array(["barolo", "grignolino", "=barbera"])[CODES]
NAMES = [f"f{column}" for column in range(13)]
WINE = pd.DataFrame(X, columns=NAMES).assign(id=[f"{row:04}" for row in range(len(X))], kind=Y)


@pytest.fixture
def rgml(rgml):
    WINE.to_csv("wine.csv", index=False)
    return rgml


def parse(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str})


def python(code):
    return subprocess.run([sys.executable, "-c", code], env=ENVIRONMENT, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ("", lambda: rg.RGML()),
        (
            "--loss gaussian --lam 0.5 --ridge 0 --n-pairs 300 --tol 1e-5 --max-iter 99",
            lambda: rg.RGML(loss=rg.Gaussian(), lam=0.5, ridge=0, n_pairs=300, tol=1e-5, max_iter=99),
        ),
        (
            "--shrinkage 0.1 --stretch 2 --n-components 2 --normalize",
            lambda: rg.RGML(shrinkage=0.1, stretch=2, n_components=2, normalize=True),
        ),
        ("--method GMML --n-pairs 200", lambda: rg.GMML(n_pairs=200)),
    ],
)
def test_fit_and_transform_equal_the_library(rgml, options, method):
    rgml(f"fit wine.csv --label kind -o m.rgml --seed 3 {options}")
    expected, model = rg.fit(method(), X, Y, seed=3), rg.load("m.rgml")
    assert (model.method, model.classes, model.feature_names) == (
        expected.method,
        expected.classes,
        tuple(NAMES),
    )
    table = parse(rgml("transform m.rgml wine.csv")[0])
    np.testing.assert_allclose(table.filter(like="z"), rg.transform(expected, X), atol=1e-10)
    assert list(table)[:3] == ["id", "kind", "z1"]
    assert table["id"].tolist() == WINE["id"].tolist()
    assert table["kind"].iloc[-1] == "'=barbera"


def test_transform_matches_columns_by_name_in_any_format_and_chunk_size(rgml):
    rgml("fit wine.csv -o m.rgml")
    WINE[NAMES[::-1]].assign(z1=0.5).to_parquet("other.parquet")
    assert rgml("transform m.rgml other.parquet -o z.xlsx --chunk-rows 50")[0] == ""
    table = pd.read_excel("z.xlsx")
    assert list(table)[:2] == ["z1 (2)", "z1"]
    np.testing.assert_allclose(table.iloc[:, 1:], rg.transform(rg.load("m.rgml"), X), atol=1e-10)


def test_fit_reports_what_it_set_aside_in_the_files_terms(rgml):
    awkward = WINE.assign(same=1.0)
    awkward.loc[3, NAMES], awkward.loc[10, NAMES] = np.nan, 999999
    awkward.loc[177, "kind"] = "lonely"
    awkward.to_csv("awkward.csv", index=False)
    out, err = rgml("fit awkward.csv --label kind -o m.rgml --missing drop --json")
    report = json.loads(out)
    assert report["set_aside"] == {"rows": [12], "columns": ["same"], "classes": ["lonely"]}
    assert (report["rows"], report["converged"], report["features"]) == (177, True, [*NAMES, "same"])
    assert "'id'" in err
    assert "line 5" in err
    out, _ = rgml("fit awkward.csv --label kind -o m.rgml --missing drop")
    assert all(text in out for text in ("file: 12.", "'same'", "'lonely'", "Converged"))
    assert parse(rgml("transform m.rgml awkward.csv --missing drop")[0])["row"][:4].tolist() == [2, 3, 4, 6]


def test_a_fit_that_stops_short_says_so(rgml):
    out, err = rgml("fit wine -o m.rgml --max-iter 1")
    assert "Stopped short" in out
    assert "Warning: RGML did not converge" in err


def test_fit_draws_a_picture(rgml):
    rgml("fit iris -o m.rgml --plot fit.png")
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


def test_predict_equals_the_library(rgml):
    assert "labels look wrong" in rgml("fit wine.csv --label kind -o m.rgml --classifier")[0]
    rgml("predict m.rgml wine.csv --probabilities --chunk-rows 100 -o out.parquet")
    table, model = pd.read_parquet("out.parquet"), rg.load("m.rgml")
    assert table["predicted"].tolist() == list(rg.predict(model, X))
    chances = rg.predict_proba(model, X)
    np.testing.assert_allclose(table[[f"probability {label}" for label in model.classes]], chances, atol=1e-12)
    np.testing.assert_allclose(table["probability"], chances.max(axis=1))
    assert len(parse(rgml("transform m.rgml wine.csv")[0])) == len(X)


def test_every_method_name_stands_for_a_different_method():
    assert len({repr(method_named(name)) for name in METHOD_NAMES}) == len(METHOD_NAMES)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("frobnicate", "frobnicate"),
        ("fit wine.csv", "--output"),
        ("fit wine.csv -o new --lam much", "--lam"),
        ("fit wine.csv -o new --lam -1", "must be positive"),
        ("fit wine.csv -o new --seed -1", "--seed"),
        ("fit wine.csv -o new --decimal ;", "--decimal"),
        ("fit wine.csv -o new --label kidn", "'kind'"),
        ("fit wine.csv -o new --label id --ignore kind", "not classes"),
        ("fit wine.csv -o new --method magic", "euclidean, scm"),
        ("fit wine.csv -o new --method scm --lam 1", "--lam is not an option of the method scm"),
        ("fit wine.csv -o new --method nca --classifier", "disagree"),
        ("fit wine.csv -o new --plot picture.doc", ".png"),
        ("fit wine.csv -o new.png --plot new.png", "two outputs"),
        ("fit absent.csv -o new", "neither a file nor a built-in name"),
        ("fit . -o new", "folder"),
        ("fit wine.csv -o absent/new", "does not exist"),
        ("fit wine.csv -o .", "folder"),
        ("fit wine.csv -o link.csv", "is an input"),
        ("transform m.rgml wine.csv -o m.rgml", "is an input"),
        ("transform absent wine.csv", "absent: No such file"),
        ("transform wine.csv m.rgml", "not an rgml-numba model"),
        ("transform m.rgml iris", "needs the columns 'f0'"),
        ("predict m.rgml wine.csv", "--classifier"),
    ],
)
def test_bad_input_is_one_line_and_changes_no_file(rgml, arguments, cause):
    rg.save(rg.fit(rg.SCM(), WINE[NAMES], Y), "m.rgml")
    Path("link.csv").symlink_to("wine.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    out, err = rgml(arguments, status=2)
    (line,) = [line for line in err.splitlines() if not line.startswith("Compiling")]
    assert cause in line
    assert out == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["fit {} -o out", "transform m.rgml {}", "transform m.rgml {} -o out"])
@pytest.mark.parametrize(("name", "place"), [("bad.csv", "line 172"), ("bad.parquet", "row 171")])
def test_a_bad_chunk_says_where_and_leaves_no_output(rgml, command, name, place):
    rgml("fit wine.csv -o m.rgml --method scm")
    bad = WINE.copy()
    bad.loc[170, "f4"] = np.nan
    getattr(bad, f"to_{name[4:]}")(name, index=False)
    out, err = rgml(f"{command.format(name)} --chunk-rows 20 --missing refuse", status=2)
    assert f"{name}: {place}, column 'f4'" in err
    assert (out, sorted(os.listdir())) == ("", [name, "m.rgml", "wine.csv"])


def write_sorted_classes(path, n_rows):
    """Rows sorted by class, whose covariance within a class is the returned matrix."""
    generator = np.random.default_rng(0)
    mixing, y = generator.normal(size=(4, 4)), np.arange(n_rows) * 3 // n_rows
    frame = pd.DataFrame(
        (generator.normal(size=(n_rows, 4)) @ mixing + y[:, None]).round(5), columns=list("abcd")
    )
    frame.assign(label=y).to_csv(path, index=False)
    return mixing.T @ mixing


def test_a_long_sorted_file_is_sampled_the_same_in_any_chunks(rgml):
    covariance = write_sorted_classes("long.csv", 20_000)
    lines = Path("long.csv").read_text().splitlines(keepends=True)
    Path("long.csv").write_text(
        "".join([*lines[:15_000], "999999,999999,999999,999999,2\n" * 30, *lines[15_000:]])
    )
    models = []
    for chunk_rows in (700, 50_000):
        out, _ = rgml(f"fit long.csv -o m.rgml --max-rows 3000 --n-pairs 3000 --chunk-rows {chunk_rows} --json")
        models.append(rg.load("m.rgml"))
    report = json.loads(out)
    assert (report["rows"], report["rows_used"], models[0].classes) == (20_030, 3000, (0, 1, 2))
    assert set() < set(report["set_aside"]["rows"]) <= set(range(15_001, 15_031))
    assert models[0] == models[1]
    assert np.linalg.cond(models[0].components @ covariance @ models[0].components.T) < 1.4


def test_a_sample_for_scoring_keeps_the_classes_shares_and_the_classifier_uses_it_all(rgml):
    WINE.iloc[np.repeat(range(len(X)), np.array([30, 5, 1])[CODES])].to_csv("long.csv", index=False)
    sample = gather(reading.Reader("long.csv", Options()).chunks(), seed=0, max_rows=448).unweighted().table
    assert Counter(sample.y) == {"barolo": 200, "grignolino": 40, "=barbera": 20}
    assert "a sample of 448 of 2,173 rows" in rgml("fit long.csv -o m.rgml --classifier --max-rows 448")[0]


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_SAMPLE_CELLS", 1000)
    peaks = []
    for n_rows in (5000, 5000, 50_000):
        write_sorted_classes(path := tmp_path / "long.csv", n_rows)
        tracemalloc.start()
        gather(reading.Reader(str(path), Options(encoding="utf-8")).chunks(500), seed=0, max_rows=1000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


def test_help_imports_nothing_heavy():
    result = python(
        "import sys; from rgml_numba.cli import main; main([]); main(['fit', '--help']);"
        "sys.exit(' '.join({'numba', 'pyarrow', 'pandas', 'sklearn', 'matplotlib'} & set(sys.modules)) or 0)"
    )
    assert result.returncode == 0, result.stderr
    assert all(word in result.stdout for word in ("transform", "predict", "Reading DATA", "--label"))


@pytest.mark.parametrize("package", ["typer", "pyarrow"])
def test_a_missing_extra_is_one_line(package, tmp_path):
    result = python(
        f"import sys; sys.modules[{package!r}] = None; from rgml_numba.cli import main;"
        f"sys.exit(main(['fit', 'wine', '-o', {str(tmp_path / 'm')!r}]))"
    )
    assert result.returncode == 2
    assert result.stderr == f'rgml: error: {package} is not installed: run pip install "rgml-numba[cli]"\n'


@pytest.mark.posix
@pytest.mark.parametrize(
    ("stop", "status"), [(lambda p: p.stdout.close(), 141), (lambda p: p.send_signal(signal.SIGINT), 130)]
)
def test_a_closed_pipe_and_ctrl_c_end_quietly(rgml, stop, status):
    write_sorted_classes("long.csv", 5000)  # more output than a pipe holds
    rgml("fit long.csv -o m.rgml --method scm")
    command = [sys.executable, "-m", "rgml_numba", "transform", "m.rgml", "long.csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=ENVIRONMENT, preexec_fn=_hear_ctrl_c, **pipes) as process:
        assert process.stdout.readline() == b"label,z1,z2,z3,z4\n"
        stop(process)
        assert (process.communicate(timeout=60)[1], process.returncode) == (b"", status)


def test_a_closed_pipe_on_windows_ends_quietly(rgml, monkeypatch):
    def closed(_):
        patch.setattr(sys, "platform", "win32")
        raise OSError(errno.EINVAL, "Invalid argument")

    with monkeypatch.context() as patch, open("out.txt", "w") as out:
        patch.setattr("rgml_numba.cli.app.run", closed)
        patch.setattr(sys, "stdout", out)
        assert rgml("fit wine -o m.rgml", status=141) == ("", "")


def _hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run in the background ignores it


def test_compiling_is_announced_once_and_only_when_it_happens(capsys):
    double = numba.njit(lambda x: 2 * x)
    for arguments, notices in (((1, 1.0), 1), ((2,), 0)):
        with console.compile_notice():
            [double(x) for x in arguments]
        assert capsys.readouterr().err.count("Compiling") == notices


@pytest.mark.parametrize("terminal", ["1", "0"])
def test_progress_goes_to_standard_error(monkeypatch, capsys, terminal):
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal == "1")
    monkeypatch.setenv("TERM", "xterm")
    with console.progress_bar("Counting [sheep]") as progress:
        progress(1, 4)
    out, err = capsys.readouterr()
    assert (out, "Counting [sheep]" in err, "25%" in err, "━" in err) == ("", True, True, terminal == "1")
