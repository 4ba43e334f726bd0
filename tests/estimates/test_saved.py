"""Saved models. Those in `fixtures/` were written by earlier releases, and must keep opening."""

import json
import pickle
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkwise as sw
from shrinkwise.results.saved.file import checksum

FIXTURES = Path(__file__).parent / "fixtures"
SAVED = sorted(set(FIXTURES.glob("*-[0-9].json")) - set(FIXTURES.glob("predictions-*")))
KINDS = {
    "blend": lambda data: sw.means(
        data, estimate="a", se="se", covariates="~ log(n) + g", follow="n", df="n"
    ),
    "robust": lambda data: sw.means(
        data, estimate="a", se="se", method="james-stein", interval="robust"
    ),
    "long": lambda data: sw.means(
        data, estimate="a", se="se", id="pair", outcome="g", corr=0.2, method="sure"
    ),
    "categories": lambda data: sw.rates(
        data, successes=["hits", "misses"], trials="n", method="reml"
    ),
    "rare": lambda data: sw.rates(data, successes="rare", trials="n"),
    "groups": lambda data: sw.groups(data, value=["a", "b"], by="team", method="reml"),
    "skewed": lambda data: sw.groups(data, value="spend", by="team", weights="n"),
    "yesno": lambda data: sw.groups(data, value="won", by="team"),
    "summaries": lambda data: sw.means(data, estimate="a", sd="sd", n="n"),
    "limits": lambda data: sw.means(data, estimate="far", ci=("lo", "hi")),
    "events": lambda data: sw.rates(
        data, events="shown", exposure="n", per=10, suppressed=(0, 6), covariates="~ g"
    ),
    "several": lambda data: sw.rates(data, successes=["rare", "hits"], trials="n", follow=False),
}


def generate(rows=120):
    """From arithmetic alone, so that no change in NumPy's generators can change it."""
    i = np.arange(rows)
    n, hits = 20 + i * 7 % 31, 4 + i * 5 % 13
    numbers = {"a": 3 * np.sin(i * i) ** 5 + np.cos(i // 6), "b": np.cos(3 * i), "se": 3 / n**0.5}
    far = numbers["a"] + 1e7
    numbers |= {"far": far, "lo": far - numbers["se"], "hi": far + numbers["se"]}
    numbers |= {
        "spend": np.exp(numbers["a"] / 2) * (i % 3),
        "won": i * i % 11 < 3,
        "sd": 3 + np.sin(i),
    }
    counts = {"n": n, "hits": hits, "misses": n - hits, "rare": i * i % 7 // 3 * (i % 5 // 2)}
    numbers["shown"] = np.where(hits > 6, hits, np.nan)
    return pd.DataFrame(
        numbers | counts | {"g": np.where(i % 2, "u", "v"), "pair": i // 2, "team": i // 6}
    )


def results(fit):
    return np.array([fit.estimate, fit.sd, fit.lower, fit.upper, fit.prob_above(0.2)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_predicts_as_the_original(tmp_path, kind):
    data = generate()
    fit = KINDS[kind](data)
    fit.save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    assert_allclose(results(model.predict(data)), results(fit), atol=1e-9)
    assert_allclose(
        results(model.predict(data[:12])),
        results(fit)[:, : 2 if model.layout.grouping else 12],
        atol=1e-9,
    )
    assert set(model.columns) <= set(data.columns)
    assert fit.method in model.summary()


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_saved_models_keep_opening(path):
    kind, version = path.stem.split("-")
    expected = json.loads((FIXTURES / f"predictions-{version}.json").read_text())[kind]
    model = sw.load(path)
    assert_allclose(results(model.predict(generate(6))), expected, atol=1e-6)


def test_a_saved_model_holds_no_training_rows(tmp_path, rng):
    data = pd.DataFrame({"id": [f"secret{k}" for k in range(3_000)], "y": rng.standard_t(3, 3_000)})
    sw.means(data, estimate="y", se=1, id="id").save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert "secret" not in text
    assert not any(repr(value) in text for value in data.y)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-200], "damaged"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 99'), "newer"),
        (lambda text: text.replace('"level": 0.95', '"level": 0.5'), "checksum"),
        (lambda text: "[]", "not a shrinkwise model"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_error(tmp_path, damage, message):
    (tmp_path / "model.json").write_text(damage((FIXTURES / "long-1.json").read_text()))
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.load(tmp_path / "model.json")


def edited(path, edit, tmp_path):
    """The file with `edit` applied to its model, under a fresh checksum."""
    document = json.loads(path.read_text())
    edit(document["model"])
    document["checksum"] = checksum(document["model"])
    (tmp_path / "edited.json").write_text(json.dumps(document))
    return tmp_path / "edited.json"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model["input"]["basis"]["transform"].pop(), "transform must have the shape"),
        (lambda model: model["blend"][0]["prior"].update(kind="beta-mixture"), "must be one of"),
        (lambda model: model["blend"][0].update(weight=1.5), "weights of model.blend"),
        (lambda model: model["moments"].update(covariance=[[-1]]), "no negative variance"),
        (lambda model: model["input"]["basis"].update(kept=[1, 0]), "kept must rise"),
        (lambda model: model["input"].update(values=["\ud800"]), "must be text"),
    ],
)
def test_an_edited_field_is_named(tmp_path, edit, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.load(edited(FIXTURES / "blend-2.json", edit, tmp_path))


def places(value, path=()):
    """Every field, but only the first item of each list."""
    parts = value.items() if isinstance(value, dict) else enumerate(value[:1])
    for key, part in parts:
        yield (*path, key)
        if isinstance(part, dict | list):
            yield from places(part, (*path, key))


def replacements(value):
    yield from (None, "se", -1, 0, 1e300, float("nan"), True, [], {})
    if isinstance(value, list):
        yield from (value[1:], value + value[-1:], [value])


def trim_draws(model):
    for draws in model.get("ensemble", model)["draws"]:
        del draws["priors"][1:]


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::shrinkwise.ShrinkwiseWarning")
@pytest.mark.parametrize(
    "name",
    ["blend-1", "long-1", "blend-2", "robust-2", "long-2", "several-2", "groups-2", "skewed-2"],
)
def test_no_edit_of_one_field_gives_a_traceback(tmp_path, name):
    small = edited(FIXTURES / f"{name}.json", trim_draws, tmp_path).rename(tmp_path / "small.json")
    original, rows, refused = json.loads(small.read_text())["model"], generate(6), []
    for *parents, key in places(original):
        for value in replacements(reduce(getitem, [*parents, key], original)):

            def edit(model, parents=parents, key=key, value=value):
                reduce(getitem, parents, model)[key] = value

            try:
                model = sw.load(edited(small, edit, tmp_path))
                model.predict(rows).table(), model.summary()
            except sw.ShrinkwiseError:
                refused.append(True)
            else:
                refused.append(False)
    assert np.mean(refused) > 0.5


def test_new_rows_may_use_other_names_or_arrays():
    data = generate()
    fit = sw.means(data, estimate=["a", "b"], se=["se", "se"], corr=0.3, method="reml")
    renamed = fit.predict(data.rename(columns={"a": "c"}), estimate=["c", "b"])
    arrays = fit.predict(
        estimate=data[["a", "b"]].to_numpy(), var=data[["se", "se"]].to_numpy() ** 2
    )
    assert_allclose([renamed.upper, arrays.upper], [fit.upper] * 2, atol=1e-10)
    with pytest.raises(sw.ShrinkwiseError, match="no column 'b'"):
        fit.predict(data.drop(columns="b"))


def test_a_fit_can_be_sent_to_another_process():
    fit = KINDS["blend"](generate())
    assert_allclose(results(pickle.loads(pickle.dumps(fit))), results(fit))
