"""The report as a reader uses it: searched, sorted, on a phone and on paper."""

import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest

from shrinkwise.cli import main
from tests.views.browser import started

HOSTILE = "<img src=x onerror=alert(1)></script>"
LONG = "Our Lady of Perpetual Help " * 4 + "Annexe"
DESKTOP, PHONE = 1280, 390
UNITS, TOP = 150, 5


def report_on(table, folder, options):
    table.to_csv(folder / "in.csv", index=False)
    files = [str(folder / "in.csv"), "--report", str(folder / "report.html")]
    files += ["--out", str(folder / "out.csv")]
    with pytest.raises(SystemExit, match="0"):
        main(["means", *files, "--method", "reml", "--corr", "0", *options.split()])
    return folder / "report.html", pd.read_csv(folder / "out.csv")


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """Two outcomes of 150 people, which with their results fill 20 columns and more."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"first": [f"Given{at}" for at in range(UNITS)]})
    people["last"] = [f"Family{at}" for at in range(UNITS)]
    people.loc[:3] = [["José", "Peña"], ["Søren", "Peña Łuk"], [HOSTILE, "X"], ["School", LONG]]
    table = people.merge(pd.DataFrame({"test": ["maths", "reading"]}), how="cross")
    table["y"], table["se"] = rng.normal(1000, 0.02, len(table)), 0.01
    table.loc[6, "y"], table.loc[9, "y"] = 1000.1, np.nan
    table["region"] = rng.choice(["North", "South"], len(table))
    for at in range(4):
        table[f"budget{at}"] = rng.integers(10**8, 10**9, len(table))
    options = f"--estimate y --se se --id first --id last --outcome test --top {TOP} --on maths"
    return report_on(table, tmp_path_factory.mktemp("long"), options)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with started(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


def shown(browser):
    headings, *rows = browser.run(
        """[...document.querySelectorAll("#results tr:not([hidden])")].map(
          (row) => [...row.cells].filter((cell) => !cell.hidden).map((cell) => cell.textContent))"""
    )
    return pd.DataFrame(rows, columns=headings)


def enter(browser, field, value):
    browser.run(
        f"""{{ const field = document.getElementById("{field}");
        field[field.type === "checkbox" ? "checked" : "value"] = {json.dumps(value)};
        field.dispatchEvent(new Event("input", {{ bubbles: true }})); }}"""
    )


def sort_by(browser, *names):
    for name in names:
        buttons = '[...document.querySelectorAll("#results th button")]'
        browser.run(f'{buttons}.find((each) => each.textContent === "{name}").click()')


def printed(browser, folder):
    """The text of each page."""
    browser.print_to(folder / "report.pdf")
    line = ["pdftotext", "-layout", folder / "report.pdf", "-"]
    return subprocess.run(line, capture_output=True, check=True).stdout.decode().split("\f")[:-1]


def test_the_names_the_question_and_the_selected_rows_come_first(browser, long):
    page, results = long
    browser.open(page, DESKTOP)
    table = shown(browser)
    assert list(table)[:5] == ["first", "last", "test", "y_prob_top", "y_rank"]
    best = results.nsmallest(TOP, "y_rank")["last"].tolist()
    assert table["last"][: 2 * TOP].unique().tolist() == best
    assert (table["y_lower"] != table["y_upper"]).all()
    assert table["y_prob_top"].str.fullmatch(r"([<>]?\d+%)?").all()
    assert browser.run("[...document.images].every((image) => image.naturalWidth > 0)")


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("pena JOSE", ["José"] * 2),
        ("Peña, reading", ["José", "Søren"]),
        ("soren luk maths", ["Søren"]),
        ("annexe lady", ["School"] * 2),
        ("onerror", [HOSTILE] * 2),
        ("jose soren", []),
    ],
)
def test_search_matches_words_across_columns_whatever_their_accents(browser, long, query, found):
    browser.open(long[0], DESKTOP)
    enter(browser, "search", query)
    assert sorted(shown(browser)["first"]) == found


def test_filters_combine_and_are_undone_together(browser, long):
    browser.open(long[0], DESKTOP)
    before = shown(browser)
    enter(browser, "outcome", "reading")
    assert shown(browser)["test"].tolist() == ["reading"] * UNITS
    enter(browser, "only-selected", True)
    sort_by(browser, "last")
    assert shown(browser)["selected"].tolist() == ["yes"] * TOP
    browser.run("document.forms[0].reset(); new Promise((done) => setTimeout(done))")
    assert shown(browser).equals(before)


def test_sorting_goes_by_exact_values_and_a_second_sort_keeps_the_first(browser, long):
    page, results = long
    browser.open(page, DESKTOP)
    sort_by(browser, "y", "y", "region")
    expected = results.sort_values(["region", "y"], ascending=[True, False], na_position="last")
    assert shown(browser)["budget0"].astype(int).tolist() == expected["budget0"].tolist()
    assert "sorted by region, then y" in browser.run("document.querySelector('output').value")


def test_the_outcome_of_a_wide_table_picks_columns(browser, tmp_path, rng):
    table = pd.DataFrame(rng.normal(0, 3, (8, 2)), columns=["a", "b"]).assign(se=1)
    page, _ = report_on(table, tmp_path, "--estimate a --estimate b --se se --se se")
    browser.open(page, DESKTOP)
    enter(browser, "outcome", "b")
    assert {"a_shrunk", "b_shrunk", "se"} & set(shown(browser)) == {"b_shrunk", "se"}


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_a_name_stays_on_screen_beside_its_result(browser, long, width):
    browser.open(long[0], width)
    seen = browser.run(
        """{ const table = document.getElementById("results"), box = table.parentElement;
        const cells = table.rows[1].cells, edge = (at) => cells[at].getBoundingClientRect();
        const frame = box.getBoundingClientRect(), result = edge(3).right - frame.right;
        box.scrollLeft = 10000;
        const root = document.documentElement;
        ({ result, name: edge(0).left - frame.left, scrolled: box.scrollLeft,
           pinned: Math.max(edge(0).right, edge(2).right) - frame.left,
           headline: document.querySelector(".headline").getBoundingClientRect().bottom,
           overflow: root.scrollWidth - root.clientWidth }) }"""
    )
    assert seen["result"] < 0 < seen["scrolled"]
    assert 0 <= seen["name"] < seen["pinned"] < width / 2
    assert seen["headline"] < 400
    assert seen["overflow"] == 0


def test_a_table_of_20_columns_prints_whole_under_its_headings(browser, long, tmp_path):
    browser.open(long[0], PHONE)
    table = shown(browser)
    assert table.shape[1] >= 20
    pages = printed(browser, tmp_path)
    words = {word for page in pages for word in page.split()}
    cells = table[:100].drop(columns="status").to_numpy().ravel()
    assert {cell for cell in cells if cell and " " not in cell} <= words
    for page in pages:
        if re.search(r"Family\d+ +(maths|reading)", page):
            assert re.search("first +last +test", page)
    assert "The first 100 and all selected ones are printed" in " ".join(" ".join(pages).split())
    assert len(pages) <= 14


def test_a_print_states_its_filter(browser, long, tmp_path):
    browser.open(long[0], DESKTOP)
    enter(browser, "search", "pena")
    enter(browser, "outcome", "maths")
    text = " ".join(" ".join(printed(browser, tmp_path)).split())
    assert "2 of 300 rows, matching “pena”, outcome maths" in text
    assert not re.search(r"Family\d+ maths", text)
