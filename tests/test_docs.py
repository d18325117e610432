"""The manual's code runs, its links lead somewhere, and its reference is whole."""

import re

import pytest
from support.pages import ROOT, run_page
from support.stores import DISK_ENGINES, available, require

import lexkey
import lexkey.backends
import lexkey.testing

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXTS = {page.name: page.read_text(encoding="utf-8") for page in PAGES}
# tests/mongodb runs this one, since it needs a cluster.
WITH_CODE = [p for p in PAGES if "```python" in TEXTS[p.name] and p.name != "scaling.md"]
BUILT_IN = {*dir(bytes), *dir(tuple)}


def names_in(text):
    """The words that a page sets as code."""
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text))))


def members(cls):
    declared = {*dir(cls), *getattr(cls, "__annotations__", ())}
    return {name for name in declared if not name.startswith("_")}


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    for engine in DISK_ENGINES:
        available(engine)
    require("pyarrow")
    monkeypatch.chdir(tmp_path)
    assert "lexkey" in vars(run_page(page))


def test_the_manuals_adapter_passes_the_conformance_suite(tmp_path, monkeypatch):
    available("rocksdb")
    monkeypatch.chdir(tmp_path)
    page = run_page(ROOT / "docs" / "engines.md")
    for name in members(lexkey.testing.BackendConformance):
        getattr(page.TestDictBackend(), name)(page.DictBackend())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", TEXTS[page.name]):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", TEXTS[path.name], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"(docs/{page.name})" not in TEXTS["README.md"]
    ] == []


def test_the_reference_has_every_public_name():
    assert set(lexkey.__all__) - names_in(TEXTS["api.md"]) == set()


@pytest.mark.parametrize(
    "cls",
    [
        value
        for value in map(vars(lexkey).get, lexkey.__all__)
        if isinstance(value, type) and value is not float and not issubclass(value, Exception)
    ],
    ids=lambda cls: cls.__name__,
)
def test_the_reference_has_every_member(cls):
    sections = TEXTS["api.md"].split("\n## ")
    starts = (f"`{cls.__name__}`\n", "Inspection\n")
    own = next(s for start in starts for s in sections if s.startswith(start))
    expected = members(cls) - (BUILT_IN if issubclass(cls, bytes | tuple) else set())
    if cls is lexkey.LexKey:
        expected = {name.removesuffix("_into") for name in expected} - set(lexkey.__all__)
    assert expected - names_in(own) == set()


def test_the_adapter_guide_has_the_whole_contract():
    contract = [getattr(lexkey.backends, name) for name in lexkey.backends.__all__]
    expected = {*lexkey.backends.__all__, *lexkey.testing.__all__}
    expected.update(*(members(cls) for cls in contract if type(cls) is not type(tuple[int])))
    assert expected - names_in(TEXTS["engines.md"]) == set()
