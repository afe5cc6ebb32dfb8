"""`learn_folder`: each sub-folder holds one task's recordings, and gives one cost file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .errors import InputError, IocError
from .files import PathLike
from .formats import read_demonstrations
from .formats.samples import HDF5_FILES, LEROBOT_INFO, ROS2_FILES
from .learning import Estimate
from .learning.batch import learn_each
from .outputs import COST, check_output
from .systems import System

BESIDE_RECORDINGS = {
    ".md",
    ".json",
    ".html",
    ".pdf",
    ".png",
    ".jpg",
    ".mp4",
    ".urdf",
    ".xacro",
    ".yaml",
    ".yml",
}
"""Files of these kinds are passed over. Any other that is no recording fails its task."""


def learn_folder(
    system: System,
    folder: PathLike,
    out: PathLike,
    *,
    reading: Mapping[str, Any] | None = None,
    **options: Any,
) -> dict[str, Estimate | IocError]:
    """Write out/NAME.json for each sub-folder NAME, as soon as it is learned. Return what `learn_many` would.

    Files are read and written by this process, so a cluster needs no shared disk. A LeRobot folder or an
    HDF5 file in place of `folder` is one task.

    Args:
        reading: the options of `read_demonstration`.
        options: those of `learn`.
    """
    target = Path(out).resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"The output {out} is a file. Name a folder.")
    folders = [Path(folder).resolve()]
    if not _is_data_set(folders[0]):
        folders = [each for each in _entries(Path(folder)) if each.is_dir() and each.resolve() != target]
    if not folders:
        raise InputError(f"{folder} has no sub-folder. Put each task's recordings in a folder of its own.")
    tasks = {}
    outcomes: dict[str, Estimate | IocError] = {}
    for each in folders:
        try:
            recordings = read_demonstrations(_recordings(each), system, **reading or {})
            check_output(Path(out, f"{each.name}.json"), COST)
            tasks[each.name] = recordings
        except InputError as error:
            outcomes[each.name] = error
    for name, outcome in learn_each(system, tasks, **options):
        outcomes[name] = outcome
        try:
            if isinstance(outcome, Estimate):
                outcome.cost.save(Path(out, f"{name}.json"))
        except InputError as error:
            outcomes[name] = error
    return {each.name: outcomes[each.name] for each in folders}


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}. Check the path.") from error


def _is_data_set(path: Path) -> bool:
    return (path / LEROBOT_INFO).is_file() or (path.suffix.lower() in HDF5_FILES and path.is_file())


def _recordings(folder: Path) -> list[Path]:
    if _is_data_set(folder):
        return [folder]
    entries = _entries(folder)
    if folder / "metadata.yaml" in entries and any(each.name.endswith(ROS2_FILES) for each in entries):
        return [folder]  # one ROS 2 bag, perhaps in several files
    if paths := [each for each in entries if each.suffix.lower() not in BESIDE_RECORDINGS]:
        return paths
    raise InputError(f"{folder} holds no recording. Add one, or remove the folder.")
