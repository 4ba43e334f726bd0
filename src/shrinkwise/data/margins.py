"""Margins of error, which look like standard errors and are about twice as large."""

import re
from collections.abc import Iterable

from shrinkwise.core.errors import ShrinkwiseError

# The last is how the American Community Survey names them, as in B19013_001M.
_MARGIN = re.compile(
    r"(?i:margins?[\W_]*of[\W_]*error|(?<![a-z])moe(?![a-z]))|^[A-Z]+\d\w*_\d{3,4}P?M$"
)
_STANDARD_ERROR = re.compile(r"(?<![a-z])(?:se|std|standard)(?![a-z])", re.IGNORECASE)


def refuse_margin_as_error(name: str, headings: Iterable[str]) -> None:
    """Raise if a column that was given as standard errors is headed as margins of error."""
    for heading in headings:
        if _MARGIN.search(heading) and not _STANDARD_ERROR.search(heading):
            raise ShrinkwiseError(
                f"Column {name!r} is headed as a margin of error, which is not a standard error. "
                f"Give it as moe={name!r}, with its level: ci_level=0.9 for the US Census Bureau's."
            )
