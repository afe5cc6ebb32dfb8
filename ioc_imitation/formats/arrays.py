"""Named arrays as a table: those of .npz, .npy, .mat, HDF5 and Parquet files, data frames and mappings."""

import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..systems import System
from .columns import arm_joints, match_names
from .labels import fold, is_clock, split_unit
from .matlab import read_variables
from .options import ReadOptions
from .samples import MAX_COLUMNS, limit_bytes, limit_samples, parsing
from .tables import EPISODE, Table

NAME_LISTS = ("joint_names", "jointnames", "joints", "names", "name", "joint_name")
RATES = ("fps", "rate", "hz", "fs", "frequency", "sample_rate", "control_freq", "control_frequency")

STATE = "observation.state"
"""LeRobot's array of what was measured. The names of its columns are their labels, without a prefix."""


class ArrayTable(Table):
    """Named arrays, in which a matrix `q` gives the columns `q[0]`, `q[1]`, ... or `q.<joint>`.

    Args:
        arrays: each has a shape and a dtype, and is loaded by `np.asarray` only if it is read.
        names: the names of the columns of some matrices.
    """

    def __init__(
        self,
        arrays: dict[str, Any],
        system: System,
        options: ReadOptions,
        names: Mapping[str, list[str]] | None = None,
    ) -> None:
        self.notes, self._arrays = [], arrays
        self._clock = options.time if isinstance(options.time, str) else None
        if options.time is not None and self._clock is None:
            stamps = np.asarray(options.time)
            count = max((max(each.shape, default=0) for each in arrays.values()), default=0)
            arrays["time"], self._clock = stamps if stamps.ndim else float(stamps) * np.arange(count), "time"
        for name, each in list(arrays.items()):
            if np.prod(each.shape) == 1 and each.dtype.kind in "iuf" and fold(name) in (*RATES, "dt"):
                value = float(np.asarray(arrays.pop(name)).item())
                self.rate = (1 / value if fold(name) == "dt" else value) if 0 < value < np.inf else None
        lists = {
            name: strings(arrays.pop(name))
            for name, each in list(arrays.items())
            if _is_name_list(name, each)
        }
        self._named: dict[str, dict[str, str]] = {}
        self._columns = dict(self._split(lists, names or {}))
        self.labels = list(self._columns)
        for name, joints in lists.items():
            unnamed = not self._named and any(label.endswith("[1]") for label in self.labels)
            if unnamed and not set(joints).isdisjoint(system.position_names):
                raise InputError(
                    f"{name!r} has {len(joints)} names, but no array has as many columns. Give one name a "
                    "column, in one order throughout."
                )

    def _split(
        self, lists: Mapping[str, list[str]], names: Mapping[str, list[str]]
    ) -> Iterator[tuple[str, tuple[str, Any]]]:
        """Yield the label of each column, with its array's name and its index there."""
        clocks = [
            int(np.prod(each.shape))
            for name, each in self._arrays.items()
            if name == EPISODE or (fold(name) == fold(self._clock) if self._clock else is_clock(name))
        ]
        count, every = max(clocks, default=0), slice(None)
        for name, values in self._arrays.items():
            if len(shape := values.shape) == 1:
                yield name, (name, every)
            if len(shape) != 2:
                continue
            across = shape[1] == count != shape[0] if count else shape[1] > shape[0]  # a sample a column
            if (width := shape[0 if across else 1]) > MAX_COLUMNS:
                continue
            # Of several lists of names, that of the same struct counts.
            near = [each for each in lists if name.startswith(each[: each.rfind(".") + 1])]
            joints = names.get(name) or (lists[max(near, key=lambda each: each.count("."))] if near else [])
            stem, unit = split_unit(name)
            labels = [f"{stem}[{index}]" for index in range(width)]
            if width == 1 and (is_clock(name) or name == self._clock or name[-1:].isdigit() or "." in name):
                labels, unit = [name], None
            elif len(set(joints)) == len(joints) == width:
                labels = [f"{stem}.{joint}".removeprefix(f"{STATE}.") for joint in joints]
                self._named[name] = dict(zip(joints, labels, strict=True))
            for index, label in enumerate(labels):
                yield label + f" [{unit}]" * bool(unit), (name, (index, every) if across else (every, index))

    def spell_out(self, pattern: str, system: System) -> str:
        """Return the columns of a matrix with names: the joints' if it has them, or else all in order."""
        if (named := self._named.get(pattern)) is None:
            return pattern
        labels, arm = list(named.values()), arm_joints(system)
        found = match_names(list(named), system)
        if set(arm) <= set(found):
            joints = system.position_names if set(system.position_names) <= set(found) else arm
            return ",".join(labels[found[joint]] for joint in joints)
        if not set(named).isdisjoint(arm):
            return f"{split_unit(pattern)[0]}.{{joint}}".removeprefix(f"{STATE}.")
        return ",".join(label for label in labels if "gripper" not in fold(label))

    def place(self, row: int) -> str:
        if EPISODE in self._arrays:
            episodes = np.ravel(self._arrays[EPISODE])
            row -= int(np.argmax(episodes == episodes[row]))
        return f"row {row + 1}"

    def read(self, clocks: Sequence[int], columns: Sequence[int]) -> tuple[list[Any], list[np.ndarray]]:
        chosen = [
            (self.labels[column], *self._columns[self.labels[column]]) for column in (*clocks, *columns)
        ]
        needed = {name: self._arrays[name] for _, name, _ in chosen}
        limit_samples(max(max(each.shape) for each in needed.values()))
        limit_bytes(sum(8 * math.prod(each.shape) for each in needed.values()))
        self._arrays |= {name: np.asarray(each) for name, each in needed.items()}
        series = [self._arrays[name][index] for _, name, index in chosen]
        if not (count := len(series[0])):
            raise InputError("It has no samples. Record a whole motion.")
        for number, ((label, _, _), values) in enumerate(zip(chosen, series, strict=True)):
            if number >= len(clocks):
                values = _real(label, values)
                if len(values) == count - 1:
                    values = np.append(
                        values, np.nan
                    )  # controls, of which there is none after the last state
            if len(values) != count:
                raise InputError(
                    f"{label!r} has {len(values)} samples, but "
                    f"{'the clock' if clocks else repr(chosen[0][0])} has "
                    f"{count}. Give one for each."
                )
            series[number] = values
        return series[: len(clocks)], series[len(clocks) :]


def _real(label: str, values: np.ndarray) -> np.ndarray:
    try:
        if values.dtype.kind in "cmMV":
            raise TypeError
        with np.errstate(invalid="ignore"):
            return values.astype(float)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{label!r} holds values that are not real numbers. Convert or remove them."
        ) from error


def _is_name_list(name: str, values: Any) -> bool:
    return fold(name).rpartition(".")[2] in NAME_LISTS and values.dtype.kind in "USO"


def strings(given: Any) -> list[str]:
    limit_bytes(8 * given.size)
    values = np.asarray(given)
    if values.ndim == 2 and values.size and (values == values[0]).all():  # the names of every sample
        values = values[0]
    return [
        (each.decode(errors="replace") if isinstance(each, bytes) else str(each)).strip()
        for each in values.ravel()
    ]


def array_table(source: Any, system: System, options: ReadOptions) -> ArrayTable:
    """Return a data frame, a mapping of arrays, a structured array or one matrix as a table."""
    try:
        if hasattr(source, "columns"):
            return ArrayTable(_of_frame(source), system, options)
        if isinstance(source, Mapping):
            return ArrayTable(dict(_flattened(source)), system, options)
        matrix = np.asarray(source)
        if matrix.dtype.names:
            return ArrayTable({name: matrix[name] for name in matrix.dtype.names}, system, options)
        if matrix.ndim != 2 or matrix.shape[1] > MAX_COLUMNS:
            raise ValueError(f"the shape is {matrix.shape}")
        columns = {str(number): column for number, column in enumerate(matrix.T, 1)}
        stamped = {"time": matrix[:, 0]} if not isinstance(options.time, str | None) else {}
        table = ArrayTable(stamped | columns, system, options)
        table.headerless = True
        return table
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(
            f"These are not arrays with one row a sample ({error}). Check their shapes."
        ) from error


def _of_frame(frame: Any) -> dict[str, np.ndarray]:
    if len(set(frame.columns)) < len(frame.columns):
        raise InputError("Two of its columns have the same name. Remove one.")
    arrays = {
        ".".join(map(str, name)) if isinstance(name, tuple) else str(name): np.asarray(frame[name])
        for name in frame.columns
    }
    index = getattr(frame, "index", None)
    if index is not None and not any(map(is_clock, arrays)):
        if index.name is not None:
            arrays.setdefault(str(index.name), np.asarray(index))
        elif index.dtype.kind in "fmM":
            arrays["time"] = np.asarray(index)
    return arrays


def _flattened(source: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield the arrays of a mapping and of those in it, as MATLAB's structs load."""
    for name, values in source.items():
        if isinstance(values, Mapping):
            yield from _flattened(values, prefix if len(source) == 1 else f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", np.asarray(values)


def load_arrays(path: Path) -> Any:
    """Return what a .npz, .npy or .mat file holds."""
    suffix = path.suffix.lower()
    with parsing(f"{suffix} file", "Save it again" + ", with save(..., '-v7')" * (suffix == ".mat")):
        try:
            if suffix == ".mat":
                return read_variables(path)
            if not zipfile.is_zipfile(path):
                return np.lib.format.open_memmap(path, "r")
            with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
                limit_bytes(sum(member.file_size for member in archive.zip.infolist()))
                return dict(archive)
        except ValueError as error:
            if "pickle" not in str(error) and "Python objects" not in str(error):
                raise
            raise InputError(
                "It holds pickled Python objects, which are never loaded. Save plain arrays of numbers and "
                "strings."
            ) from error
