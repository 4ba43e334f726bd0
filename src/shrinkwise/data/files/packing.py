"""Compressed files, and how far they may expand."""

import gzip
import io

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.limits import ANY_UNPACKED_BYTES, MAX_COMPRESSION, MAX_UNPACKED_BYTES

GZIP = b"\x1f\x8b"
ZIP = b"PK\x03\x04"

_PIECE_BYTES = 1 << 22


def gunzip(content: bytes) -> bytes:
    """Unpack a gzip file a piece at a time, since it does not reliably state its size."""
    packed, unpacked = io.BytesIO(content), io.BytesIO()
    with gzip.GzipFile(fileobj=packed) as file:
        while piece := file.read(_PIECE_BYTES):
            unpacked.write(piece)
            refuse_unpacked_size(unpacked.tell(), packed.tell())
    return unpacked.getvalue()


def refuse_unpacked_size(unpacked: int, packed: int) -> None:
    """Raise if `packed` bytes may not grow to `unpacked`."""
    limit = min(max(MAX_COMPRESSION * packed, ANY_UNPACKED_BYTES), MAX_UNPACKED_BYTES)
    if unpacked > limit:
        raise ShrinkwiseError(
            f"The file unpacks to more than {limit >> 20:,} MiB from {packed:,} bytes, which is "
            "past the limit. Give the table as plain CSV, or as a folder of Parquet files."
        )
