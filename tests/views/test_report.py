import base64
import html
import json
import os
import re
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import shrinkwise as sw
from shrinkwise.views.html_table import HtmlTable

HOSTILE = "<img src=x onerror=alert(1)></script>"

# Opens the report at the width of a phone, uses it as a reader would, and writes down what it saw.
READER = """<iframe src="report.html" width="360" height="700"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document;
  const column = (at) => [...page.querySelectorAll("#results tbody tr:not([hidden])")]
    .map((row) => row.cells[at].textContent);
  const sort = (at) => page.querySelectorAll("#results th button")[at].click();
  const seen = {};
  seen.overflows = page.documentElement.scrollWidth > page.documentElement.clientWidth;
  seen.figures = [...page.images].map((image) => image.naturalWidth > 0);
  sort(1);
  seen.ascending = column(0);
  sort(1);
  seen.descending = column(0);
  page.getElementById("search").value = "ONERROR";
  page.getElementById("search").dispatchEvent(new Event("input"));
  seen.found = column(0);
  seen.count = page.getElementById("count").textContent;
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""


def page_of(fit, folder):
    fit.report(folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    table = pd.DataFrame({"name": [HOSTILE, *"bcdef"], "se": 3.0})
    table["<b>y"] = [10.00002, -2, np.nan, 9, 10.00001, -11]
    fit = sw.means(table, estimate="<b>y", se="se", id="name", method="reml")
    folder = tmp_path_factory.mktemp("report")
    return fit, folder, page_of(fit, folder)


def test_the_page_opens_with_the_finding_and_ends_with_the_call(small):
    fit, _, page = small
    text = html.unescape(page)
    places = [text.index(part) for part in (fit.summary().finding, "<figure>", "<table", fit.call)]
    assert places == sorted(places)


def test_users_text_is_escaped_and_nothing_is_fetched(small):
    *_, page = small
    assert "<img src=x" not in page
    assert "<b>" not in page
    assert html.escape(HOSTILE) in page
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))
    images = re.findall('base64,(.*?)"', page)
    assert [ElementTree.fromstring(base64.b64decode(svg)).tag[-3:] for svg in images] == ["svg"] * 7


def test_a_reader_on_a_phone_can_sort_and_search(small):
    browser = shutil.which("chromium") or pytest.skip("Chromium is not on the PATH")
    _, folder, _ = small
    (folder / "reader.html").write_text(READER)
    flags = shlex.split(
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    )
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium does not start as root without it
    line = [
        browser,
        *flags,
        f"--user-data-dir={folder / 'profile'}",
        (folder / "reader.html").as_uri(),
    ]
    dom = subprocess.run(line, capture_output=True, text=True, timeout=120, check=True).stdout
    assert json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1])) == {
        "overflows": False,
        "figures": [True] * 7,
        "ascending": ["f", "b", "d", "e", HOSTILE, "c"],
        "descending": [HOSTILE, "e", "d", "b", "f", "c"],
        "found": [HOSTILE],
        "count": "1 of 6 rows",
    }


def test_a_large_wide_table_stays_under_5_mb_and_says_what_is_left_out(tmp_path, rng):
    table = pd.DataFrame({"y": rng.normal(0, 2, 50_000), "se": 1.0})
    table = table.assign(**{f"note{at}": "<&>" * 30 for at in range(45)})
    page = page_of(sw.means(table, estimate="y", se="se", method="reml"), tmp_path)
    assert len(page.encode()) < 5_000_000
    assert re.search(
        "shows [0-9,]+ of 50,000 rows: those with the highest and lowest y_shrunk", page
    )
    assert "leaves out the columns" in page


def test_a_cut_table_keeps_both_extremes_in_their_order():
    table = HtmlTable.of(pd.DataFrame({"y": [5, 9, 1, 4, 8, 2]}), budget=80, by="y")
    assert [row.striptags() for row in table.rows] == ["9", "1", "8", "2"]


@pytest.mark.parametrize(
    ("formula", "options", "titles"),
    [
        ("hours ~ . + s(age)", {"sub": "~ mtr"}, ["Coefficients", "The curve in age", "Risk"]),
        ("hours ~ mtr + exper", {}, ["Coefficients", "Residuals", "The lasso path"]),
        ("hours ~ 1", {"estimator": "full"}, ["Residuals"]),
    ],
)
def test_a_regression_has_the_figures_that_apply(tmp_path, formula, options, titles):
    page = page_of(sw.regress(formula, sw.datasets.mroz(), **options), tmp_path)
    assert [title for title in titles if f'alt="{title}' not in page] == []
    assert '<td class="text">Intercept</td>' in page
