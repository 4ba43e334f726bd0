import base64
import html
import re
from xml.etree import ElementTree

import dask.dataframe
import numpy as np
import pandas as pd
import pytest

import shrinkwise as sw

HOSTILE = "<img src=x onerror=alert(1)></script>"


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


def test_the_page_goes_from_the_answer_to_the_method(small):
    fit, _, page = small
    text, summary = html.unescape(page), fit.summary()
    parts = summary.answer[0].text, "<figure>", 'id="results"', summary.finding, fit.call
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_every_column_is_explained_under_its_table(small):
    fit, _, page = small
    key = re.search('<ul class="key">(.*?)</ul>', page, re.DOTALL)[1]
    explained = html.unescape(", ".join(re.findall("<b>(.*?):</b> .", key)))
    assert sorted(explained.split(", ")) == sorted(fit.table().columns)


def test_users_text_is_escaped_and_nothing_is_fetched(small):
    *_, page = small
    assert "<img src=x" not in page
    assert "<b>y" not in page
    assert html.escape(HOSTILE) in page
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))
    images = re.findall('base64,(.*?)"', page)
    assert [ElementTree.fromstring(base64.b64decode(svg)).tag[-3:] for svg in images] == ["svg"] * 7


def test_a_large_wide_table_stays_under_5_mb_and_says_what_is_left_out(tmp_path, rng):
    table = pd.DataFrame({"y": rng.normal(0, 2, 50_000), "se": 1.0})
    table = table.assign(**{f"note{at}": "<&>" * 30 for at in range(45)})
    page = page_of(sw.means(table, estimate="y", se="se", method="reml"), tmp_path)
    assert len(page.encode()) < 5_000_000
    assert re.search(
        "shows [0-9,]+ of 50,000 rows: those with the highest and lowest estimates", page
    )
    assert "leaves out the columns" in page


def test_rows_without_ids_keep_the_names_that_the_answer_gives_them(tmp_path):
    table = pd.DataFrame({"y": [0, 30, 1, -1, 2, 0], "se": 1}, index=range(10, 16))
    fit = sw.means(table, estimate="y", se="se", method="reml")
    fit.report(tmp_path / "report.html", top=1)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "row 11" in fit.summary(top=1).answer[0].text
    assert '<tr class="selected"><td class="text name"><span>11</span>' in page
    assert b">row 11<" in base64.b64decode(re.search('base64,(.*?)"', page)[1])


def test_a_dask_fit_names_those_that_stand_out(tmp_path):
    table = pd.DataFrame({"id": list("abcdefgh"), "y": [0, 30, 1, -1, 2, 0, 1, 0], "se": 1})
    lazy = dask.dataframe.from_pandas(table, npartitions=2)
    page = page_of(sw.means(lazy, estimate="y", se="se", id="id", method="reml"), tmp_path)
    assert b">b<" in base64.b64decode(re.search('base64,(.*?)"', page)[1])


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
    assert "<span>Intercept</span>" in page
