"""The cache of compiled kernels, tried on a scratch package that is edited between processes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from shrinkwise.core import jit

# Each kernel draws on other files by one route, and `alone` by none.
FILES = {
    "__init__.py": "",
    "constants.py": "import numpy as np\nPLAIN = 1.0\nTABLE = np.array([1.0])\nDEEP = 1.0\n",
    "settings.py": "LEVEL = 1.0\n",
    "unrelated.py": "def describe():\n    return 1.0\n",
    "inner.py": """
from scratch.jit import helper
@helper
def inner():
    return 1.0
""",
    "outer.py": """
from scratch.constants import DEEP
from scratch.inner import inner
from scratch.jit import helper
@helper
def calls_inner():
    return inner()
@helper
def reads_constant():
    return DEEP
""",
    "llvm.py": """
from numba import extending, types
@extending.intrinsic
def number(_):
    return types.float64(), lambda context, *_: context.get_constant(types.float64, 1.0)
""",
    "kernels.py": """
from scratch import outer, settings
from scratch.constants import PLAIN, TABLE
from scratch.jit import helper, kernel, lean_kernel
from scratch.llvm import number
from scratch.unrelated import describe
@kernel
def alone():
    return 1.0
@kernel
def by_constant():
    return PLAIN
@kernel
def by_array():
    return TABLE[0]
@kernel
def by_attribute():
    return settings.LEVEL
@lean_kernel
def by_helper():
    return _defined_later()
@kernel
def by_helpers_constant():
    return outer.reads_constant()
@kernel
def by_intrinsic():
    return number()
@kernel
def by_kernel():
    return by_constant()
@helper
def _defined_later():
    return outer.calls_inner()
""",
}
KERNELS = {
    *("alone", "by_constant", "by_array", "by_attribute"),
    *("by_helper", "by_helpers_constant", "by_intrinsic", "by_kernel"),
}
PROGRAM = """
import json, pathlib
from scratch import kernels
{after_import}
found = {{name: getattr(kernels, name) for name in {names}}}
values = {{name: each() for name, each in found.items()}}
print(json.dumps([values, [name for name, each in found.items() if each.stats.cache_misses]]))
"""


def run(package, after_import=""):
    """In a new process: each kernel's value, and the kernels that had to be compiled."""
    program = PROGRAM.format(after_import=after_import, names=sorted(KERNELS))
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, "-B", "-c", program],
        cwd=package.parent,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    values, compiled = json.loads(done.stdout)
    return values, set(compiled)


def edit(path, old="1.0", new="2.0"):
    """Change a file and keep its size and its time, so that only its content tells."""
    before, text = path.stat(), path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture(scope="module")
def compiled_package(tmp_path_factory):
    package = tmp_path_factory.mktemp("compiled") / "scratch"
    package.mkdir()
    for name, text in {**FILES, "jit.py": Path(jit.__file__).read_text()}.items():
        (package / name).write_text(text)
    assert run(package) == (dict.fromkeys(KERNELS, 1.0), KERNELS)
    return package


@pytest.fixture
def package(compiled_package, tmp_path):
    return shutil.copytree(compiled_package, tmp_path / "scratch")


def test_an_unrelated_edit_compiles_nothing(package):
    edit(package / "unrelated.py")
    edit(package / "constants.py", "import numpy as np", "import numpy as np\nUNUSED = 3")
    assert run(package) == (dict.fromkeys(KERNELS, 1.0), set())


@pytest.mark.parametrize(
    ("file", "affected"),
    [
        ("inner.py", {"by_helper"}),
        ("llvm.py", {"by_intrinsic"}),
        ("settings.py", {"by_attribute"}),
        ("constants.py", {"by_constant", "by_array", "by_helpers_constant", "by_kernel"}),
        ("kernels.py", {"alone"}),
    ],
)
def test_an_edit_reaches_the_kernels_that_include_it(package, file, affected):
    files_before = len(list(package.glob("__pycache__/*")))
    edit(package / file)
    values, compiled = run(package)
    assert values == dict.fromkeys(KERNELS, 1.0) | dict.fromkeys(affected, 2.0)
    assert compiled == (KERNELS if file == "kernels.py" else affected)
    assert len(list(package.glob("__pycache__/*"))) == files_before


def test_new_compile_options_compile_everything(package):
    edit(package / "jit.py", '"nogil": True', '"nogil": False')
    assert run(package)[1] == KERNELS


def test_a_process_that_outlives_an_upgrade_does_not_spoil_the_cache(package):
    shutil.rmtree(package / "__pycache__")
    upgrade = (
        "for path in map(pathlib.Path, ['scratch/inner.py', 'scratch/llvm.py']):\n"
        "    path.write_text(path.read_text().replace('1.0', '2.0'))"
    )
    assert run(package, upgrade)[0] == dict.fromkeys(KERNELS, 1.0)
    values, _ = run(package)
    assert values["by_helper"] == values["by_intrinsic"] == 2.0


def test_a_kernel_that_cannot_be_cached_still_runs():
    names = {"__name__": "typed_at_a_prompt"}
    exec("def double(x):\n    return 2 * x", names)
    assert jit.kernel(names["double"])(3) == 6
