"""Saved models: every format still loads, and an edited file never gives a traceback."""

import copy
import json
import math
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw
from shrinkwise.results.saved.file import checksum

SAVED = Path(__file__).parent / "fixtures" / "saved"
NAMES = ["factors", "splines", "transforms", "aliased", "matrix", "wide"]
DELETE = object()
OTHER_VALUES = [DELETE, None, True, "", "x2", "log(", "open('f')", "scale(x8)", [], [[]], {}]
OTHER_VALUES += [0, 1, -1, 2.5, 10**6, 10**400, 1e300, -1e300, 1e-320, math.nan, math.inf]

each_model = pytest.mark.parametrize("name", NAMES)
each_format = pytest.mark.parametrize("version", [1, 2])


def read(name, version):
    return json.loads((SAVED / f"{name}-{version}.json").read_text())


def load_edited(document, path, value, folder):
    """Load a model with one field replaced, under a fresh checksum."""
    document = copy.deepcopy(document)
    *parents, last = ("model", *path)
    holder = document
    for key in parents:
        holder = holder[key]
    if value is DELETE:
        del holder[last]
    else:
        holder[last] = value
    document["checksum"] = checksum(document.get("model"))
    (folder / "model.json").write_text(json.dumps(document))
    return sw.load(folder / "model.json")


def holds_numbers(items):
    return any(
        holds_numbers(item) if isinstance(item, list) else isinstance(item, float) for item in items
    )


def fields(value, path=()):
    """The path and value of every field. The ends of a list of numbers stand for the rest."""
    yield path, value
    if isinstance(value, dict):
        for key, item in value.items():
            yield from fields(item, (*path, key))
    elif isinstance(value, list):
        places = {0, len(value) - 1} if holds_numbers(value) else range(len(value))
        for place in places:
            yield from fields(value[place], (*path, place))


@each_model
@each_format
def test_a_model_predicts_as_when_it_was_saved(data, name, version):
    model, expected = sw.load(SAVED / f"{name}-{version}.json"), read("results", version)[name]
    assert model.coef.to_dict() == pytest.approx(expected["coef"], rel=1e-12)
    # SciPy 1.15's quantiles of t are good to about 1e-11.
    assert_allclose(model.predict(data[:6], interval=True), expected["predictions"], rtol=1e-9)


def test_a_least_squares_model_in_format_1_predicts_as_r(data, from_r):
    model = sw.load(SAVED / "least-squares-1.json")
    assert_allclose(model.predict(data[:5], interval=True), from_r["interval"], rtol=1e-9)


def test_the_largest_response_that_fits_can_be_saved(data, tmp_path):
    fit = sw.regress("y ~ x1", data.assign(y=data.y * 1e152), estimator="full")
    fit.save(tmp_path / "model.json")
    assert sw.load(tmp_path / "model.json").coef.equals(fit.coef)


@each_model
def test_saving_writes_format_2_unchanged(name, tmp_path):
    sw.load(SAVED / f"{name}-2.json").save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text())["model"] == read(name, 2)["model"]


@each_model
@each_format
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::shrinkwise.ShrinkwiseWarning")
def test_no_edit_of_one_field_gives_a_traceback(data, tmp_path, name, version):
    document, new = read(name, version), data[:3]
    refused = accepted = 0
    for path, value in fields(document["model"]):
        resized = [value[:-1], value + value[-1:], value[::-1]] if isinstance(value, list) else []
        for other in OTHER_VALUES + resized:
            try:
                model = load_edited(document, path, other, tmp_path)
                assert str(model.summary()).startswith("Regression model")
                assert len(model.predict_table(new)) == len(new)
                accepted += 1
            except sw.ShrinkwiseError:
                refused += 1
    assert refused > accepted > 0


@pytest.mark.parametrize(
    ("name", "path", "value", "message"),
    [
        ("matrix", ["design", "bases", 0, "expression"], "open('f', 'w')", "not allowed"),
        ("matrix", ["design", "bases", 0, "expression"], "scale(x1)", "scalings must have"),
        ("matrix", ["design", "bases", 0, "label"], "x2", "Two coefficients would be named"),
        ("matrix", ["design", "terms", 0, 0, "basis"], 3, "whole number from 0 to 2"),
        ("matrix", ["design", "terms", 0, 0, "drops_baseline"], True, "must be a factor's"),
        ("matrix", ["coefficients", 0], DELETE, "coefficients must have the shape 4"),
        ("matrix", ["matrix_columns", 1], "z", "every column that the design uses"),
        ("matrix", ["interval", "df"], 0, r"model\.interval\.df must be above 0"),
        ("aliased", ["aliased", 0], "z", "name columns of the design"),
        ("splines", ["design", "bases", 0, "knots"], [1, 2], "knots of s.* are not valid"),
        ("splines", ["design", "bases", 0, "range", 1], 99, "lie within the knots"),
    ],
)
def test_an_edited_model_is_refused_with_the_field(tmp_path, name, path, value, message):
    with pytest.raises(sw.ShrinkwiseError, match=f"is damaged: .*{message}"):
        load_edited(read(name, 2), path, value, tmp_path)


@pytest.mark.filterwarnings("ignore::shrinkwise.ShrinkwiseWarning")
def test_every_kind_of_smooth_predicts_as_when_it_was_saved(tmp_path):
    model, expected = sw.load(SAVED / "curves-2.json"), read("curves-results", 2)
    predictions = model.predict(expected["rows"], interval=True)
    assert_allclose(predictions, expected["predictions"], rtol=1e-9)
    model.save(tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    assert again["model"]["design"] == read("curves", 2)["model"]["design"]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["cells", 0, 0], 99),
        (["cells"], []),
        (["form"], "bend"),
        (["margins", 0, "combinations"], [[1.0]]),
        (["margins", 0, "combinations"], []),
        (["margins", 0, "basis", "kind"], "smooth"),
        (["margins", 0, "basis", "knots"], [1, 2]),
    ],
)
def test_an_edited_pair_is_refused(tmp_path, path, value):
    with pytest.raises(sw.ShrinkwiseError, match="is damaged"):
        load_edited(read("curves", 2), ["design", "bases", -1, *path], value, tmp_path)
