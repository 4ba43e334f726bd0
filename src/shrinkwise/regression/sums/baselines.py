"""The columns that a factor's baseline would have had, from those of its other levels."""

import itertools

from shrinkwise.formula.design import Design


def every_level(design: Design, term: int) -> list[dict[int, float]]:
    """The term's columns had no baseline been dropped, as sums of the design's columns.

    Each is a map from column to multiplier, and holds up to an added constant.
    """

    def express(cell: dict[int, int]) -> dict[int, float]:
        if not cell:
            # Without an intercept, the first factor's indicators add up to the constant.
            whole = (design.columns_of(at) for at in range(len(design.terms)) if is_constant(at))
            return {} if design.has_intercept else dict.fromkeys(next(whole), 1.0)
        owner = design.term_of(cell)
        for place, drops_baseline in design.terms[owner]:
            if drops_baseline and cell[place] == 0:  # it is what the other levels leave over
                total = express({at: level for at, level in cell.items() if at != place})
                for level in range(1, design.sizes[place]):
                    for column, value in express(cell | {place: level}).items():
                        total[column] = total.get(column, 0.0) - value
                return total
        offset = 0
        for part in design.terms[owner]:
            offset = offset * design.width_of(part) + cell[part.basis] - part.first_column
        return {design.starts[owner] + offset: 1.0}

    def is_constant(at: int) -> bool:
        first, *rest = design.terms[at]
        return first.basis in design.factors and not first.drops_baseline and not rest

    places = [part.basis for part in design.terms[term]]
    cells = itertools.product(*(range(design.sizes[place]) for place in places))
    return [express(dict(zip(places, cell, strict=True))) for cell in cells]
