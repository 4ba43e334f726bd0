import pytest

import shrinkwise as sw


def test_qom_adds_up_except_where_the_paper_does_not():
    qom = sw.datasets.qom().set_index("department")
    assert qom.shape == (24, 8)
    assert (qom.excellent1 + qom.moderate1 + qom.poor1 == qom.total1).all()
    gap = qom.excellent2 + qom.moderate2 + qom.poor2 - qom.total2
    assert gap[gap != 0].to_dict() == {"Arabic literature": -2, "Computer Sciences": 1}


def test_mroz_holds_the_working_women():
    mroz = sw.datasets.mroz()
    assert " ".join(mroz.columns) == "hours wc hc k5 k618 age exper mtr unem nwifeinc"
    assert len(mroz) == 428
    assert (mroz.hours > 0).all()
    assert mroz.notna().all(axis=None)


def test_mroz_has_the_column_totals_of_another_copy():
    counts = {"hours": 557_654, "wc": 144, "hc": 177, "k5": 60, "k618": 578}
    years = {"age": 17_964, "exper": 5_580}
    amounts = {"mtr": 286.0464985072613, "unem": 3_657.5, "nwifeinc": 8_105.24266438745}
    totals = sw.datasets.mroz().sum().to_dict()
    assert totals == pytest.approx(counts | years | amounts, rel=1e-12)


def test_nc_sids_has_the_published_totals():
    counties = sw.datasets.nc_sids().set_index("county")
    assert counties.index.nunique() == 100
    totals = counties[["births74", "deaths74", "births79", "deaths79"]].sum()
    assert totals.tolist() == [329_962, 667, 422_392, 836]


def test_each_call_returns_a_fresh_table():
    edited = sw.datasets.qom()
    edited.loc[0, "total1"] = 0
    assert sw.datasets.qom().loc[0, "total1"] == 22
