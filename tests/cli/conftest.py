import io
import json
import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from shrinkwise.cli import main


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def table(self):
        assert self.code == 0, self.err
        return pd.read_csv(io.StringIO(self.out))

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as exit:
            main(shlex.split(line))
        return Run(exit.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def schools(tmp_path, rng):
    """schools.csv: two noisy outcomes, and counts, for 40 schools."""
    se, truth = rng.uniform(0.5, 1.5, 40), rng.normal(0.5, 1, 40)
    y, n = truth + se * rng.normal(size=40), rng.integers(20, 200, 40)
    table = pd.DataFrame({"school": [f"s{at}" for at in range(40)], "y": y, "se": se, "n": n})
    table = table.assign(lo=y - 1.96 * se, hi=y + 1.96 * se, region=rng.choice(["N", "S"], 40))
    table = table.assign(z=truth + rng.normal(size=40), z_se=1.0, passed=rng.binomial(n, 0.3))
    table.to_csv(tmp_path / "schools.csv", index=False)
    return table


@pytest.fixture
def wages(tmp_path, rng):
    """wages.csv: 300 people in 15 firms."""
    table = pd.DataFrame(rng.normal(size=(300, 4)), columns=["a", "b", "c", "age"])
    table = table.assign(sector=rng.choice(["farm", "mine", "shop"], 300))
    table["firm"] = rng.integers(1, 16, 300)
    table["wage"] = table.a + np.sin(table.age) + table.firm / 8 + rng.normal(size=300)
    table.to_csv(tmp_path / "wages.csv", index=False)
    return table
