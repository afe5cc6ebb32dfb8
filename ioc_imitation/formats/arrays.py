"""Arrays as a table: .npz, .npy and .mat files, data frames, mappings and single arrays."""

import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..systems import Robot, System
from .columns import driven, own_labels
from .labels import fold, is_clock, split_unit
from .matlab import read_variables
from .samples import MAX_COLUMNS, MAX_FILE_BYTES, limit_samples, listing

_NAME_LISTS = ("joint_names", "jointnames", "joints", "names", "name", "joint_name")


class ArrayTable:
    """Named arrays, in which a matrix `q` gives the columns `q[0]`, `q[1]`, ... or `q.<joint>`.

    Attributes:
        clock: the label of the time column, if the caller or the layout decided it.
        tick: the clock's unit in seconds, if that is decided too.
    """

    def __init__(self, source: Any, system: System, time: Any) -> None:
        self.notes: list[str] = []
        self.clock, self.tick = time if isinstance(time, str) else None, None
        stamped = time is not None and self.clock is None
        if isinstance(source, str | os.PathLike):
            source = _load(Path(source))
        try:
            arrays = _named_arrays(source, system, has_time=not stamped)
            if stamped:
                count = max((len(each) for each in arrays.values() if each.ndim), default=0)
                stamps = np.asarray(time)
                self.clock, self.tick = "time", None if stamps.ndim else 1.0
                arrays["time"] = stamps if stamps.ndim else float(stamps) * np.arange(count)
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            raise InputError(
                f"These are not arrays with one row a sample ({error}). Check their shapes."
            ) from error
        self._names = {name: _strings(each) for name, each in arrays.items() if _is_name_list(name, each)}
        self._matrices: set[str] = set()
        columns = list(self._split(arrays))
        for name, joints in self._names.items():
            unnamed = not self._matrices and any(label.endswith("[1]") for label, _ in columns)
            if unnamed and not set(joints).isdisjoint(system.position_names):
                raise InputError(
                    f"{name!r} has {len(joints)} names, but no array has as many columns. Give one name a "
                    "column, in one order throughout."
                )
        self.labels, self._columns = [label for label, _ in columns], [values for _, values in columns]

    def _split(self, arrays: dict[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
        clocks = [
            each.size
            for name, each in arrays.items()
            if (fold(name) == fold(self.clock) if self.clock else is_clock(name))
        ]
        count = max(clocks, default=0)
        limit_samples(count)
        for name, values in arrays.items():
            if values.ndim == 2 and values.shape[1] == count != len(values):
                values = values.T
            if (
                values.ndim == 2
                and values.shape[1] == 1
                and (is_clock(name) or name == self.clock or name[-1:].isdigit() or "." in name)
            ):
                values = values[:, 0]
            if values.ndim == 1 and not _is_name_list(name, values):
                yield name, values
            elif values.ndim == 2 and values.shape[1] <= MAX_COLUMNS and name not in self._names:
                stem, unit = split_unit(name)
                # Of several lists of names, that of the same struct counts.
                lists = [each for each in self._names if name.startswith(each[: each.rfind(".") + 1])]
                joints = self._names[max(lists, key=lambda each: each.count("."))] if lists else []
                by_name = len(joints) == values.shape[1]
                self._matrices |= {name} if by_name else set()
                for index, series in enumerate(values.T):
                    label = f"{stem}.{joints[index]}" if by_name else f"{stem}[{index}]"
                    yield label + f" [{unit}]" * bool(unit), series

    def patterns(self, given: Mapping[str, str]) -> dict[str, Any]:
        """Return the patterns, with the name of a matrix whose columns have names spelt out."""
        return {
            kind: f"{split_unit(pattern)[0]}.{{joint}}" if pattern in self._matrices else pattern
            for kind, pattern in given.items()
        }

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def read(self, clocks: Sequence[int], columns: Sequence[int]) -> tuple[list[Any], list[np.ndarray]]:
        count, series = len(self._columns[[*clocks, *columns][0]]), []
        if not count:
            raise InputError("It has no samples. Record a whole motion.")
        for column in [*clocks[1:], *columns]:
            label, values = self.labels[column], self._columns[column]
            try:
                if values.dtype.kind in "cmMV":
                    raise TypeError
                values = values.astype(float)
            except (ValueError, TypeError) as error:
                raise InputError(
                    f"{label!r} holds values that are not real numbers. Convert or remove them."
                ) from error
            if len(values) == count - 1:
                values = np.append(values, np.nan)  # controls, of which there is none after the last state
            if len(values) != count:
                raise InputError(
                    f"{label!r} has {len(values)} samples, but the clock has {count}. Give one for each."
                )
            series.append(values)
        return [self._columns[column] for column in clocks], series[len(clocks[1:]) :]


def _is_name_list(name: str, values: np.ndarray) -> bool:
    return fold(name).rpartition(".")[2] in _NAME_LISTS and values.dtype.kind in "USO"


def _strings(values: np.ndarray) -> list[str]:
    if values.ndim == 2 and values.size and (values == values[0]).all():  # the names of every sample
        values = values[0]
    return [
        (each.decode(errors="replace") if isinstance(each, bytes) else str(each)).strip()
        for each in values.ravel()
    ]


def _named_arrays(source: Any, system: System, has_time: bool) -> dict[str, np.ndarray]:
    if hasattr(source, "columns"):  # a data frame
        if len(set(source.columns)) < len(source.columns):
            raise InputError("Two of its columns have the same name. Remove one.")
        arrays = {
            ".".join(map(str, name)) if isinstance(name, tuple) else str(name): np.asarray(source[name])
            for name in source.columns
        }
        index = getattr(source, "index", None)
        if index is not None and not any(map(is_clock, arrays)):
            if index.name is not None:
                arrays.setdefault(str(index.name), np.asarray(index))
            elif index.dtype.kind in "fmM":
                arrays["time"] = np.asarray(index)
        return arrays
    if isinstance(source, Mapping):
        return dict(_flattened(source))
    matrix = np.asarray(source)
    if matrix.dtype.names:
        return {name: matrix[name] for name in matrix.dtype.names}
    own = own_labels(system)
    layouts = [["time"] * has_time + list(own["position"].values())]
    if isinstance(system, Robot):
        layouts.append(layouts[0] + list(own["velocity"].values()))
        layouts.append(layouts[1] + list(own["effort"].values()))
    layouts.append(layouts[:2][-1] + [own["effort"][name] for name in driven(system)])
    for labels in layouts:
        if matrix.ndim == 2 and matrix.shape[1] == len(labels):
            return dict(zip(labels, matrix.T, strict=True))
    raise InputError(
        f"An array of shape {matrix.shape} does not fit. Give one row a sample, with the columns "
        f"{listing(layouts[0])}, and then, if recorded, {listing(layouts[-1][len(layouts[0]) :])}."
    )


def _flattened(source: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield the arrays of a mapping and of those in it, as MATLAB's structs load."""
    for name, values in source.items():
        if isinstance(values, Mapping):
            yield from _flattened(values, prefix if len(source) == 1 else f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", np.asarray(values)


def _load(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".mat":
            return read_variables(path)
        if not zipfile.is_zipfile(path):
            return np.lib.format.open_memmap(path, "r")
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > MAX_FILE_BYTES:
                raise InputError(
                    f"It unpacks past the limit of {MAX_FILE_BYTES / 1e9:.0f} GB. Cut out the motion."
                )
            return dict(archive)
    except InputError:
        raise
    except NotImplementedError as error:
        raise InputError(
            "It is a MATLAB 7.3 file or of a newer kind. Save it with save(..., '-v7')."
        ) from error
    except Exception as error:  # damage surfaces as errors of zlib, struct and the header parsers too
        if "pickle" in str(error) or "Python objects" in str(error):
            raise InputError(
                "It holds pickled Python objects, which are never loaded. "
                "Save plain arrays of numbers and strings."
            ) from error
        raise InputError(
            f"It is no readable {path.suffix} file ({str(error)[:200]}). Save it again"
            + ", with save(..., '-v7')" * (path.suffix.lower() == ".mat")
            + "."
        ) from error
