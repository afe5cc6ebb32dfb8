"""MATLAB files, read in a process of their own: damaged bytes can crash SciPy's native reader."""

import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

_READER = """
import sys
sys.path[:] = filter(None, sys.path)  # not the current folder
import pickle
from scipy.io import loadmat
try:
    result = loadmat(sys.argv[1], simplify_cells=True)
except Exception as error:
    result = error
pickle.dump(result, sys.stdout.buffer)
"""


def is_hdf5(path: Path) -> bool:
    """Say whether a .mat file is of version 7.3, which is HDF5 after a header of 512 bytes."""
    with open(path, "rb") as file:
        return file.read(520)[512:] == b"\x89HDF\r\n\x1a\n"


def read_variables(path: Path) -> dict[str, Any]:
    """Return the variables, with structs as mappings. Raise what SciPy did, or ValueError if it crashed."""
    child = subprocess.run([sys.executable, "-c", _READER, path], capture_output=True, check=False)
    if child.returncode:
        raise ValueError("its bytes are damaged")
    result = pickle.loads(child.stdout)  # written by the child, never taken from the file
    if isinstance(result, Exception):
        raise result
    return {name: each for name, each in result.items() if not name.startswith("__")}
