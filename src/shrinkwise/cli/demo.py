"""`shrinkwise demo`: both jobs, on the bundled data."""

import shrinkwise as sw
from shrinkwise.cli import console
from shrinkwise.cli.outputs import amended

_FORMULA = "hours ~ wc + mtr + exper + age + k5 + hc + s(nwifeinc)"


def demo() -> None:
    """Show both jobs on real data: university grades, and women's hours of work."""
    from shrinkwise.cli.tables import preview

    print("1. Shares of excellent and of poor students in 24 departments at Qom\n", flush=True)
    with console.progress("Fitting"):
        grades = sw.datasets.qom()[["department", "excellent1", "poor1", "total1"]]
        grades = grades.rename(columns=lambda name: name.removesuffix("1"))
        rates = sw.rates(grades, successes=["excellent", "poor"], trials="total", id="department")
        summary, table = amended(rates.summary()), rates.table()
    print(f"{summary}\n\n{preview(table, ['department'])}\n\n")

    print("2. Hours worked by 428 married women (Mroz), trusting three of six terms\n", flush=True)
    with console.progress("Fitting"):
        hours = sw.regress(_FORMULA, sw.datasets.mroz(), sub="~ wc + mtr + exper")
        summary = amended(hours.summary())
    print(f"{summary}\n\nTo use your own file, start with: shrinkwise means --help")
