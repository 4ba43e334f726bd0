"""A model's frozen dataclasses to JSON values and back. Only the listed classes are ever built."""

import dataclasses
from typing import Any

import numpy as np

from shrinkwise.core.schema import Field
from shrinkwise.formula.design import Design
from shrinkwise.formula.saved import design_from_format_1, read_design, write_design


def encode(value: Any) -> Any:
    """JSON values, with each dataclass and array tagged by its kind."""
    if isinstance(value, Design):
        return {"is": "Design", "value": write_design(value)}
    if isinstance(value, np.ndarray):
        return {"is": "array", "shape": value.shape, "values": value.ravel().tolist()}
    if dataclasses.is_dataclass(value):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        return {"is": type(value).__name__} | {name: encode(part) for name, part in fields.items()}
    if isinstance(value, tuple):
        return [encode(part) for part in value]
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any, classes: dict[str, type]) -> Any:
    """The inverse of `encode`."""
    if isinstance(value, list):
        return tuple(decode(part, classes) for part in value)
    if not isinstance(value, dict):
        return value
    if value["is"] == "Design":
        saved = value["value"]
        if "has_intercept" in saved:
            saved = design_from_format_1(Field(saved))
        return read_design(Field(saved))
    if value["is"] == "array":
        return np.array(value["values"], float).reshape(value["shape"])
    fields = {name: decode(part, classes) for name, part in value.items() if name != "is"}
    return classes[value["is"]](**fields)
