"""Generated tables for the mixed models. `fixtures/lme4.json` has R's fits to them."""

import numpy as np
import pandas as pd
from scipy.special import expit


def pupils(seed=0, teachers=36, rows=700):
    """Teachers nested in schools and crossed with markers, with three kinds of outcome."""
    rng = np.random.default_rng(seed)
    teacher = rng.choice(teachers, rows, p=rng.dirichlet(np.full(teachers, 4.0)))
    school, marker = teacher // 4, rng.integers(12, size=rows)
    years = rng.integers(1, 20, teachers)[teacher]
    prior, girl = rng.normal(size=rows), rng.random(rows) < 0.5
    signal = 0.6 * prior + 0.3 * girl + 0.02 * years + rng.normal(0, 0.4, 12)[marker]
    signal += rng.normal(0, 0.45, teachers)[teacher] + rng.normal(0, 0.5, teachers)[school]
    weight, hours = rng.uniform(0.5, 2, rows), rng.uniform(0.5, 3, rows)
    return pd.DataFrame(
        {
            "teacher": [f"t{each}" for each in teacher],
            "school": school,
            "marker": marker,
            "years": years,
            "prior": prior,
            "sex": np.where(girl, "girl", "boy"),
            "weight": weight,
            "hours": hours,
            "score": rng.normal(10 + signal, weight**-0.5),
            "passed": rng.binomial(1, expit(signal - 0.5)),
            "absences": rng.poisson(hours * np.exp(signal - 1)),
        }
    )


def trials(seed=1, count=60):
    """Effects nested in studies, and counts in the same studies."""
    rng = np.random.default_rng(seed)
    study, dose = rng.integers(14, size=count), rng.normal(size=count)
    truth = 0.2 + 0.15 * dose + rng.normal(0, 0.4, 14)[study] + rng.normal(0, 0.3, count)
    se, size = rng.uniform(0.1, 0.5, count), rng.integers(20, 200, count)
    columns = {"study": study, "dose": dose, "y": rng.normal(truth, se), "se": se, "size": size}
    return pd.DataFrame(columns).assign(events=rng.binomial(size, expit(truth - 2)))
