"""A field of a saved model is read as the type asked for, or refused with its path."""

from contextlib import suppress
from operator import methodcaller as read

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from shrinkwise.core.schema import Field, SchemaError

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | st.text("ab"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=2),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("reader", "good", "bad", "message"),
    [
        (read("text"), "a", [1, None], "be text"),
        (read("flag"), False, [0, "true"], "be true or false"),
        (read("choice", ["a", "b"]), "b", ["c"], "be one of 'a', 'b'"),
        (read("whole", 1, 3), 3, [0, 4, 2.0, True], "be a whole number from 1 to 3"),
        (read("number", -1, 1), -1, [1.5, np.nan, True, "0"], "be a number from -1 to 1"),
        (read("number"), 1e299, [np.inf, 10**400], "be a number from"),
        (read("positive"), 1e-300, [0], "be above 0"),
        (read("fraction"), 0.5, [1], "be below 1"),
        (read("texts", 2), ["a", "a"], [["a"]], "have 2 item"),
        (read("texts"), ["a"], ["a", {}], "be a list"),
        (read("names"), ["a", "b"], [["a", "a"]], "not repeat a name"),
        (read("array", [2, None]), [[1], [2]], [[1, 2], [[1], [2, 3]], 1], "have the shape 2 × n"),
        (read("array", [1], 0, 1), [1], [[2], [None], [True], ["1"], [np.nan]], "hold numbers"),
        (read("shares"), [0.25, 0.75], [[0, 1], [0.5, 0.4], []], "be positive and add up to 1"),
    ],
)
def test_good_values_are_returned_and_bad_ones_named(reader, good, bad, message):
    assert_array_equal(reader(Field(good)), good)
    for value in bad:
        with pytest.raises(SchemaError, match=f"^model must {message}"):
            reader(Field(value))


def test_an_error_gives_the_whole_path():
    model = Field({"priors": [{"cov": None}, {}]})
    first, second = model.fields()["priors"].items(2)
    assert first.optional("cov") is None
    with pytest.raises(SchemaError, match=r"^model\.priors\[0\]\.cov must be text$"):
        first["cov"].text()
    with pytest.raises(SchemaError, match=r"^model\.priors\[1\] must have the field 'cov'$"):
        second.optional("cov")


@given(st.lists(st.integers(0, 3), min_size=1, max_size=3))
def test_an_array_keeps_its_shape_even_when_empty(shape):
    array = np.arange(np.prod(shape), dtype=float).reshape(shape)
    assert_array_equal(Field(array.tolist()).array(shape), array, strict=True)


@settings(max_examples=300)
@given(JSON, st.lists(st.none() | st.integers(0, 2), max_size=3))
def test_any_json_is_read_as_promised_or_refused(value, shape):
    promises = {
        "text": str, "flag": bool, "whole": int, "number": float, "positive": float,
        "fraction": float, "names": tuple, "items": list, "fields": dict, "shares": np.ndarray,
    }  # fmt: skip
    for method, kind in promises.items():
        with suppress(SchemaError):
            assert type(getattr(Field(value), method)()) is kind
    with suppress(SchemaError):
        array = Field(value).array(shape)
        assert array.dtype == float and np.isfinite(array).all()
        assert all(size in (None, found) for size, found in zip(shape, array.shape, strict=True))
