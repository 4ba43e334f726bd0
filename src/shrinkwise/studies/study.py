"""What every study returns."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from shrinkwise.core.atomic import atomic_path
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.write import write_table
from shrinkwise.views.text import format_table


class Study:
    """The tables of a study, and the means to draw its figures.

    Attributes
    ----------
    tables : dict of str to DataFrame
        By name. Labels are ordinary columns, so each table is the same as its CSV file.
    """

    def __init__(
        self,
        tables: dict[str, pd.DataFrame],
        drawings: Mapping[str, Callable[[], Figure]],
        decimals: int | None = None,
    ) -> None:
        self.tables, self._drawings, self._decimals = tables, drawings, decimals

    def figures(self) -> dict[str, Figure]:
        """Draw the figures afresh. They need no display and no closing.

        Returns
        -------
        dict of str to matplotlib Figure
        """
        return {name: draw() for name, draw in self._drawings.items()}

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write each table as NAME.csv and each figure as NAME.png, whole or not at all.

        Parameters
        ----------
        folder : str or path
            Made if it does not exist. Files of the same names are replaced.
        """
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ShrinkwiseError(
                f"Cannot make the folder {str(folder)!r}: {error.strerror}."
            ) from error
        for name, table in self.tables.items():
            write_table(table, Path(folder, f"{name}.csv"))
        for name, figure in self.figures().items():
            with atomic_path(Path(folder, f"{name}.png")) as scratch:
                figure.savefig(scratch, dpi=150)

    def __repr__(self) -> str:
        return "\n\n".join(
            f"{name}\n{format_table(table, self._decimals)}" for name, table in self.tables.items()
        )
