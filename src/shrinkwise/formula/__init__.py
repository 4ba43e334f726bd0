"""Formulas: from text to terms, and from terms to the columns of a design matrix."""

from shrinkwise.formula.parse import columns_named, uses_all_columns

__all__ = ["columns_named", "uses_all_columns"]
