"""What writing leaves behind: permissions, scratch files and names."""

import gzip
import os
import signal
import stat
import subprocess
import sys

import dask.dataframe as dd
import pandas as pd
import pytest

from shrinkwise.core.atomic import atomic_folder, atomic_path
from shrinkwise.data.files.write import write_table

TABLE = pd.DataFrame({"y": range(24)})

TERMINATED = """
import os, sys, time, pathlib
from shrinkwise.core import atomic
with getattr(atomic, sys.argv[1])(pathlib.Path(sys.argv[2])) as scratch:
    (scratch / "part" if scratch.is_dir() else scratch).write_text("half")
    os.kill(os.getpid(), int(sys.argv[3]))
    time.sleep(60)
"""


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet", "out.xlsx"])
def test_a_file_keeps_its_permissions(tmp_path, name):
    path = tmp_path / name
    path.touch()
    path.chmod(0o640)
    os.utime(path, (0, 0))
    write_table(TABLE, path)
    assert mode(path) == 0o640
    assert path.stat().st_mtime > 0


def test_a_folder_and_its_parts_keep_their_permissions(tmp_path):
    path = tmp_path / "out.parquet"
    write_table(dd.from_pandas(TABLE, npartitions=2), path)
    path.chmod(0o750)
    (path / "part.1.parquet").chmod(0o600)
    write_table(dd.from_pandas(TABLE, npartitions=3), path)
    assert [mode(each) for each in (path, *path.iterdir())] == [0o750, 0o600, 0o600, 0o600]
    with atomic_folder(path) as scratch:
        assert mode(scratch) == 0o700


def test_new_outputs_follow_the_umask(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "folder").mkdir()
    with atomic_path(tmp_path / "a"), atomic_folder(tmp_path / "b"):
        pass
    assert mode(tmp_path / "a") == mode(tmp_path / "file")
    assert mode(tmp_path / "b") == mode(tmp_path / "folder")


@pytest.mark.parametrize(
    ("writer", "number"), [("atomic_path", signal.SIGTERM), ("atomic_folder", signal.SIGHUP)]
)
def test_a_terminated_write_leaves_nothing(tmp_path, writer, number):
    default = (
        f"import signal; signal.signal({number:d}, signal.SIG_DFL)"  # as under nohup it is not
    )
    command = [sys.executable, "-c", default + TERMINATED, writer, tmp_path / "out", f"{number:d}"]
    assert subprocess.run(command, timeout=60).returncode == 128 + number
    assert not list(tmp_path.iterdir())


def test_a_programs_own_handler_is_left_alone(tmp_path):
    earlier = signal.signal(signal.SIGTERM, print)
    try:
        with atomic_path(tmp_path / "out"):
            assert signal.getsignal(signal.SIGTERM) is print
    finally:
        signal.signal(signal.SIGTERM, earlier)


def test_a_gzip_header_names_the_table(tmp_path):
    write_table(TABLE, tmp_path / "out.csv.gz")
    content = (tmp_path / "out.csv.gz").read_bytes()
    assert content[10:].startswith(b"out.csv\0")
    assert gzip.decompress(content).startswith(b"y\n0\n")


def test_more_than_ten_parts_are_read_back_in_order(tmp_path):
    write_table(dd.from_pandas(TABLE, npartitions=12), tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").equals(TABLE)
