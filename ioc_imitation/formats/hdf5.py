"""HDF5 files: named arrays or groups of episodes, as ALOHA, robomimic and MATLAB 7.3 write them."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..errors import InputError
from ..systems import System
from .arrays import NAME_LISTS, RATES, ArrayTable, strings
from .columns import arm_joints
from .options import ReadOptions
from .samples import MAX_COLUMNS, Log, choose_episodes, limit_bytes, limit_samples, parsing
from .tables import EPISODE, table_log

_EPISODE = re.compile(
    r"(?:demo|demonstration|episode|ep|traj|trajectory|trial|run)?[_-]?(\d{1,9})", re.IGNORECASE
)
_ALOHA = "observations.qpos"
_MOST_DEPTH = 8


class _Joined:
    """The data sets of one name in each episode, end to end. Only the first is opened before it is read."""

    def __init__(self, episodes: list[h5py.Group], first: h5py.Dataset, count: int) -> None:
        self._episodes, self._path = episodes, first.name.removeprefix(f"{episodes[0].name}/")
        self.shape, self.dtype = (count, *first.shape[1:]), first.dtype

    @cached_property
    def parts(self) -> list[h5py.Dataset]:
        return [episode[self._path] for episode in self._episodes]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        limit_bytes(sum(part.nbytes for part in self.parts))
        return np.concatenate([part[()] for part in self.parts])


def hdf5_log(path: Path, system: System, options: ReadOptions) -> Log:
    with parsing("HDF5 file"), h5py.File(path, "r", locking=False) as file:
        top = file["data"] if isinstance(file.get("data"), h5py.Group) and _episodes(file["data"]) else file
        groups = _episodes(top)
        numbers = choose_episodes(groups, options.episode_numbers) if groups else []
        episodes = [top[groups[number]] for number in numbers]
        first = episodes[0] if episodes else file
        arrays = dict(_datasets(first))
        names = {
            key: strings(np.asarray(each.attrs[tag]))
            for key, each in arrays.items()
            for tag in (*NAME_LISTS, "columns")
            if tag in getattr(each, "attrs", ())
        }
        if episodes:
            arrays |= _join(arrays, episodes, numbers)
        settings = {
            key: each.attrs[key]
            for each in (file, top, first)
            for key in (*NAME_LISTS, *RATES, "dt", "env_args")
            if key in each.attrs
        }
        settings |= json.loads(settings.pop("env_args", "{}")).get("env_kwargs", {})  # robomimic
        arrays |= {
            key: np.asarray(settings[key]) for key in (*NAME_LISTS[:1], *RATES, "dt") if key in settings
        }
        if (
            _ALOHA in arrays
            and _ALOHA not in names
            and not any(key.rpartition(".")[2] in NAME_LISTS for key in arrays)
        ):
            aloha = _aloha_names(arrays[_ALOHA].shape[-1], system)
            names |= dict.fromkeys([_ALOHA, "observations.qvel", "observations.effort"], aloha)
        return table_log(ArrayTable(arrays, system, options, names), system, options)


def _episodes(group: h5py.Group) -> dict[int, str]:
    found = {int(match[1]): key for key in group if (match := _EPISODE.fullmatch(key))}
    return found if found and isinstance(group[next(iter(found.values()))], h5py.Group) else {}


def _datasets(group: h5py.Group, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield the arrays in a group without reading them. Links to other files are not followed."""
    keys = [
        key
        for key in group
        if not key.startswith("#") and isinstance(group.get(key, getlink=True), h5py.HardLink)
    ]
    if len(keys) > MAX_COLUMNS or depth > _MOST_DEPTH:
        raise InputError(
            f"It is past the limit of {MAX_COLUMNS:,} arrays or {_MOST_DEPTH} levels. Export the joints "
            f"alone."
        )
    for key in keys:
        item = group[key]
        if isinstance(item, h5py.Group):
            struct = len(keys) == 1 and "MATLAB_class" in item.attrs
            if "image" not in key:
                yield from _datasets(item, prefix if struct else f"{prefix}{key}.", depth + 1)
        elif not isinstance(item, h5py.Dataset) or item.shape is None or item.external or item.is_virtual:
            continue
        elif (kind := item.attrs.get("MATLAB_class")) in (b"char", b"cell", "char", "cell"):
            if key.lower() in NAME_LISTS and item.size < 100 * MAX_COLUMNS:
                parts = [item] if "char" in str(kind) else [item.file[each] for each in item[()].ravel()]
                yield prefix + key, np.array(["".join(map(chr, row)) for part in parts for row in part[()].T])
        elif item.dtype.names and item.ndim == 1:
            limit_bytes(item.nbytes)
            yield from ((prefix + name, item[name]) for name in item.dtype.names)
        elif "MATLAB_empty" not in item.attrs and "MATLAB_object_decode" not in item.attrs:
            yield prefix + key, item


def _join(arrays: dict[str, Any], episodes: list[h5py.Group], numbers: list[int]) -> dict[str, Any]:
    """Return the arrays of the first episode that have a row a sample, continued through the others."""
    lengths = {
        key: len(each)
        for key, each in arrays.items()
        if isinstance(each, h5py.Dataset)
        and each.ndim in (1, 2)
        and each.dtype.kind in "biuf"
        and len(each) > 1
    }
    if not lengths:
        raise InputError(f"Its episode {numbers[0]} has no arrays of numbers. Choose others with --episodes.")
    # Actions may be one fewer than observations.
    model = max(lengths, key=lambda key: (bool(re.search("pos|joint|state", key)), lengths[key]))
    counts = [len(part) for part in _Joined(episodes, arrays[model], 0).parts]
    limit_samples(sum(counts))
    joined = {
        key: _Joined(episodes, arrays[key], sum(counts)) for key in lengths if lengths[key] == counts[0]
    }
    for key in lengths.keys() - joined.keys():
        del arrays[key]
    return joined | {EPISODE: np.repeat(numbers, counts)}


def _aloha_names(width: int, system: System) -> list[str]:
    """Return the names of ALOHA's columns: the left arm's joints and its gripper, then the right's."""
    arm = sorted(arm_joints(system), key=lambda joint: "right" in joint.lower())
    if width == len(arm) + 1:
        return [*arm, "gripper_opening"]
    if width == len(arm) + 2 == 14:
        return [*arm[:6], "left_gripper_opening", *arm[6:], "right_gripper_opening"]
    if width == 2 * len(arm) + 2:
        return [f"{side}_{name}" for side in ("left", "right") for name in (*arm, "gripper_opening")]
    return []
