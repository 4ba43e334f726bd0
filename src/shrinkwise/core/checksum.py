"""A checksum of an array that runs at the speed of memory, unlike those of zlib and hashlib."""

import numpy as np

from shrinkwise.core.jit import helper, lean_kernel

_KEY_STEP = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, so that all bits vary
_HALF, _LOW_HALF = np.uint64(32), np.uint64(2**32 - 1)


def checksum(values: np.ndarray) -> bytes:
    """It changes with any value and with their order, but is no defence against a forger."""
    content = values.ravel(order="K").view(np.uint8)
    in_words = len(content) - len(content) % 8
    words = content[:in_words].view(np.uint64)
    words.flags.writeable = False  # so that one compiled version serves all arrays
    return int(_keyed_sum(words)).to_bytes(8) + content[in_words:].tobytes()


@lean_kernel
def _keyed_sum(words: np.ndarray) -> np.uint64:
    """A plain sum would miss a shuffle, and an even number of changes of sign."""
    total, key = np.uint64(0), _KEY_STEP
    for at in range(len(words)):
        # The keys are evenly spaced, so after a single round the edits of three words can cancel.
        total += _mixed(_mixed(words[at] ^ key))
        key += _KEY_STEP
    return total


@helper
def _mixed(word: np.uint64) -> np.uint64:
    """As in XXH3: a product of halves, which vectorises where one of whole words does not."""
    return (word & _LOW_HALF) * (word >> _HALF) + word
