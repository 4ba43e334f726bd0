"""The columns that a command's options name, and how each is to be read."""

from typing import Any

from shrinkwise.data.files.request import ColumnKind


def formula_columns(*formulas: str | None) -> dict[str, ColumnKind]:
    """The columns that some formulas name, each with the way in which its use says to read it."""
    from shrinkwise.formula.grouping import split_grouping
    from shrinkwise.formula.parse import parse

    kinds: dict[str, ColumnKind] = {}
    for text in filter(None, formulas):
        terms, factors = split_grouping(text)
        formula = parse(terms, ("", " "))  # stand-ins for the columns of `.`, not yet known
        plain, as_factor, as_number = [], [], []
        for atom in formula.simple_atoms:
            names = [name for name in atom.argument.columns if name.strip()]
            if atom.function is None:
                plain += names
            elif atom.function == "C":
                as_factor += names
            else:
                as_number += names
        as_number += [
            name
            for each in formula.offsets
            for name in each.columns
            if name not in each.compared_with_text()
        ]
        plain += [name for each in formula.offsets for name in each.compared_with_text()]
        plain += formula.response.columns if formula.response else ()  # it may be two labels
        as_number += formula.trials.columns if formula.trials else ()
        unused = [atom for atom in formula.removed if not atom.is_spline]  # s(.) - s(x) keeps x
        removed = [name for atom in unused for name in atom.argument.columns]
        labels = [name for factor in factors for name in factor.columns]
        # A column that is used in several ways takes the last of these.
        kinds = (
            dict.fromkeys(removed + labels, ColumnKind.LABEL)
            | dict.fromkeys(as_factor, ColumnKind.FACTOR)
            | dict.fromkeys(plain, ColumnKind.TERM)
            | dict.fromkeys(as_number, ColumnKind.NUMBER)
            | kinds
        )
    return kinds


def of_kind(kind: ColumnKind, *options: object) -> dict[str, ColumnKind]:
    """The columns in some options' values, each of which is a name, a list, or something else."""
    kinds: dict[str, ColumnKind] = {}
    for option in options:
        values = option if isinstance(option, list) else [option]
        kinds |= {value: kind for value in values if isinstance(value, str)}
    return kinds


def number_or_name(word: str | None) -> Any:
    """The number that an option's value spells, or else the value itself."""
    try:
        return word and float(word)
    except ValueError:
        return word
