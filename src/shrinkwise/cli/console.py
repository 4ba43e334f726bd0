"""What the terminal sees: results on standard output, everything else on standard error."""

import io
import itertools
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from shrinkwise.cli.compile_ahead import CompileAhead
from shrinkwise.core.errors import ShrinkwiseWarning

# The library's keywords that are options of the same name here.
_KEYWORDS = (
    "above|alpha|below|bottom|by|c|ci|ci_level|cluster|corr|cov|covariates|df|estimate|estimator|"
    "fdr|folds|follow|id|interval|keep|level|loss|method|outcome|penalty|prior_cov|repeats|se|seed|"
    "moe|date_order|lags|missing|restrict|time|"
    "absorb|family|control|measure|ratio|treated|"
    "select|sizes|sub|successes|test|top|toward|trials|value|var|weights"
)
# Quoted text is matched first, and left alone: it may be the user's.
_KEYWORD = re.compile(rf"""(?<!\w)(?:'[^']*'|"[^"]*")|(?<![\w.-])({_KEYWORDS})=(?!=)(\S?)""")
_CALLS = {
    "fit.coefficients()": "--coefficients",
    "fit.compare()": "--compare",
    "fit.save()": "--save",
    "fit.predict(these)": "the saved model to these, with `shrinkwise predict`",
    " table() ": " --out ",
    "groups(adjust=)": "`shrinkwise groups --adjust`",
    " means()": " `shrinkwise means`",
    " rates()": " `shrinkwise rates`",
}


def with_option_names(message: str) -> str:
    """Respell the library's `prior_cov='full'` as `--prior-cov 'full'`."""

    def respell(match: re.Match[str]) -> str:
        keyword, following = match.groups()
        if keyword is None:
            return match[0]
        gap = "" if following in ",.;:)" else " "
        return f"--{keyword.replace('_', '-')}{gap}{following}"

    for call, option in _CALLS.items():
        message = message.replace(call, option)
    return _KEYWORD.sub(respell, message)


def say(message: str) -> None:
    """Write one line to standard error, with control characters spelt out."""
    if not message.isprintable():
        from shrinkwise.views.text import printable

        message = printable(message)
    print(message, file=sys.stderr)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Show warnings as single lines, and say when the first run compiles."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a name must not crash an ASCII terminal
            stream.reconfigure(errors="backslashreplace")
    with (
        _listening("shrinkwise.core.jit", _CompilingNotice(), CompileAhead()),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("default", ShrinkwiseWarning)
        warnings.showwarning = _show_warning
        yield


@contextmanager
def _listening(name: str, *handlers: logging.Handler) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.DEBUG)
    for handler in handlers:
        logger.addHandler(handler)
    try:
        yield
    finally:
        logger.setLevel(level)
        for handler in handlers:
            logger.removeHandler(handler)
            handler.close()


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    say(f"Warning: {with_option_names(str(message))}")


class _CompilingNotice(logging.Handler):
    is_shown = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.is_shown:
            self.is_shown = True
            say("Compiling for this machine. Later runs of this kind skip this step.")


@contextmanager
def progress(task: str) -> Iterator[Callable[[int, int], None]]:
    """Show that work is going on, on a terminal only. Yields a callback `(done, total)`."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    step = TextColumn("{task.description}", markup=False)
    columns = task, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), step
    terminal = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Progress(*columns, console=terminal, transient=True, redirect_stdout=False) as display:
        bar = display.add_task("", total=None)

        def advance(done: int, total: int) -> None:
            display.update(bar, completed=done, total=total)

        def name_step(text: str) -> None:
            display.update(bar, description=text)

        with _listening("shrinkwise", _Steps(name_step)), _following_dask(advance, name_step):
            yield advance


class _Steps(logging.Handler):
    """Passes on what the library logs about its work."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self.show = show

    def emit(self, record: logging.LogRecord) -> None:
        self.show(record.getMessage())


def _following_dask(
    advance: Callable[[int, int], None], name_step: Callable[[str], None]
) -> AbstractContextManager[object]:
    """Count the reads of a folder, and the tasks of each. A cluster has its own dashboard."""
    if "dask" not in sys.modules:
        return nullcontext()
    from dask.callbacks import Callback

    passes = itertools.count(1)

    def after_task(_key: object, _result: object, _graph: object, state: Any, _id: object) -> None:
        done = len(state["finished"])
        # One more, since a full bar would stop the clock for good.
        advance(done, done + sum(len(state[each]) for each in ("ready", "waiting", "running")) + 1)

    return Callback(start=lambda _: name_step(f"Step {next(passes)}"), posttask=after_task)
