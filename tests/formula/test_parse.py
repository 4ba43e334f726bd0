import pytest

import shrinkwise as sw
from shrinkwise.formula import columns_named, uses_all_columns
from shrinkwise.formula.parse import parse, term_label


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ a * b", "a, b, a:b"),
        ("y ~ b:a + a + a:b", "a, b:a"),
        ("y ~ (a + b + c)^2 - a:c", "a, b, c, a:b, b:c"),
        ("y ~ a / b", "a, a:b"),
        ("log(y) ~ . - b", "a, c"),
        ("y ~ . + s(a)", "b, c, s(a)"),
        ("y ~ `net (pay)` + exp(`x`) + I(a^2+1)", "net (pay), exp(x), I(a ** 2 + 1)"),
        ("y ~ log(Sepal.Length) + sqrt(yield) + class", "log(Sepal.Length), sqrt(`yield`), class"),
        ("y ~ {a + b} + I(c == 'x) ~')", "a + b, I(c == 'x) ~')"),
    ],
)
def test_terms(text, expected):
    assert ", ".join(map(term_label, parse(text, ["y", "a", "b", "c"]).terms)) == expected


def test_intercept():
    texts = ["y ~ a", "a", "y ~ a - 1", "y ~ 0 + a", "y ~ -1 + a"]
    assert [parse(text).has_intercept for text in texts] == [True, True, False, False, False]


def test_columns_are_found_without_data():
    assert columns_named("log(y) ~ `a b`:g + s(t, knots=[1]) + exp(µ)") == [
        "y",
        "a b",
        "g",
        "t",
        "µ",
    ]
    assert uses_all_columns("y ~ . - a")
    assert not uses_all_columns("y ~ a.b + I(0.5 * c)")


def test_two_thousand_terms_can_be_spelled_out():
    assert len(parse("y ~ " + " + ".join(f"x{number}" for number in range(2000))).terms) == 2000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ print(a)", r"print\(\) is not allowed"),
        ("y ~ np.load(a)", r"load\(\) is not allowed"),
        ("y ~ I(a.sum())", "not allowed"),
        ("y ~ I(a[0])", "not allowed"),
        ("y ~ I(lambda: 1)", "Cannot read"),
        ("y ~ s(a, knots=range(3))", "written out"),
        ("y ~ s(a, knot=[1])", "Did you mean 'knots'"),
        ("y ~ bs(a, 4)", r"s\(x\)"),
        ("y ~ a^2", r"I\(a\*\*2\)"),
        ("y ~ a +", "Cannot read"),
        ("y ~ (a", "Cannot read"),
        ("y ~ a b", "backticks"),
        ("y ~ a | b", "operator '|'"),
        ("y ~ a ~ b", "operator '~'"),
        ("y ~ 2 * a", "number 2"),
        ("y + z ~ a", "one response"),
        ("y ~ " + "a + " * 20_000 + "a", "limit is 50,000"),
        ("y ~ " + " * ".join(f"x{number}" for number in range(40)), "100,000 terms"),
        ("y ~ I(" + "-" * 5000 + "a)", "Cannot read"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(text, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        parse(text)
