import numpy as np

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


def test_mroz_agrees_with_another_copy(shared):
    other = shared.data("mroz").query("inlf == 1")
    other = other.assign(
        wc=other.educ > 12, hc=other.huseduc > 12, k5=other.kidslt6, k618=other.kidsge6
    )
    mroz = sw.datasets.mroz()
    np.testing.assert_allclose(mroz, other[mroz.columns].astype(float), rtol=1e-12)


def test_each_call_returns_a_fresh_table():
    edited = sw.datasets.qom()
    edited.loc[0, "total1"] = 0
    assert sw.datasets.qom().loc[0, "total1"] == 22
