"""The apostrophe that keeps a spreadsheet from running a CSV cell, and its removal on reading."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_MARK = "'"
_SIGNS = r"\-=+@＝＋－＠"
# Text that already starts with the mark gets one more, so that removing one is always right.
_RUNS = rf"^{_MARK}*(?:[\t\r]|\s*[{_SIGNS}])"
_PLAIN_NUMBER = (
    rf"^{_MARK}* *[-+](?:[$€£¥₹]?[0-9., ]*(?:[eE][-+]?[0-9]+)? ?[%€]?|[iI]nf(?:inity)?)$"
)
_MAY_BE_GUARDED = re.compile(rf"{_MARK}[\s{_SIGNS}]")


def guarded(cells: pa.Array) -> pa.Array:
    """The cells, with the mark before each that a spreadsheet would take for a formula."""
    would_run = _would_run(cells)
    if not pc.any(would_run).as_py():
        return cells
    return pc.if_else(would_run, pc.utf8_replace_slice(cells, 0, 0, _MARK), cells)


def unguarded(cells: pa.Array) -> pa.Array:
    """The inverse of `guarded`."""
    is_guarded = pc.and_(pc.starts_with(cells, _MARK), _would_run(cells))
    return pc.if_else(is_guarded, pc.utf8_slice_codeunits(cells, 1), cells)


def may_be_guarded(text: str) -> bool:
    """A quick look at a whole file, which spares most of them `unguarded`."""
    return _MARK in text and _MAY_BE_GUARDED.search(text) is not None


def _would_run(cells: pa.Array) -> pa.Array:
    has_sign = pc.match_substring_regex(cells, _RUNS)
    if not pc.any(has_sign).as_py():
        return has_sign
    return pc.and_not(has_sign, pc.match_substring_regex(cells, _PLAIN_NUMBER))
