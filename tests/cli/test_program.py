"""How the program starts, stops and protects files, whichever the command."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import shrinkwise as sw
from shrinkwise.cli.console import with_option_names

PROGRAM = [sys.executable, "-m", "shrinkwise"]
REGRESS = "regress wages.csv wage~a --estimator full"


def test_version(run):
    assert run("--version").out == f"shrinkwise {sw.__version__}\n"


@pytest.mark.parametrize("command", ["", "means", "rates", "groups", "regress", "predict", "study"])
def test_help_has_examples(run, command):
    result = run(f"{command} --help")
    assert result.code == 0
    assert "Examples:" in result.out


def test_help_imports_no_numerics():
    line = [sys.executable, "-X", "importtime", "-m", "shrinkwise", "means", "--help"]
    log = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    imported = {row.split("|")[-1].strip() for row in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "scipy", "numba", "pyarrow", "matplotlib"}


def test_the_shell_can_complete_an_option():
    asked = {"_SHRINKWISE_COMPLETE": "complete_bash", "COMP_WORDS": "shrinkwise means --est"}
    environment = os.environ | asked | {"COMP_CWORD": "2"}
    result = subprocess.run(PROGRAM, env=environment, capture_output=True, text=True)
    assert result.stdout.split() == ["--estimate"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("regress absent.csv y~x", "Cannot read 'absent.csv': No such file"),
        ("regress wages.csv wage~secter", "no column 'secter'. Did you mean 'sector'?"),
        ("regress wages.csv wage~a --estimator laso", "--estimator 'laso' is not known"),
        (f"{REGRESS} --out wages.csv", "would write over or into the input 'wages.csv'"),
        (f"{REGRESS} --report ./wages.csv", "would write over or into the input"),
        (f"{REGRESS} --save link.json", "would write over or into the input"),
        (f"{REGRESS} --save a.json --report a.json", "would write over or into --report"),
        (f"{REGRESS} --save a.json --out a.txt", "End it in .csv"),
        (f"{REGRESS} --save a.json --report absent/a.html", "missing or read-only"),
        (f"{REGRESS} --save results.xlsx", "is named like a table"),
        (f"{REGRESS} --out - --json", "both use standard output"),
        ("predict wages.csv wages.csv", "'wages.csv' is not a shrinkwise model"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_changes_nothing(run, wages, line, message):
    Path("link.json").symlink_to("wages.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(line)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert result.err.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_file_on_standard_input_is_read_and_not_overwritten(wages, tmp_path):
    def regress_into(name):
        line = [*PROGRAM, "regress", "-", "wage ~ a", "--estimator", "full", "--out", name]
        with (tmp_path / "wages.csv").open() as file:
            return subprocess.run(line, stdin=file, cwd=tmp_path, capture_output=True).returncode

    assert (regress_into("wages.csv"), regress_into("out.csv")) == (2, 0)
    assert (tmp_path / "out.csv").read_text().startswith("term,estimate")


def test_a_closed_pipe_is_quiet_and_loses_no_file(wages, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    line = [*PROGRAM, *REGRESS.split(), "--out", "out.csv"]
    result = subprocess.run(line, stdout=writing, stderr=subprocess.PIPE, cwd=tmp_path, text=True)
    os.close(writing)
    assert [row for row in result.stderr.splitlines() if not row.startswith("Compiling")] == []
    assert (tmp_path / "out.csv").exists()


def test_ctrl_c_while_writing_is_quiet_and_leaves_no_file(run, wages, monkeypatch):
    def interrupted(table, file, verbatim):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr("shrinkwise.data.files.write.write_csv", interrupted)
    result = run(f"{REGRESS} --out out.csv")
    assert result.code == 130
    assert "Traceback" not in result.err
    assert [path.name for path in Path().iterdir()] == ["wages.csv"]


def test_only_the_first_run_says_that_it_compiles(wages, tmp_path):
    line = [*PROGRAM, "regress", "wages.csv", "wage ~ a + b", "--estimator", "lasso"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (
        subprocess.run(line, env=environment, cwd=tmp_path, capture_output=True, check=True)
        for _ in range(2)
    )
    assert first.stderr.count(b"Compiling") == 1
    assert second.stderr == b""


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Use prior_cov='full' or follow=.", "Use --prior-cov 'full' or --follow."),
        ("sub= gives it; see fit.compare().", "--sub gives it; see --compare."),
        ("Line 3 ('id=4') of s(x, degree=2)", "Line 3 ('id=4') of s(x, degree=2)"),
        ("The model's level=2 isn't valid", "The model's --level 2 isn't valid"),
    ],
)
def test_messages_name_options_but_leave_quoted_text(message, expected):
    assert with_option_names(message) == expected
