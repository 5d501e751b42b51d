import json
import re
from urllib.error import URLError

import pytest
import sklearn.datasets
from distributed import LocalCluster

from rgml_numba.cli import main
from rgml_numba.cli.commands.compare import _TITLES
from rgml_numba.evaluation import MEASURES


@pytest.fixture
def rgml(capsys, monkeypatch, tmp_path):
    def unreachable(**_):
        raise URLError("no route")

    def run(line, *more):
        return main([*line.split(), *map(str, more)]), *capsys.readouterr()

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", unreachable)
    monkeypatch.delenv("RGML_DATA_DIR", raising=False)
    monkeypatch.chdir(tmp_path)
    return run


def means(output):
    return [result["mean"] for result in json.loads(output)["results"]]


def test_plain_compare_shows_three_methods_at_four_noise_rates(rgml):
    status, out, _ = rgml("compare wine")
    rows = {words[0]: words[1:] for words in map(str.split, out.splitlines()) if words[-1:] == ["ms"]}
    assert (status, list(rows)) == (0, ["euclidean", "rgml-gaussian", "rgml-tyler"])
    assert rows["euclidean"][:2] == ["30.12", "±"]
    assert [float(mean) for mean in rows["rgml-tyler"][0:12:3]] == pytest.approx(
        [2.12, 2.90, 4.51, 8.31], abs=1.0
    )


def test_compare_takes_a_file_with_any_method_and_measure(rgml, tmp_path):
    lines = [f"{i % 4 * 9 + i % 3},{i * 7 % 11},{'abcd'[i % 4]}" for i in range(48)]
    (tmp_path / "own.csv").write_text("\n".join(["u,v,kind", *lines]))
    options = "--methods gmml,lmnn --measures MAP@R,eer --noise 0,20% --splits 2 --hold-out-classes"
    status, out, _ = rgml(f"compare own.csv --label kind {options} --json --plot noise.png")
    cells = [(result["method"], result["noise"], result["measure"]) for result in json.loads(out)["results"]]
    assert status == 0
    assert cells == [(m, rate, s) for m in ("gmml", "lmnn") for rate in (0, 0.2) for s in ("map@r", "eer")]
    assert (tmp_path / "noise.png").read_bytes().startswith(b"\x89PNG")


def test_every_measure_has_a_title():
    assert set(_TITLES) == set(MEASURES)


def test_a_method_that_fails_is_reported_beside_the_others(rgml, tmp_path):
    (tmp_path / "flat.csv").write_text("u,kind\n" + "1,a\n1,b\n" * 10)
    status, out, err = rgml("compare flat.csv --label kind --methods euclidean,scm --splits 2 --noise 0")
    assert (status, "failed" in out, "scm: 2 of 2 fits failed" in err) == (0, True, True)
    status, out, err = rgml("compare flat.csv --label kind --methods scm --splits 2")
    assert (status, out, "every fit failed" in err) == (2, "", True)


def test_a_cluster_gives_the_same_scores(rgml):
    line = "compare iris --splits 30 --noise 0.1 --methods tyler --json"
    with LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", scheduler_port=0, dashboard_address=None
    ) as cluster:
        status, out, _ = rgml(line, "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 0
    assert (status, means(out)) == (0, means(rgml(line)[1]))


def test_reproduce_prints_every_cell_and_draws_the_figure(rgml, shared, tmp_path):
    status, out, _ = rgml("reproduce --splits 1 --json --data-dir", shared / "data")
    assert (status, len(means(out))) == (0, 96)
    assert all(0 <= mean < 50 for mean in means(out))
    assert (tmp_path / "figure1.png").read_bytes().startswith(b"\x89PNG")


def test_reproduce_sets_ours_beside_the_papers(rgml):
    status, out, _ = rgml("reproduce --datasets iris --methods euclidean")
    assert status == 0
    assert re.search(r"euclidean +3\.93 ± 0\.\d\d +3\.93 .* 4\.47 .* 5\.31 .* 6\.70", out)
    assert "4 of 4 cells agree" in out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare wine --methods lda", "the methods are auto, euclidean"),
        ("compare wine --measures f1", "no measure 'f1'"),
        ("compare wine --noise lots", "not 'lots'"),
        ("compare wine --noise 15", "at most 1"),
        ("compare wine -k 500 --splits 1", "500 neighbours among 89"),
        ("compare wine --splits 1000000000", "GiB of memory"),
        ("compare wine --hold-out-classes", "at least 4"),
        ("compare wine --plot noise.docx", ".png"),
        ("reproduce", "--data-dir"),
        ("reproduce --data-dir .", "vehicle.csv"),
        ("reproduce --methods nca", "Table I has no 'nca'"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(rgml, tmp_path, line, cause):
    status, out, err = rgml(line)
    assert (status, out, len(err.splitlines()), cause in err) == (2, "", 1, True)
    assert not any(tmp_path.iterdir())
