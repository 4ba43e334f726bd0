"""From 2×2 tables to a report, on the command line."""

import base64
import re
from pathlib import Path

import numpy as np
import pytest

TRIALS = "trial,a,n1,c,n2\n007,0,40,3,41\nB,9,120,15,118\nC,30,400,62,410\nD,12,90,11,95\n"
EFFECTS = "effects trials.csv --measure log-odds-ratio --treated a n1 --control c n2 --id trial"


def figures(page):
    images = re.findall(r"base64,([^\"]+)", Path(page).read_text())
    return "".join(base64.b64decode(image).decode() for image in images)


def test_effects_are_pooled_and_drawn_as_ratios(run):
    Path("trials.csv").write_text(TRIALS)
    printed = run(EFFECTS)
    assert "zero cell at trial '007'" in printed.err
    assert printed.out.splitlines()[1].startswith("007,0,40,3,41,")
    assert printed.table.effect[1] == pytest.approx(np.log(9 / 111 / (15 / 103)))
    assert run(f"{EFFECTS} --out effects.csv").code == 0
    pooled = "means effects.csv --estimate effect --se se --id trial --method reml"
    found = run(f"{pooled} --json --report page.html --save model.json").json
    assert "odds ratio" in found["facts"]["Pooled"]
    for text in ("Forest plot", "as odds ratios", "Standardised residuals"):
        assert text in figures("page.html")
    again = run("predict model.json effects.csv --json --coefficients").json
    assert again["heterogeneity"] == found["heterogeneity"]
    assert again["tables"]["Coefficients"][0]["se"] == found["coefficients"][0]["se"]


def test_any_logarithms_can_be_drawn_as_ratios(run, schools):
    command = "means schools.csv --estimate y --se se --method reml --ratio"
    assert "Add --report" in run(command).err
    assert run(f"{command} --report page.html").code == 0
    assert "as ratios" in figures("page.html")


def test_an_arm_of_the_wrong_length_is_explained(run):
    Path("trials.csv").write_text(TRIALS)
    refused = run(EFFECTS.replace("log-odds-ratio", "lift"))
    assert refused.code == 2
    assert "--treated takes 3 columns" in refused.err
