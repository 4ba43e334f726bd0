"""The list of commands, and how the program starts and ends."""

import gc
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from shrinkwise.cli import console
from shrinkwise.cli.bundles import flattened
from shrinkwise.cli.commands.demo import demo
from shrinkwise.cli.commands.effects import effects
from shrinkwise.cli.commands.estimates import groups, means, rates
from shrinkwise.cli.commands.predict import predict
from shrinkwise.cli.commands.regress import regress
from shrinkwise.cli.commands.study import study
from shrinkwise.core.atomic import exit_on_termination
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.version import __version__

# Exit codes.
FAILURE = 1
BAD_INPUT = 2
INTERRUPTED = 130  # the shell's convention: 128 + SIGINT

_OBJECTS_PER_COLLECTION = 50_000
_ARM_OPTIONS = ("--treated", "--control")

app = typer.Typer(
    rich_markup_mode="rich",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (means, rates, groups, effects, regress, predict, demo, study):
    app.command()(flattened(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"shrinkwise {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Better estimates from noisy numbers, with honest uncertainty.

    \b
    Examples:
      shrinkwise demo
      shrinkwise means schools.xlsx --estimate gain --se se --report schools.html
      shrinkwise regress wages.csv "wage ~ education + region + s(age)"
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 0 on success, 2 on bad input and 130 on Ctrl-C.

    Parameters
    ----------
    arguments : sequence of str, optional
        The words after `shrinkwise`. By default, those of this process.
    """
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with exit_on_termination(), _few_collections(), console.plain_messages():
            try:
                command = shlex.join(["shrinkwise", *words])
                app(
                    _with_arms_repeated(_with_ci_repeated(words)) or ["--help"],
                    "shrinkwise",
                    obj=command,
                )
            finally:
                sys.stdout.flush()  # here, so that a closed pipe is noticed here
    except ShrinkwiseError as error:
        console.say(f"Error: {console.with_option_names(str(error))}")
        sys.exit(BAD_INPUT)
    except MemoryError:
        console.say("Error: out of memory. A folder of Parquet files is read a part at a time.")
        sys.exit(FAILURE)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # a reader that has seen enough is no fault
            console.say(f"Error: {error}")
        # Python flushes standard output again as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(FAILURE)
    finally:
        if arguments is None:  # the process is ending, and Python would first sweep all objects
            gc.freeze()


@contextmanager
def _few_collections() -> Iterator[None]:
    """Importing and compiling make millions of objects that last, which need no sweeping."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _with_arms_repeated(words: list[str]) -> list[str]:
    """Turn `--treated a n` into `--treated a --treated n`: Typer has no option of two or three."""
    result: list[str] = []
    for word in words:
        if len(result) > 1 and result[-2] in _ARM_OPTIONS and not word.startswith("-"):
            result.append(result[-2])
        result.append(word)
    return result


def _with_ci_repeated(words: list[str]) -> list[str]:
    """Turn `--ci a b` into `--ci a --ci b`, since Typer cannot repeat an option of two values."""
    result: list[str] = []
    for word in words:
        follows_a_limit = result[-2:-1] == ["--ci"]
        pair_is_incomplete = result.count("--ci") % 2 == 1
        if follows_a_limit and pair_is_incomplete and not word.startswith("-"):
            result.append("--ci")
        result.append(word)
    return result
