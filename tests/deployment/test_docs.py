"""The docs' samples run, their links resolve, and their signatures and schemas are the code's.

Run this file as a script to write the signatures and the schemas.
"""

import inspect
import operator
import re
import runpy
from pathlib import Path

import pytest
import torch

import torch_paddle as tp

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])
REFERENCE = sorted(DOCS.glob("reference/*.md"))
SCHEMAS = DOCS / "internals" / "schemas.md"
MODULES = [tp, tp.distributions, tp.jit, tp.linalg, tp.nn, tp.nn.functional, tp.onnx, tp.testing]
MODULES += [tp.transformers]
SIGNATURE = re.compile(r"^`tp\.([\w.]+)\([^`]*\)`$", re.MULTILINE)
REMEDY = "run python tests/deployment/test_docs.py"


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def links(page):
    return [link for link in re.findall(r"\]\((.*?)\)", prose(page)) if "://" not in link]


def schemas():
    names = (str(schema).partition("::") for schema in torch._C._jit_get_all_schemas())
    return sorted(schema for namespace, _, schema in names if namespace == "torch_paddle")


def signature(name):
    """Without annotations."""
    full = inspect.signature(operator.attrgetter(name)(tp))
    bare = [each.replace(annotation=each.empty) for each in full.parameters.values()]
    return f"`tp.{name}{inspect.Signature(bare)}`".replace("'", '"')


def generated(page):
    """The page as it should be."""
    text = SIGNATURE.sub(lambda found: signature(found[1]), page.read_text())
    for marker, is_private in [("public", False), ("private", True)]:
        lines = "".join(f"{each}\n" for each in schemas() if each.startswith("_") == is_private)
        start = f"<!-- {marker} -->\n```text\n"
        text = re.sub(f"{start}.*?```", f"{start}{lines}```", text, flags=re.DOTALL)
    return text


@each([page for page in PAGES if "```python" in page.read_text()])
def test_samples_run(page, tmp_path, monkeypatch):
    code = "".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    assert "assert" in code, "a sample should state what it gives"
    monkeypatch.chdir(tmp_path)
    exec(code, {})


@pytest.mark.usefixtures("paddle")
def test_the_demo_runs(capsys):
    demo = runpy.run_path(str(ROOT / "examples" / "demo.py"))
    demo["import_a_model"]()
    demo["sample_tokens"](requests=8, vocabulary=1000)
    assert "times faster" in capsys.readouterr().out


@each(PAGES)
def test_links_resolve(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set(DOCS.rglob("*.md")) - linked == set()


@each([*REFERENCE, SCHEMAS])
def test_signatures_and_schemas_are_the_codes(page):
    assert page.read_text() == generated(page), REMEDY


def test_every_schema_is_listed():
    assert schemas()
    assert set(schemas()) - set(SCHEMAS.read_text().splitlines()) == set(), REMEDY


def test_the_reference_has_every_public_function():
    names = [name for page in REFERENCE for name in SIGNATURE.findall(page.read_text())]
    public = [getattr(module, name) for module in MODULES for name in module.__all__]
    assert set(filter(callable, public)) == {operator.attrgetter(name)(tp) for name in names}


@each(REFERENCE)
def test_the_reference_names_no_private_operator(page):
    private = {re.match(r"\w+", schema)[0] for schema in schemas() if schema.startswith("_")}
    assert private.isdisjoint(re.findall(r"\w+", page.read_text()))


if __name__ == "__main__":
    for path in [*REFERENCE, SCHEMAS]:
        path.write_text(generated(path))
