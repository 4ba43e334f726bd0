"""`shrinkwise study`: rerun a published study."""

import inspect
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shrinkwise.cli import console
from shrinkwise.cli.bundles import given
from shrinkwise.core.errors import ShrinkwiseError, suggest


def study(
    name: Annotated[
        str, Argument(metavar="NAME", help="qom, bivariate, mroz or partially-linear.")
    ],
    repeats: Annotated[
        int | None, Option(min=1, metavar="N", help="Repeats of a simulation.")
    ] = None,
    sizes: Annotated[
        list[int] | None,
        Option("--sizes", "--size", min=1, metavar="N", help="A sample size; repeat for several."),
    ] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="The random seed.")] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FOLDER", file_okay=False, help="Write the tables and figures here."),
    ] = None,
) -> None:
    """Rerun a study of Ghoreishi (2017) or of Raheem, Doksum and Ahmed (2011).

    \b
    Examples:
      shrinkwise study qom
      shrinkwise study bivariate --repeats 200 --sizes 50 --out results
    """
    from shrinkwise.studies import STUDIES

    if name not in STUDIES:
        raise ShrinkwiseError(f"There is no study {name!r}. {suggest(name, STUDIES)}")
    accepted = inspect.signature(STUDIES[name]).parameters
    options = given(repeats=repeats, sizes=tuple(sizes) if sizes else None, seed=seed)
    for option in options:
        if option not in accepted:
            raise ShrinkwiseError(f"--{option} does not apply to the {name} study.")
    if out is not None:
        try:  # before the work, which may be long
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ShrinkwiseError(f"Cannot write {str(out)!r}: {error.strerror}.") from error

    with console.progress(f"Running {name}") as progress:
        result = STUDIES[name](**options, progress=progress)
        if out is not None:
            result.write(out)
    print(result)
    if out is not None:
        console.say(f"Wrote the tables and figures to {out}.")
