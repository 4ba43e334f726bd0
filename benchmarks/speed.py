"""Every speed measurement, as Markdown rows. Times are in seconds.

python -m benchmarks.speed [PART ...]
"""

import argparse
from importlib import import_module

PARTS = (
    "means",
    "wide_means",
    "hierarchy",
    "regression",
    "wide_regression",
    "families",
    "curves",
    "absorbed",
    "commands",
    "reading",
    "survey",
    "interfaces",
    "streaming",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    for part in parser.parse_args().parts or PARTS:
        print(f"\n| {part} | Ours | Against | Theirs | Ratio | Target |\n{'|---' * 6}|")
        for ratio in import_module(f"benchmarks.speed_{part}").ratios():
            print(ratio, flush=True)
