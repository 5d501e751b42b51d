"""The built manual, as a browser shows it."""

import dataclasses
import inspect
import re
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

import rgml_numba as rg
from docs.docstrings import public_names, typeset

ROOT = Path(__file__).resolve().parents[1]
PUBLIC = {
    f"{module}.{name}": getattr(import_module(module), name)
    for module, names in public_names().items()
    for name in names
}
READ = """() => {
    const all = (selector, root = document) => [...root.querySelectorAll(selector)];
    const article = document.querySelector("article"), prose = article.cloneNode(true);
    all("code, math", prose).forEach(element => element.replaceWith(" "));
    return {
        prose: prose.textContent,
        emphasis: all(".doc em").map(element => element.textContent),
        commands: all("math").map(math => math.textContent).filter(text => text.includes("\\\\")),
        ids: all("[id]").map(element => element.id),
        links: all("a[href], img", article).map(element => element.href ?? element.src),
        unlinked: all(":not(a, pre) > code", article).map(code => code.textContent),
        height: article.offsetHeight,
        entries: all(".doc-object").map(entry => ({
            name: entry.querySelector(".doc-heading").id,
            signature: entry.querySelector(":scope > .doc-signature")?.textContent ?? "",
            items: all(":scope > .doc-contents > ul > .field-body", entry).map(item =>
                item.textContent.split("–")[0].replace(/\\s+/g, " ").replace(/ ([,)])|([(]) /g, "$1$2").trim()),
        })),
    };
}"""
SPILLS = "() => { const text = document.querySelector('article'); return text.scrollWidth - text.clientWidth }"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    built = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "-d", built], cwd=ROOT, check=True)
    return built


@pytest.fixture(scope="module")
def address(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def site(chromium, folder, address):
    """What each page shows, by its path. Scripts are off, since each page's would index the whole site."""
    pages = {}
    with chromium.new_context(java_script_enabled=False) as context:
        tab = context.new_page()
        for path in sorted(set(folder.rglob("*.html")) - {folder / "404.html"}):
            name, spills = path.relative_to(folder).as_posix(), []
            tab.goto(address + name)
            for width in 390, 1280:
                tab.set_viewport_size({"width": width, "height": 900})
                spills.append(tab.evaluate(SPILLS))
            pages[name] = tab.evaluate(READ) | {"spill": max(spills)}
    return pages


def entries(site):
    return [entry for page in site.values() for entry in page["entries"]]


def true_defaults(value):
    defaults = {
        name: p.default for name, p in inspect.signature(value).parameters.items() if p.default is not p.empty
    }
    for field in dataclasses.fields(value) if dataclasses.is_dataclass(value) else ():
        if field.name in defaults and field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
    return {name: default for name, default in defaults.items() if name[0] != "_"}


def value_of(text):
    """The value that a reader would get by typing this, who knows only the public names."""
    names = {name.rpartition(".")[2]: value for name, value in reversed(PUBLIC.items())}
    return eval(text, {"array": np.array, "float64": np.float64, "int64": np.int64, **names})


def test_every_public_name_has_one_entry(site):
    assert sorted(entry["name"] for entry in entries(site) if entry["name"] in PUBLIC) == sorted(PUBLIC)


def test_every_default_shown_is_the_true_one(site):
    compared = 0
    for entry in entries(site):
        if "(" not in entry["signature"]:
            continue
        owner, _, member = entry["name"].rpartition(".")
        truth = true_defaults(PUBLIC.get(entry["name"]) or getattr(PUBLIC[owner], member))
        signature = value_of("(lambda " + entry["signature"].strip().partition("(")[2][:-1] + ": 0)")
        np.testing.assert_equal(true_defaults(signature), truth, entry["name"])
        for item in entry["items"]:
            name, (_, has_default, shown) = item.split()[0], item.partition(", default: ")
            if has_default or name in truth:
                np.testing.assert_equal(value_of(shown[:-1]), truth[name], f"{entry['name']}: {item}")
                compared += 1
    assert compared > 300


def test_parameters_that_share_a_line_keep_their_own_types(site):
    items = next(entry["items"] for entry in entries(site) if entry["name"] == "rgml_numba.RGML")
    assert {"tol (float, default: 1e-06)", "max_iter (int, default: 1000)"} <= set(items)


def test_no_private_name_or_alias_is_shown(site):
    shown = " ".join(text for entry in entries(site) for text in [entry["signature"], *entry["items"]])
    assert re.findall(r"\b(?:_\w+|Floats|Ints|Rows|Seed)\b", shown) == []


def test_notation_is_typeset(site):
    symbol, index = r"(?<![A-Za-z])(?:[A-Za-zα-ωΣ]²?|SM|Log|Exp)", r"_(?:\{|[^\W_]{1,3}(?![A-Za-z]))"
    raw = re.compile(rf".{{0,20}}(?:{symbol}{index}|\^|\\[a-z]|\| *---).{{0,20}}")
    faults = [
        f"{name}: {fault}"
        for name, page in site.items()
        for fault in raw.findall(page["prose"]) + page["commands"] + page["emphasis"]
    ]
    assert not faults, "\n".join(faults)


def test_no_asterisk_of_a_docstring_is_lost(site):
    prose = next(page["prose"] for page in site.values() if "rgml_numba.certify" in page["ids"])
    assert prose.count("x*") == rg.certify.__doc__.count("x*") > 0


@pytest.mark.parametrize(
    ("text", "markdown"),
    [
        ("SM_{p,K} and Log_{A_k}(A)", "SM<sub>p,K</sub> and Log<sub>A<sub>k</sub></sub>(A)"),
        ("A^−½ σ_iσ_j χ²_p", "A<sup>−½</sup> σ<sub>i</sub>σ<sub>j</sub> χ²<sub>p</sub>"),
        (
            "n_components, max_iter, breast_cancer, `x_i * 2`",
            "n_components, max_iter, breast_cancer, `x_i * 2`",
        ),
        ("So\n\n    a < b\n\nholds.", 'So\n\n<p class="formula">a &lt; b</p>\n\nholds.'),
    ],
)
def test_only_notation_is_typeset(text, markdown):
    assert typeset(text) == markdown


def test_links_and_anchors_resolve(site, folder, address):
    broken = []
    for name, page in site.items():
        for link in (link for link in page["links"] if link.startswith(address)):
            path, _, anchor = unquote(link.removeprefix(address)).partition("#")
            if not (folder / path).is_file() or (anchor and anchor not in site[path]["ids"]):
                broken.append((name, link))
    assert broken == []


def test_the_api_page_links_every_name(site):
    linked = {link.partition("#")[2] for link in site["api.html"]["links"]}
    assert {name for name in PUBLIC if name.count(".") == 1} <= linked
    assert set(site["api.html"]["unlinked"]) & set(dir(rg)) == set()


def test_no_page_is_endless(site):
    assert {name: page["height"] for name, page in site.items() if page["height"] > 16_000} == {}


def test_nothing_spills_out_of_the_text(site):
    # On a phone, the theme lets tables and code use the margin of 16 pixels.
    assert {name: page["spill"] for name, page in site.items() if page["spill"] > 16} == {}


@pytest.mark.parametrize("query", ["rg.RGML", "spd.mean", "rg.jit.tyler", "next_review"])
def test_a_search_finds_a_name_first(chromium, address, query):
    with chromium.new_page() as tab:
        tab.goto(f"{address}?q={query}")
        best = tab.locator(".md-search-result__item").first.locator("a[href*='#']").first
        assert best.get_attribute("href", timeout=116_000).endswith("#rgml_numba." + query.removeprefix("rg."))
