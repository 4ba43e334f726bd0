"""`shrinkwise demo`: both jobs, on the bundled data."""

from shrinkwise.cli import console
from shrinkwise.cli.outputs import for_command_line

_FORMULA = "hours ~ wc + mtr + exper + age + k5 + hc + s(nwifeinc)"


def demo() -> None:
    """Show both jobs on real data: university grades, and women's hours of work."""
    from shrinkwise.cli.preview import preview
    from shrinkwise.datasets import mroz, qom
    from shrinkwise.results.means.entry import rates
    from shrinkwise.results.regression import regress

    print("1. Shares of excellent and of poor students in 24 departments at Qom\n", flush=True)
    with console.progress("Fitting"):
        grades = qom()[["department", "excellent1", "poor1", "total1"]]
        grades = grades.rename(columns=lambda name: name.removesuffix("1"))
        shares = rates(grades, successes=["excellent", "poor"], trials="total", id="department")
        summary, table = for_command_line(shares.summary()), shares.table()
    print(f"{summary}\n\n{preview(table, ['department'])}\n\n")

    print("2. Hours worked by 428 married women (Mroz), trusting three of six terms\n", flush=True)
    with console.progress("Fitting"):
        hours = regress(_FORMULA, mroz(), sub="~ wc + mtr + exper")
        summary = for_command_line(hours.summary())
    print(f"{summary}\n\nTo use your own file, start with: shrinkwise means --help")
