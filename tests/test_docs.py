"""The manual's examples print what it shows, its links work, and it has every public name."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest

import shrinkwise as sw
import shrinkwise.sklearn
from benchmarks.manual import BLOCK, IMAGES, PAGES, ROOT, agree, run_examples

MEANS_PAGES = ["means.md", "meta-analysis.md", "hierarchies.md"]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "src").rglob("*.py"))
    if ">>> " in path.read_text()
]


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_docstring_examples_print_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    outcome = doctest.testmod(module, verbose=False)
    assert outcome.failed == 0
    assert outcome.attempted == Path(module.__file__).read_text().count(">>> ")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_print_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    assert text.count("```output") == sum(bool(each["shown"]) for each in BLOCK.finditer(text))
    for output in run_examples(text):
        assert agree(output.shown, output.printed), (
            f"The example now prints:\n{output.printed}\n"
            f"Run `python -m benchmarks.manual {page.relative_to(ROOT)}`, and reread the page."
        )


@pytest.mark.parametrize(
    ("printed", "is_the_same"),
    [
        ("Anson   4.74 (93%), 5 of\n10,001 -0.00", True),
        ("Anson 4.76 (94%), 5 of 10,000 0.00", False),
        ("Anson -4.73 (94%), 5 of 10,000 0.00", False),
        ("Anson 4.73 (92%), 5 of 10,000 0.00", False),
        ("Anson 4.73 (94%), 6 of 10,000 0.00", False),
        ("Wake 4.73 (94%), 5 of 10,000 0.00", False),
        ("Anson 4.73 (94%), 5 of 10,000", False),
    ],
)
def test_an_output_may_differ_only_in_spacing_and_last_digits(printed, is_the_same):
    assert agree("Anson 4.73 (94%), 5 of 10,000 0.00", printed) == is_the_same


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    readme, *others = (page.read_text("utf-8") for page in PAGES)
    manual = "".join([readme, *others])
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert [each.name for each in IMAGES.iterdir() if f"images/{each.name})" not in manual] == []


def undocumented(names, pages):
    """The public names that no code span of these pages has. An example is not a description."""
    text = "".join((ROOT / "docs" / page).read_text("utf-8") for page in pages)
    spans = re.findall("`([^`]+)`", re.sub("(?s)```.*?```", "", text))
    words = set(re.findall(r"\w+", " ".join(spans)))
    return sorted({name for name in names if not name.startswith("_")} - words)


@pytest.mark.parametrize(
    "module", [sw, sw.datasets, sw.studies, sw.theory, sw.sklearn], ids=lambda each: each.__name__
)
def test_every_export_is_in_the_reference(module):
    assert undocumented(module.__all__, ["reference.md"]) == []


@pytest.mark.parametrize(
    ("function", "pages"),
    [
        (sw.means, MEANS_PAGES),
        (sw.rates, MEANS_PAGES),
        (sw.groups, MEANS_PAGES),
        (sw.effects, ["meta-analysis.md"]),
        (sw.regress, ["regression.md"]),
        (sw.read, ["reference.md"]),
    ],
)
def test_every_keyword_is_in_the_reference(function, pages):
    assert undocumented(inspect.signature(function).parameters, pages) == []


def test_every_part_of_a_result_is_in_the_reference():
    shares = sw.rates(sw.datasets.qom(), successes="poor1", trials="total1", method="reml")
    hours = sw.regress("hours ~ age", sw.datasets.mroz(), estimator="full")
    assert undocumented(dir(shares), ["means.md"]) == []
    assert undocumented(dir(hours), ["regression.md"]) == []
    assert undocumented(vars(hours.summary()), ["reference.md"]) == []
