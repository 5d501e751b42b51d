import pytest

from rgml_numba.cli import main


@pytest.fixture
def rgml(tmp_path, monkeypatch, capsys):
    """`rgml("fit ...")` in an empty folder: its standard output and error."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, status=0):
        found = main(arguments.split())
        out, err = capsys.readouterr()
        assert status in (found, None), err
        return out, err

    return run
