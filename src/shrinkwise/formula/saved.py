"""A design in a saved model."""

from shrinkwise.core.schema import Field, Json
from shrinkwise.formula.design import Design


def write_design(design: Design) -> Json:
    """The design as JSON values."""
    return design.to_dict()


def read_design(saved: Field) -> Design:
    """The inverse of `write_design`."""
    return Design.from_dict(saved.value)


def design_from_format_1(saved: Field) -> Json:
    """Format 2 of a design."""
    return saved.value
