"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shrinkwise.core.errors import ShrinkwiseError


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which replaces it once the block has succeeded."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ShrinkwiseError(f"Cannot write {str(path)!r}: it is not a regular file.")
    scratch = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        scratch.touch()
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise ShrinkwiseError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()
