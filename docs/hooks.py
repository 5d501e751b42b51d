"""MkDocs hooks: write the reference, link names to it, and turn formulas into MathML, which needs no script."""

import html
import json
import re
import sys
from importlib import import_module
from pathlib import Path

from latex2mathml.converter import convert
from markdown.extensions.toc import slugify
from mkdocs.structure.files import File
from mkdocs.utils import get_relative_url

sys.path.append(str(Path(__file__).parents[1]))
from docs.docstrings import public_names

MOST_ENTRIES = 16
EXAMPLES = "The examples assume [`rg`, `np`, and Wine as `X` and `y`](../api.md)."
_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.S)
_FUNCTION = re.compile(r"<mi>(log|det|cosh|sinh)</mi>(?=<m(i|sub|sup|n)>)")
# Blocks of code, headings and links are matched only so that they are left alone.
_CODE = re.compile(r"^```.*?^```|^#[^\n]*|\[[^\[\]]*\]\(|`(?P<name>[\w.]+)(?:\([^`]*\))?`", re.M | re.S)


def reference_pages() -> dict[str, tuple[str, list[str]]]:
    """Each page's title and entries: one page for each section of api.md, and one for each module."""
    modules, pages = public_names(), {}
    unlisted = set(modules.pop("rgml_numba"))
    for section in Path(__file__).with_name("api.md").read_text("utf-8").split("\n## ")[1:]:
        title = section.partition("\n")[0]
        if names := [name for name in dict.fromkeys(re.findall(r"`(\w+)`", section)) if name in unlisted]:
            unlisted -= set(names)
            pages[f"reference/{slugify(title, '-')}.md"] = title, names
    for module, names in modules.items():
        module = module.removeprefix("rgml_numba.")
        names = [f"{module}.{name}" for name in names]
        half = len(names) // 2 if len(names) > MOST_ENTRIES else len(names)
        pages[f"reference/{module}.md"] = f"rg.{module}", names[:half]
        if names[half:]:
            pages[f"reference/{module}-2.md"] = f"More of rg.{module}", names[half:]
    return pages


def on_config(config):
    config.nav[-1]["Reference"] += reference_pages()


def on_files(files, config):
    for path, (title, names) in reference_pages().items():
        about = import_module(title.replace("rg", "rgml_numba", 1)).__doc__ if title[:3] == "rg." else ""
        entries = [
            f"::: rgml_numba.{name}\n    options: {{heading: {'' if '.' in name else 'rg.'}{name}}}"
            for name in names
        ]
        text = "\n\n".join([f"# {title}", about, EXAMPLES, *entries])
        files.append(File.generated(config, path, content=text))


def on_page_markdown(markdown, page, **_):
    """Link `rg.fit` and `spd.mean` on any page, and a bare `fit` on the API page, where it is unambiguous."""
    pages = reference_pages()
    entries = {name for _, names in pages.values() for name in names}

    def link(code):
        name = (code["name"] or "").removeprefix("rg.")
        if "." in (code["name"] or "") or page.file.src_uri == "api.md":
            if name in entries:
                return f"[{code[0]}][rgml_numba.{name}]"
            if (path := f"reference/{name}.md") in pages and pages[path][0] == f"rg.{name}":
                return f"[{code[0]}]({get_relative_url(path, page.file.src_uri)})"
        return code[0]

    return _CODE.sub(link, markdown)


def on_post_page(output, **_):
    def mathml(formula):
        wide = formula[1] == "div"
        math = convert(html.unescape(formula[2]), display="block" if wide else "inline")
        math = _FUNCTION.sub(r'\g<0><mspace width="0.17em"/>', math)
        return f'<div class="formula">{math}</div>' if wide else math

    return _FORMULA.sub(mathml, output)


def on_post_build(config):
    """Let a bare `mean` find `spd.mean`, though after the pages and sections that have it in their title."""
    path = Path(config.site_dir, "search", "search_index.json")
    index = json.loads(path.read_text("utf-8"))
    index["config"]["fields"]["tags"] = {"boost": 100}
    for entry in index["docs"]:
        if "#rgml_numba." in entry["location"] and "." in entry["title"]:
            entry["tags"] = [entry["title"].rpartition(".")[2]]
    path.write_text(json.dumps(index), "utf-8")
