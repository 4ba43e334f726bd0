"""Run the manual's examples, and record what they print and draw.

python -m benchmarks.manual [PAGE ...] [--pictures]

A `python` block is followed by an `output` block if the page shows what it prints. In a `console`
block, a command's output is the lines under it. An output whose last line is `...` is an excerpt:
it shows the first few paragraphs, and keeps their number when it is recorded again.
"""

import argparse
import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt

from shrinkwise.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
IMAGES = ROOT / "docs" / "images"
CUT = "..."

BLOCK = re.compile(
    r"^```(?P<language>python|console)\n(?P<code>.*?)^```\n(?:\n```output\n(?P<shown>.*?)^```)?",
    re.DOTALL | re.MULTILINE,
)
_COMMAND = re.compile(
    r"^\$ shrinkwise (?P<code>(?:.*\\\n)*.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.MULTILINE
)
_NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?%?)")
_RELATIVE_TOLERANCE = 2e-3
_PHOTOGRAPHED_REPORT = "counties.html"
_WINDOW = "1200,600"


@dataclass(frozen=True)
class Output:
    """What a page shows at a span of its text, and the same part of what is printed now."""

    span: tuple[int, int]
    shown: str
    printed: str


def run_examples(text: str) -> Iterator[Output]:
    """Run a page's examples in order, in the current folder. Yields the outputs that it shows."""
    plt.switch_backend("Agg")
    names = {}
    for block in BLOCK.finditer(text):
        if block["language"] == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(block["code"], names)
            examples = [(block, printed.getvalue())]
        else:
            commands = _COMMAND.finditer(text, *block.span("code"))
            examples = [(each, _run_command(each["code"])) for each in commands]
        for example, printed in examples:
            if shown := example["shown"]:
                yield Output(example.span("shown"), shown, _excerpt(printed, like=shown))
    plt.close("all")


def _run_command(line: str) -> str:
    stream = io.TextIOWrapper(io.BytesIO(), "utf-8")  # `--out -` writes bytes
    with contextlib.redirect_stdout(stream), contextlib.redirect_stderr(stream):
        try:
            main(shlex.split(line.replace("\\\n", "")))
        except SystemExit as end:
            stream.seek(0)
            printed = stream.read()
            assert not end.code, printed
    return re.sub(r"(?m)^Compiling for this machine.*\n", "", printed)


def _excerpt(printed: str, like: str) -> str:
    text = "\n".join(line.rstrip() for line in printed.splitlines())
    if like.splitlines()[-1] != CUT:
        return f"{text}\n"
    paragraphs = text.split("\n\n")[: like.count("\n\n") + 1]
    return "\n\n".join(paragraphs) + f"\n{CUT}\n"


def agree(shown: str, printed: str) -> bool:
    """Whether two outputs differ only in spacing, and in last digits that machines disagree on."""
    ours, theirs = (" ".join(_NUMBER.split(text)).split() for text in (shown, printed))
    return len(ours) == len(theirs) and all(map(_words_agree, ours, theirs))


def _words_agree(shown: str, printed: str) -> bool:
    if not (_NUMBER.fullmatch(shown) and _NUMBER.fullmatch(printed)):
        return shown == printed
    first, second = (float(re.sub("[,%]", "", word)) for word in (shown, printed))
    tolerance = _RELATIVE_TOLERANCE * abs(first)
    if "." in shown or "%" in shown:  # a rounded number may round the other way; a count may not
        decimals = len(shown.rstrip("%").partition(".")[2])
        tolerance = max(tolerance, 1.5 * 10**-decimals)
    return abs(first - second) <= tolerance


def record(page: Path, pictures: bool) -> None:
    """Rewrite a page's outputs and, if asked, the pictures that its examples make."""
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        outputs = list(run_examples(text))
        if pictures:
            _keep_pictures()
    for output in reversed(outputs):
        start, end = output.span
        text = text[:start] + output.printed + text[end:]
    page.write_text(text, encoding="utf-8")


def _keep_pictures() -> None:
    if (report := Path(_PHOTOGRAPHED_REPORT).resolve()).exists():
        flags = shlex.split(
            "--headless --disable-gpu --no-first-run --disable-background-networking "
            "--disable-component-update --hide-scrollbars --user-data-dir=profile "
            f"--window-size={_WINDOW} --screenshot=report.png"
        )
        if os.geteuid() == 0:
            flags.append("--no-sandbox")  # Chromium does not start as root without it
        subprocess.run(["chromium", *flags, report.as_uri()], capture_output=True, check=True)
    for picture in Path().glob("*.png"):
        if (IMAGES / picture.name).exists():
            shutil.copyfile(picture, IMAGES / picture.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, default=PAGES)
    parser.add_argument("--pictures", action="store_true", help="redraw those in docs/images too")
    arguments = parser.parse_args()
    for each in arguments.pages:
        record(each, arguments.pictures)
