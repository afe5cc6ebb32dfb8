"""All package metadata is here: colcon cannot build from a [project] table in pyproject.toml."""

import re
from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

NAME = "ioc_imitation"
ROOT = Path(__file__).parent

CORE = [
    "beautifulsoup4>=4.12",  # decodes text as UTF-8, UTF-16 or Windows-1252
    "casadi>=3.7",
    "clarabel>=0.11",
    "cloudpickle>=3",
    "coal>=3",
    "cvxpy>=1.7",
    "h5py>=3.11",
    "joblib>=1.5",
    "matplotlib>=3.8",
    "meshcat==0.3.2",  # viewer/player.js drives this release's viewer
    "numba>=0.61.2",
    "numpy>=2.2",
    "openpyxl>=3.1",
    "pin>=4",
    "pyarrow>=16",
    "python-dateutil>=2.8.2",
    "pyyaml>=6",
    "qics>=1.1.3,<1.2",
    "rich>=13",
    "rosbags>=0.11",
    "scipy>=1.15",
    "simpleeval>=1.0.8",
    "threadpoolctl>=3",
    "xacro>=2.0.8",
]
DASK = ["distributed"]
BASELINES = ["movement_primitives", "pytransform3d", "scikit-learn"]
TEST = [*DASK, *BASELINES, "mujoco", "pandas", "pillow", "playwright", "psutil", "pytest", "pytest-xdist"]
DEV = ["build", "mypy", "ruff", "types-PyYAML", "uv"]

# Each also needs a launcher of its name in resource/, for ROS 2.
EXECUTABLES = {
    "ioc-imitation": "ioc_imitation.cli:main",
    "ioc-imitation-imitate-node": "ioc_imitation.ros:imitate_node",
    "ioc-imitation-record-node": "ioc_imitation.ros:record_node",
}

setup(
    name=NAME,
    version=re.findall(r'__version__ = "(.+)"', (ROOT / NAME / "__init__.py").read_text("utf-8"))[0],
    description="Learn the cost behind a robot's demonstrations, and imitate it on the true dynamics",
    long_description="".join(readme.read_text("utf-8") for readme in ROOT.glob("README.md")),
    long_description_content_type="text/markdown",
    author="the ioc_imitation authors",
    license="MIT",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={"": ["*.css", "*.html", "*.js", "*.urdf"]},
    install_requires=CORE,
    extras_require={"dask": DASK, "baselines": BASELINES, "test": TEST, "dev": DEV},
    entry_points={"console_scripts": [f"{name} = {target}" for name, target in EXECUTABLES.items()]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.launch.py")),
        (f"share/{NAME}/urdf", glob("urdf/*.urdf")),
        (f"lib/{NAME}", [f"resource/{name}" for name in EXECUTABLES]),
    ],
    zip_safe=False,
)
