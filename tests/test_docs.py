"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

from benchmarks import report
from rgml_numba.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES_WHOSE_COMMANDS_RUN = ("guide.md", "command-line.md")
BLOCK = re.compile(r"^(?P<skip><!-- not run -->\n)?```(?P<language>\w*)\n(?P<code>.*?)^```$", re.M | re.S)


def script_of(text):
    """The Python blocks, each on the lines that it has in the page."""
    script = ""
    for block in BLOCK.finditer(text):
        if block["language"] == "python" and not block["skip"]:
            script += "\n" * (text.count("\n", 0, block.start("code")) - script.count("\n")) + block["code"]
    return script


def commands_of(text):
    """The arguments of each `rgml` line in a shell block."""
    blocks = [
        b["code"] for b in BLOCK.finditer(text) if b["language"] in ("sh", "bash", "console") and not b["skip"]
    ]
    lines = re.findall(r"^(?:\$ )?rgml (.*)", "".join(blocks).replace("\\\n", " "), re.M)
    return [shlex.split(line, comments=True) for line in lines]


def run_script(text, folder):
    (folder / "page.py").write_text(script_of(text), "utf-8")
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "MPLBACKEND": "agg"}
    return subprocess.run(
        [sys.executable, "page.py"], cwd=folder, env=environment, capture_output=True, text=True
    )


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)\s]+)", prose) + re.findall(r'src="(?!\w+:)([^"]+)', prose)
    return [target for target in targets if not resolves(page, *unquote(target).partition("#")[::2])]


def resolves(page, name, anchor):
    target = page.parent / name if name else page
    if not (target.exists() and anchor and target.suffix == ".md"):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", target.read_text("utf-8")), re.M)
    return anchor in {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def malformed_tables(text):
    """The first line of each table that lacks its rule, has a second one, or has rows of unequal length."""
    faulty = []
    for table in re.findall(r"(?:^ *\|.*\n?)+", BLOCK.sub("", text), re.M):
        rows = [re.split(r"(?<!\\)\|", line.strip()) for line in table.splitlines()]
        rules = [i for i, row in enumerate(rows) if any(re.fullmatch(r" *:?-{3,}:? *", cell) for cell in row)]
        if rules != [1] or {(len(row), row[-1]) for row in rows} != {(len(rows[0]), "")}:
            faulty.append(table.splitlines()[0])
    return faulty


def pages(wanted):
    chosen = [page for page in PAGES if wanted(page.read_text("utf-8"))]
    return pytest.mark.parametrize("page", chosen, ids=[page.name for page in chosen])


@pages(script_of)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys, request):
    text = page.read_text("utf-8")
    if re.search("DeepHead|import torch", script_of(text)):
        request.getfixturevalue("torch")
    result = run_script(text, tmp_path)
    assert result.returncode == 0, result.stderr
    monkeypatch.chdir(tmp_path)
    for arguments in commands_of(text) if page.name in PAGES_WHOSE_COMMANDS_RUN else ():
        assert main(arguments) == 0, (arguments, capsys.readouterr().err)


@pages(commands_of)
def test_the_commands_use_options_that_exist(page, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    for command, *arguments in commands_of(page.read_text("utf-8")):
        assert main([command, "--help"]) == 0
        known = re.findall(r"--[\w-]+", re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out))
        assert {word.partition("=")[0] for word in arguments if word.startswith("--")} <= set(known)


@pages(bool)
def test_relative_links_resolve(page):
    assert broken_links(page) == []


@pages(bool)
def test_tables_are_well_formed(page):
    assert malformed_tables(page.read_text("utf-8")) == []


@pytest.mark.parametrize("row", ["| 1 |", "| 1 | 2 | 3 |", "| 1 | 2 | text", "| --- | --- |", "| $|x|$ | 2 |"])
def test_a_malformed_table_is_noticed(row):
    table = "| a | b |\n| --- | ---: |\n| 1 \\| 2 | |\n"
    assert malformed_tables(table) == []
    assert malformed_tables(table + row) == ["| a | b |"]


def test_each_benchmark_replaces_a_table_of_its_own():
    page = report.PAGE.read_text("utf-8")
    for name, (_, heading) in report.SECTIONS.items():
        assert f"(`{name}`)" in page
        page = report.with_table(page, heading, f"| {name} |\n")
    assert re.findall(r"^\| (.*) \|$", page, re.M) == list(report.SECTIONS)


def test_the_checks_can_fail(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n[a](#a-title) [b](#other) [c](gone.md) [d](https://example.org)\n"
        "<!-- not run -->\n```python\nskipped\n```\n```python\nx = 0\n```\n```python\n1 / x\n```\n"
    )
    assert broken_links(page) == ["#other", "gone.md"]
    assert re.search(r"line 11.*ZeroDivisionError", run_script(page.read_text(), tmp_path).stderr, re.S)
