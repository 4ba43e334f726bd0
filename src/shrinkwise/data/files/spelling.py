"""Options as a message offers them: ready to paste into a shell, or into `shrinkwise.read`."""

import re
import shlex
from collections.abc import Callable, Sequence

Value = str | list[str] | bool
Speller = Callable[[str, Value], str]

_BARE_WORD = re.compile(r"[\w.,-]+", re.ASCII)
_ACTIVE_IN_DOUBLE_QUOTES = re.compile(r'["$`\\]|!(?!=)')


def for_shell(option: str, value: Value) -> str:
    """Such as `--na SUPP --na 'Not Available'`."""
    name = f"--{option.replace('_', '-')}"
    if isinstance(value, bool):
        return name
    values = [value] if isinstance(value, str) else value
    return " ".join(f"{name} {_shell_word(each)}" for each in values)


def for_python(option: str, value: Value) -> str:
    """Such as `na=['SUPP', 'Not Available']`."""
    return f"{option}={value!r}"


def _shell_word(text: str) -> str:
    if _BARE_WORD.fullmatch(text):
        return text
    if "'" not in text:
        return f"'{text}'"
    return shlex.quote(text) if _ACTIVE_IN_DOUBLE_QUOTES.search(text) else f'"{text}"'


def quoted(column: str) -> str:
    """A column's name as a condition spells it."""
    if column.isidentifier() and column.isascii():
        return column
    return "`" + re.sub(r"([\\`])", r"\\\1", column) + "`"


def excluding(column: str, values: Sequence[object]) -> str:
    """The condition that keeps the rows in which a column has none of these values."""
    column = quoted(column)
    return f"{column} != {values[0]!r}" if len(values) == 1 else f"{column} not in {list(values)!r}"
