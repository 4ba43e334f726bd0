"""The `shrinkwise` command.

The modules that define commands import the numerics only inside functions, so that `--help` and
shell completion start at once.
"""

from shrinkwise.cli.app import main

__all__ = ["main"]
