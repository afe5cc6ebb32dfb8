import os
from pathlib import Path

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings and robot files."""
    folder = os.environ.get("IOC_IMITATION_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("IOC_IMITATION_DATA does not name the folder of public recordings")
    return Path(folder).resolve()
