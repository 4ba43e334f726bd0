"""Folders of Parquet files, streamed here or on a cluster."""

import datetime
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dask.distributed import LocalCluster

import shrinkwise as sw

MEANS = "means parts --estimate y --se se --method reml"


def write_parts(table):
    Path("parts").mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(table)), 3)):
        table.iloc[rows].to_parquet(f"parts/{number}.parquet")


@pytest.mark.parametrize(
    ("out", "read"), [("out.parquet", pd.read_parquet), ("out.csv", pd.read_csv)]
)
def test_a_folder_gives_the_rows_of_the_table_in_memory(run, schools, out, read):
    write_parts(schools.rename(columns={"y": "Y"}))
    result = run(f"{MEANS} --out {out} --prob-above 0")
    assert result.code == 0, result.err
    table, fit = read(out), sw.means(schools, estimate="y", se="se", method="reml")
    assert Path(out).is_dir() == out.endswith(".parquet")
    np.testing.assert_allclose(table["Y"], schools["y"])
    np.testing.assert_allclose(table["y_shrunk"], fit.estimate, atol=1e-6)
    np.testing.assert_allclose(table["y_prob_above"], fit.prob_above(0), atol=1e-5)


def test_a_folder_gets_a_preview_and_a_report(run, schools):
    write_parts(schools)
    result = run(f"{MEANS} --id school --report page.html")
    assert "s24" in result.out, result.err
    assert "s39" in Path("page.html").read_text(encoding="utf-8")


def test_a_cluster_fits_and_predicts(run, wages):
    write_parts(wages)
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        on_cluster = f"--scheduler {cluster.scheduler_address}"
        fitted = run(f"regress parts wage~. --estimator full --save m.json --json {on_cluster}")
        assert run(f"predict m.json parts --out out.parquet {on_cluster}").code == 0
        assert cluster.scheduler.transition_counter > 0
    fit = sw.regress("wage ~ .", wages, estimator="full")
    assert fitted.json["coef"] == pytest.approx(fit.coef.to_dict(), rel=1e-9)
    np.testing.assert_allclose(pd.read_parquet("out.parquet")["wage_predicted"], fit.fitted)


@pytest.mark.parametrize("decision", ["--top 3 --total", "--fdr 0.2", "--benchmark 100"])
def test_a_folder_is_selected_from_and_benchmarked_as_one_file_is(run, schools, decision):
    write_parts(schools)
    schools.to_parquet("whole.parquet")
    assert run(f"{MEANS} {decision} --out parts.csv --report parts.html").code == 0
    assert run(f"{MEANS.replace('parts', 'whole.parquet')} {decision} --out whole.csv").code == 0
    found, expected = pd.read_csv("parts.csv"), pd.read_csv("whole.csv")
    assert found.columns[-1] == expected.columns[-1]
    pd.testing.assert_frame_equal(found, expected[found.columns], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out parts/out.parquet", "over or into the input"),
        ("--out out.xlsx", "not as .xlsx"),
        ("--decimal comma", "does not apply"),
        ("--ranks", "every unit in memory"),
    ],
)
def test_what_a_folder_cannot_do_is_refused(run, schools, options, message):
    write_parts(schools)
    result = run(f"{MEANS} {options}")
    assert result.code == 2
    assert message in result.err


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table, path: table.drop(columns="se").to_parquet(path), "in the columns 'se'"),
        (lambda table, path: Path(path).write_text("cut short"), "cannot be read as Parquet"),
    ],
)
def test_a_file_unlike_the_others_is_named(run, schools, spoil, message):
    write_parts(schools)
    spoil(schools, "parts/9.parquet")
    result = run(MEANS)
    assert result.code == 2
    assert "'parts/9.parquet'" in result.err
    assert message in result.err


def test_subfolders_named_by_a_column_give_that_column(run, wages):
    wages.to_parquet("parts", partition_cols=["sector"])
    coef = run("regress parts wage~a+sector --estimator full --json").json["coef"]
    assert coef == pytest.approx(
        sw.regress("wage~a+sector", wages, estimator="full").coef.to_dict()
    )


def test_a_column_may_be_integers_in_one_file_and_floats_in_another(run, schools):
    write_parts(schools[["y", "se"]])
    pd.DataFrame({"y": [3], "se": [1]}).to_parquet("parts/0.parquet")
    assert run(f"{MEANS} --out out.parquet").code == 0
    assert pd.read_parquet("out.parquet")["y"].tolist() == [3, *schools["y"][14:]]


def test_an_empty_folder_is_refused(run):
    Path("parts").mkdir()
    result = run(MEANS)
    assert result.code == 2
    assert "Parquet" in result.err


def test_without_dask_the_message_names_the_extra(run, schools, monkeypatch):
    write_parts(schools)
    monkeypatch.setitem(sys.modules, "dask.dataframe", None)
    result = run(MEANS)
    assert result.code == 2
    assert "shrinkwise[dask]" in result.err


@pytest.fixture
def typed_parts():
    """Types that pandas has none of its own for, in files that each have other categories."""
    rng, rows = np.random.default_rng(0), range(20)
    for year in (2020, 2021, 2023):
        part = {
            "y": [Decimal(f"{value:.2f}") for value in rng.normal(0, 3, len(rows))],
            "se": pa.array([1] * len(rows), pa.int8() if year == 2020 else pa.int64()),
            "kind": pa.array([f"k{year + row % 2}" for row in rows]).dictionary_encode(),
            "uuid": pa.array([b"\xff%d%02d" % (year, row) for row in rows], pa.binary(7)),
            "key": [None if (year, row) == (2021, 0) else 2**60 + row for row in rows],
            "day": [datetime.date(year, 1, 1 + row) for row in rows],
            "tags": [[row] for row in rows],
        }
        Path(f"parts/year={year}").mkdir(parents=True)
        pq.write_table(pa.table(part), f"parts/year={year}/0.parquet")
    parts = [pq.ParquetFile(file).read() for file in sorted(Path("parts").glob("*/*"))]
    whole = pa.concat_tables(parts, promote_options="permissive")
    return whole.append_column("year", pa.array(np.repeat([2020, 2021, 2023], len(rows))))


def test_columns_of_every_type_reach_the_output(run, typed_parts):
    for out in ("out.parquet", "out.csv"):
        result = run(f"{MEANS} --id uuid --prob-above 0 --out {out} --report page.html")
        assert result.code == 0, result.err
    written = pq.read_table("out.parquet")
    assert written.select(typed_parts.column_names).to_pylist() == typed_parts.to_pylist()
    fit = sw.means(typed_parts, estimate="y", se="se", method="reml")
    np.testing.assert_allclose(pd.read_parquet("out.parquet")["y_shrunk"], fit.estimate, atol=1e-6)
    text = pd.read_csv("out.csv", dtype=str)
    assert text["uuid"].tolist() == [cell.hex() for cell in typed_parts["uuid"].to_pylist()]
    assert text["key"][1] == str(2**60 + 1)
    assert run(f"{MEANS} --id uuid").code == 0


@pytest.mark.parametrize("formula", ["y~year", "y~kind", "y~day", "se~y+C(key)"])
def test_a_folders_columns_are_the_terms_that_they_are_in_one_file(run, typed_parts, formula):
    pq.write_table(typed_parts, "whole.parquet")
    runs = [
        run(f"regress {name} {formula} --estimator full --json")
        for name in ("parts", "whole.parquet")
    ]
    assert runs[0].json["coef"] == pytest.approx(runs[1].json["coef"], abs=1e-9)
