"""Options, seeds, workers, files and the command line."""

import io
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import shrinkwise as sw
from shrinkwise.cli import main
from shrinkwise.studies.ghoreishi.scenarios import MODERATE, STRONG, BivariateDesign
from shrinkwise.studies.simulation import ratio_to_first, simulate

UNGUARDED_SCRIPT = """
import os
import numpy as np
from shrinkwise.studies.simulation import simulate

class Coin:
    def losses(self, rng):
        return np.array([rng.random(), os.getpid()])

for draw, process in simulate({Coin(): 830}, 7, lambda done, total: None).popitem()[1]:
    print(f"{draw},{process != os.getpid()}")
"""


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(["study", *map(str, arguments)])
    return exit.value.code, *capsys.readouterr()


def test_workers_need_no_main_guard_and_change_no_result(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(UNGUARDED_SCRIPT)
    two_workers = os.environ | {"NUMBA_NUM_THREADS": "2"}
    printed = subprocess.check_output([sys.executable, script], env=two_workers, text=True)
    result = pd.read_csv(io.StringIO(printed), names=["draw", "in_worker"])
    assert result.in_worker.all()
    np.testing.assert_allclose(
        result.draw, [np.random.default_rng([7, at]).random() for at in range(830)]
    )


def test_a_setting_depends_on_the_seed_and_not_on_the_other_settings():
    one, other = BivariateDesign(STRONG, 20), BivariateDesign(MODERATE, 30)

    def losses(plan, seed):
        return simulate(plan, seed, lambda done, total: None)[one]

    np.testing.assert_array_equal(losses({one: 3}, 1), losses({other: 2, one: 5}, 1)[:3])
    assert (losses({one: 3}, 1) != losses({one: 3}, 2)).all()


def test_the_error_of_a_ratio_is_its_spread_over_simulations(rng):
    losses = (rng.normal(size=(1000, 400, 1)) + rng.normal(size=(1000, 400, 2)) * [1, 0.5]) ** 2
    ratios, errors = np.array([ratio_to_first(each) for each in losses])[:, :, 1].T
    assert errors.mean() == pytest.approx(ratios.std(), rel=0.07)


@pytest.mark.parametrize("name", ["bivariate", "mroz"])
def test_progress_counts_up_to_its_total(name):
    calls = []
    sw.studies.STUDIES[name](repeats=2, progress=lambda *call: calls.append(call))
    done, totals = zip(*calls, strict=True)
    assert list(done) == sorted(set(done))
    assert set(totals) == {done[-1]}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("qom", {"seed": -1}, "seed=-1 must be a whole number, 0 or more"),
        ("qom", {"progress": True}, "progress=True must be a function"),
        ("mroz", {"repeats": 0}, "repeats=0 must be a whole number, 1 or more"),
        ("bivariate", {"repeats": 1}, "repeats=1 must be a whole number, 2 or more"),
        ("bivariate", {"repeats": 2.5}, "repeats=2.5 must be a whole number"),
        ("bivariate", {"sizes": []}, "sizes= is empty"),
        ("bivariate", {"sizes": "50"}, "sizes='50' must be a whole number"),
        ("partially-linear", {"sizes": [50, 20]}, "sizes=20 must be a whole number, 30 or more"),
    ],
)
def test_bad_options_are_refused(name, options, message):
    with pytest.raises(sw.ShrinkwiseError, match=message):
        sw.studies.STUDIES[name](**options)


def test_writing_into_a_file_is_refused(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(sw.ShrinkwiseError, match="Cannot make the folder"):
        sw.studies.Study({}, {}).write(tmp_path / "taken")


@pytest.mark.parametrize(
    ("line", "tables", "figures"),
    [
        ("qom", "tse", "tse"),
        ("bivariate --repeats 2 --sizes 5", "risk growth", "growth"),
        ("mroz --repeats 1", "selection lasso-path nonlinearity comparison", "curve comparison"),
        ("partially-linear --repeats 2 --sizes 40", "distance lasso", "distance lasso"),
    ],
)
def test_the_command_prints_and_writes(line, tables, figures, tmp_path, capsys):
    folder = tmp_path / "new" / "results"
    code, out, err = command(capsys, *line.split(), "--out", folder)
    assert code == 0, err
    assert len(list(folder.iterdir())) == len(tables.split()) + len(figures.split())
    for name in tables.split():
        header = out.splitlines()[out.splitlines().index(name) + 1]
        assert header.split() == list(pd.read_csv(folder / f"{name}.csv").columns)
    for name in figures.split():
        assert imread(folder / f"{name}.png").std() > 0.05  # not blank


def test_the_command_passes_its_options_on(tmp_path, capsys):
    options = ["--repeats", 2, "--seed", 5, "--sizes", 12, "--sizes", 8]
    assert command(capsys, "bivariate", *options, "--out", tmp_path)[0] == 0
    expected = sw.studies.bivariate(repeats=2, seed=5, sizes=[12, 8]).tables["risk"]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "risk.csv"), expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [("bivarate", "Did you mean 'bivariate'?"), ("qom --repeats 5", "does not apply to the qom")],
)
def test_the_command_explains_mistakes(line, message, capsys):
    code, out, err = command(capsys, *line.split())
    assert (code != 0, out) == (True, "")
    assert message in err


def test_tse_is_printed_to_three_decimals(capsys):
    _, out, _ = command(capsys, "qom")
    cells = [cell for line in out.splitlines()[2:] for cell in line.split()[-5:]]
    assert len(cells) == 45
    assert {len(cell.partition(".")[2]) for cell in cells} == {3}
