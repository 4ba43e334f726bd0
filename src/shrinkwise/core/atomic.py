"""Write a file or a folder whole or not at all, and no more openly than the one it replaces."""

import os
import secrets
import shutil
import signal
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shrinkwise.core.errors import ShrinkwiseError

_TERMINATIONS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_SIGNALLED = 128  # shells report this plus the signal's number
_OPEN_FILE, _OPEN_FOLDER = 0o666, 0o777  # which the umask narrows


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Unwind on `kill` or a closed terminal, which otherwise end Python with no cleaning up.

    A signal that the program handles or ignores is left to it.
    """
    is_main = threading.current_thread() is threading.main_thread()  # no other may set a handler
    taken = [each for each in _TERMINATIONS if is_main and signal.getsignal(each) is signal.SIG_DFL]
    for each in taken:
        signal.signal(each, lambda number, _: sys.exit(_SIGNALLED + number))
    try:
        yield
    finally:
        for each in taken:
            signal.signal(each, signal.SIG_DFL)


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which replaces it once the block has succeeded."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ShrinkwiseError(f"Cannot write {str(path)!r}: it is not a regular file.")
    scratch = _hidden_beside(target)
    with _writing(path):
        try:
            scratch.touch(_OPEN_FILE & stat.S_IRWXU if target.exists() else _OPEN_FILE)
            if target.exists():
                _copy_access(target, scratch)
            yield scratch
            scratch.replace(target)
        finally:
            if scratch.exists():
                scratch.unlink()


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """The same for a folder of files, which get the access of its most private old file."""
    target = path.resolve()
    scratch, discarded = _hidden_beside(target), _hidden_beside(target)
    with _writing(path):
        try:
            scratch.mkdir(stat.S_IRWXU if target.exists() else _OPEN_FOLDER)
            yield scratch
            if target.exists():
                _copy_folder_access(target, scratch)
                target.rename(discarded)
            scratch.rename(target)
        finally:
            if discarded.exists() and not target.exists():  # the new one never took its place
                discarded.rename(target)
            if scratch.exists():  # moved first, so that threads still writing can add nothing
                scratch.rename(discarded)
            _remove_folder(discarded)


@contextmanager
def _writing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        with exit_on_termination():
            yield
    except OSError as error:
        raise ShrinkwiseError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error


def _hidden_beside(target: Path) -> Path:
    return target.with_name(f".{secrets.token_hex(6)}{target.suffix}")


def _remove_folder(folder: Path) -> None:
    with suppress(OSError):
        folder.chmod(stat.S_IRWXU)  # a read-only folder cannot be emptied
    shutil.rmtree(folder, ignore_errors=True)


def _copy_folder_access(old: Path, new: Path) -> None:
    if old_files := list(old.iterdir()):
        most_private = min(old_files, key=lambda file: file.stat().st_mode & ~stat.S_IRWXU)
        for file in new.iterdir():
            _copy_access(most_private, file)
    _copy_access(old, new)


def _copy_access(old: Path, new: Path) -> None:
    """The mode, access list, group and owner, as far as this user and file system allow."""
    before = old.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, before.st_gid)
            os.chown(new, before.st_uid, -1)
    shutil.copystat(old, new)  # unlike the mode alone, this brings access lists
    os.utime(new)
    if new.stat().st_gid != before.st_gid:  # the group's rights were meant for other people
        new.chmod(stat.S_IMODE(before.st_mode) & ~stat.S_IRWXG)
