"""Agreement of `means` with R packages on public data, which this project does not ship.

python -m benchmarks.reference FOLDER

FOLDER holds the tables as data/NAME.csv and the packages' results as reference/NAME.json. The
formulas that the tests use in place of those packages are checked too. Exits with 1 on a miss.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import shrinkwise as sw
from benchmarks import published

METHODS = ("ml", "reml")
MILK = {"estimate": "yi", "se": "SD", "covariates": "~ C(MajorArea)"}
# The data set, the name of the stored fit, and our arguments for it.
ONE_OUTCOME = [
    ("bcg", "intercept", {"estimate": "yi", "var": "vi"}),
    ("bcg", "ablat", {"estimate": "yi", "var": "vi", "covariates": "~ ablat"}),
    ("milk", "metafor", MILK),
    ("cz", "metafor", {"estimate": "theta25", "se": "se25", "covariates": "~ stayer25"}),
    ("eight_schools", "intercept", {"estimate": "y", "se": "se"}),
    ("brown2008_baseball", "all", {"estimate": "y", "var": "v"}),
]
# The data set, the stored fit, the outcomes, and their noise; None is the columns named V….
SEVERAL_OUTCOMES = [
    ("berkey1998", "intercept", ["y_pd", "y_al"], {"cov": ["var_pd", "cov_pd_al", "var_al"]}),
    ("fibrinogen", "intercept", ["b2", "b3", "b4", "b5"], None),
    ("hsls", "intercept", ["b1", "b2", "b3"], None),
    ("p53", "rho_0.5", ["y1", "y2"], {"var": ["V1", "V2"], "corr": 0.5}),
    ("riley2003", "rho_0", ["y_dfs", "y_os"], {"var": ["var_dfs", "var_os"], "corr": 0}),
    ("riley2003", "rho_0.5", ["y_dfs", "y_os"], {"var": ["var_dfs", "var_os"], "corr": 0.5}),
]


class Check(NamedTuple):
    """A difference from the reference, and the most that is allowed."""

    name: str
    difference: float
    tolerance: float


@dataclass(frozen=True)
class Folder:
    """The public tables, and other programs' results on them."""

    path: Path

    def data(self, name: str) -> pd.DataFrame:
        data = pd.read_csv(self.path / "data" / f"{name}.csv")
        if name == "brown2008_baseball":
            return batting(data.query("ab1 > 10"), "h1", "ab1")
        return data

    def reference(self, name: str) -> dict[str, Any]:
        return json.loads((self.path / "reference" / f"{name}.json").read_text())


def batting(data: pd.DataFrame, hits: str, at_bats: str) -> pd.DataFrame:
    """With Brown's arcsine of the average as y, for more than ten at-bats, and its variance v."""
    y = np.arcsin(np.sqrt((data[hits] + 0.25) / (data[at_bats] + 0.5)))
    return data.assign(y=y.where(data[at_bats] > 10), v=0.25 / data[at_bats])


def difference(ours: list[Any], theirs: list[Any]) -> float:
    """The largest over all entries of all the arrays."""
    pairs = zip(ours, theirs, strict=True)
    return float(np.max([np.abs(np.ravel(one) - np.ravel(other)).max() for one, other in pairs]))


def qom(folder: Folder) -> Iterator[Check]:
    reference = folder.reference("qom")
    for name, expected in reference["fits"].items():
        fit = sw.means(
            estimate=reference["y"],
            cov=reference["A"],
            method=name.split("_")[0],
            prior_cov=name.split("_")[-1],
            toward="mean" if "toward_mean" in name else "fitted",
            loss="raw",
        )
        ours = [fit.prior.cov, fit.prior.coef, fit.estimate]
        theirs = [expected["Lambda"], expected["mu"], expected["estimate"]]
        yield Check(f"qom {name}", difference(ours, theirs), 1e-6)


def metafor(folder: Folder) -> Iterator[Check]:
    for name, key, options in ONE_OUTCOME:
        data = folder.data(name)
        observed = data[options["estimate"]].notna()
        for method in METHODS:
            expected = folder.reference(name)["fits"][key][method.upper()]
            fit = sw.means(data, method=method, **options)
            ours = [fit.prior.coef, fit.prior.cov, fit.estimate[observed]]
            theirs = [expected["beta"], expected["tau2"], expected["blup"]]
            yield Check(f"metafor {name} {key} {method}", difference(ours, theirs), 1e-6)


def covariances(data: pd.DataFrame, d: int, noise: dict[str, Any]) -> np.ndarray:
    """(n, d, d), from the arguments that `means` takes."""
    if "var" in noise:
        sd = np.sqrt(data[noise["var"]].to_numpy())
        return sd[:, :, None] * sd[:, None, :] * np.where(np.eye(d), 1, noise["corr"])
    cov, (rows, columns) = np.empty((len(data), d, d)), np.triu_indices(d)
    cov[:, rows, columns] = cov[:, columns, rows] = data[noise["cov"]]
    return cov


def mixmeta(folder: Folder) -> Iterator[Check]:
    for name, key, outcomes, given in SEVERAL_OUTCOMES:
        data = folder.data(name)
        noise = given or {"cov": list(data.filter(like="V").columns)}
        y, cov = data[outcomes].to_numpy(), covariances(data, len(outcomes), noise)
        for method in METHODS:
            expected = folder.reference(name)["fits"][key][f"mixmeta_{method}"]
            theirs = [expected["beta"], expected["Lambda"], expected["blup"]]
            fit = sw.means(data, estimate=outcomes, method=method, **noise)
            ours = [fit.prior.coef, fit.prior.cov, fit.estimate]
            dense = published.multivariate_meta_analysis(y, cov, method)
            yield Check(f"mixmeta {name} {key} {method}", difference(ours, theirs), 1e-4)
            yield Check("  the tests' formula", difference(dense, theirs), 1e-4)


def sae(folder: Folder) -> Iterator[Check]:
    data = folder.data("milk")
    design = pd.get_dummies(data.MajorArea).to_numpy(float)
    for method in METHODS:
        theirs = folder.reference("milk")["fits"][f"sae_{method.upper()}"]["mse"]
        ours = sw.means(data, method=method, **MILK).mse
        dense = published.fay_herriot_mse(data.yi.values, data.SD.values**2, design, method)
        yield Check(f"sae milk {method}", difference([ours], [theirs]), 1e-8)
        yield Check("  the tests' formula", difference([dense], [theirs]), 1e-8)


def ebci_critical_values(folder: Folder) -> Iterator[Check]:
    grid = pd.DataFrame(folder.reference("ebci_cva")["grid"]).astype(float)
    yield Check("ebci cva", difference([sw.cva(grid.m2, grid.kappa)], [grid.cv]), 1e-5)
    some = grid.query("0.1 <= m2 <= 100 and kappa > 1")[::3]
    dense = [published.critical_value(row.m2, row.kappa, 0.05) for row in some.itertuples()]
    yield Check("  the tests' formula", difference([dense], [some.cv]), 1e-5)


def ebci_intervals(folder: Folder) -> Iterator[Check]:
    reference = folder.reference("cz")
    for key in ("ebci_alpha0.1", "ebci_alpha0.05", "ebci_alpha0.05_kappa3_NY_CA_TX"):
        expected = reference["fits"][key]
        data = folder.data("cz").set_index("cz").loc[expected.get("cz", reference["cz"])]
        se, own_weight, theirs = data.se25.values, np.array(expected["w_eb"]), expected["len_eb"]
        mu2, kappa, alpha = expected["mu2"][0], expected["kappa"][0], expected["alpha"]
        ours = sw.cva((1 / own_weight - 1) ** 2 * mu2 / se**2, kappa, alpha) * own_weight * se
        yield Check(f"{key} half-lengths from cva", difference([ours], [theirs]), 1e-5)

        intercept, slope = expected["delta"]
        residual = (data.theta25 - intercept - slope * data.stayer25).to_numpy()
        dense_mu2, dense_kappa = published.robust_moments(residual, se, se**-2)
        if "kappa3" in key:  # given to ebci, not estimated
            dense_kappa = kappa
        dense = [
            published.robust_half_length(own_weight[unit], se[unit], dense_mu2, dense_kappa, alpha)
            for unit in range(5)
        ]
        ratios = [dense_mu2 / mu2, dense_kappa / kappa]
        yield Check("  the tests' moments, relative", difference([ratios], [1]), 1e-6)
        yield Check("  the tests' formula", difference([dense], [theirs[:5]]), 1e-5)


def baseball_held_out(folder: Folder) -> Iterator[Check]:
    data = folder.data("brown2008_baseball")
    later = batting(data, "h2", "ab2")
    plain, pitchers = (
        sw.means(data, estimate="y", var="v", follow="ab1", covariates=covariates).score(later)
        for covariates in (None, "~ pitcher")
    )
    yield Check("baseball: raw squared error", abs(plain.raw_tse - 1.7571512), 1e-6)
    yield Check("baseball: held-out error over raw", plain.ratio, 0.32)
    yield Check("baseball: its change with a covariate", pitchers.ratio - plain.ratio, 0)


def asos(folder: Folder) -> Iterator[Check]:
    """The likelihood is flat here, so compare its height rather than the estimates."""
    data = folder.data("asos_final").eval("y = 100 * lift").eval("v = 1e4 * var_lift")
    ids = ["experiment_id", "variant_id"]
    fit = sw.means(data, estimate="y", var="v", id=ids, outcome="metric_id", corr=0, method="reml")
    expected = folder.reference("asos_final")["fits"]["joint_diagonal_errors"]["mixmeta_reml"]
    y = np.where(np.isnan(fit.by_unit.se), np.nan, fit.by_unit.raw)
    cov = np.nan_to_num(fit.by_unit.se**2)[:, :, None] * np.eye(y.shape[1])
    ours, theirs = (
        published.given_prior(y, cov, np.array(prior), "reml")[0]
        for prior in (fit.prior.cov, expected["Lambda"])
    )
    yield Check("mixmeta asos: our deviance less theirs", ours - theirs, 1e-7)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds data/ and reference/")
    folder, passed, failed = Folder(parser.parse_args().folder), 0, 0
    if not (folder.path / "reference").is_dir():
        parser.error(f"{folder.path} has no folder named reference")
    comparisons = (
        *(qom, metafor, mixmeta, asos, sae),
        *(ebci_critical_values, ebci_intervals, baseball_held_out),
    )
    for comparison in comparisons:
        for check in comparison(folder):
            if check.difference <= check.tolerance:
                passed, verdict = passed + 1, "within"
            else:
                failed, verdict = failed + 1, "BEYOND"
            print(f"{check.name:<56}{check.difference:>10.1e}  {verdict} {check.tolerance:g}")
    print(f"{passed} passed, {failed} failed")
    return 1 if failed > 0 else 0


if __name__ == "__main__":
    sys.exit(main())
