"""On a first run, a second process compiles the kernels that a fit of means needs last.

It leaves them in Numba's cache, where the command finds them. Nothing waits for it.
"""

import logging
import subprocess
import sys
from contextlib import suppress

_FIRST_KERNEL = "tally"  # with which every fit of means starts


class CompileAhead(logging.Handler):
    """Starts that process when the first kernel has to be compiled, and ends it on closing."""

    process: subprocess.Popen[bytes] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        from shrinkwise.core.threads import thread_count

        if record.args == (_FIRST_KERNEL,) and self.process is None and thread_count() > 1:
            # -P keeps the user's folder off the import path.
            command, nowhere = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
            with suppress(OSError):
                self.process = subprocess.Popen(
                    command, stdin=nowhere, stdout=nowhere, stderr=nowhere
                )

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        super().close()


def compile_last_kernels() -> None:
    """By using them as a fit does, so that their types are the same."""
    import numpy as np

    from shrinkwise.estimates.kernels.proportions import maximise_proportions
    from shrinkwise.estimates.likelihoods.scale import NormalScale
    from shrinkwise.estimates.priors.posterior import Posterior

    maximise_proportions(np.ones((1, 1)), np.ones(1), np.ones(1))
    NormalScale().interval(Posterior(*np.ones((3, 1, 1, 1))), tail=0.025)


if __name__ == "__main__":
    compile_last_kernels()
