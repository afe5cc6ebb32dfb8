"""Parquet files, and LeRobot data sets of versions 2 and 3, which are folders of them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute, parquet

from ..errors import InputError
from ..files import read_bytes
from ..systems import System
from .arrays import STATE, ArrayTable
from .options import ReadOptions
from .samples import (
    LEROBOT_INFO,
    MAX_COLUMNS,
    Log,
    choose_episodes,
    limit_bytes,
    limit_samples,
    listing,
    parsing,
)
from .tables import EPISODE, table_log


def parquet_log(path: Path, system: System, options: ReadOptions) -> Log:
    """Read one file, or all that are present in a LeRobot folder, whatever its metadata counts."""
    folders = [path] if path.is_dir() else path.resolve().parents[1:3]
    root = next((each for each in folders if (each / LEROBOT_INFO).is_file()), None)
    paths = sorted(path.glob("data/**/*.parquet")) if path.is_dir() else [path]
    if not paths:
        raise InputError("It is a LeRobot data set without data/**/*.parquet files. Download them too.")
    names, rate = {}, None
    if root is not None:
        with parsing(LEROBOT_INFO, "Download it again"):
            info = json.loads(read_bytes(root / LEROBOT_INFO, limit=10_000_000))
            names = {key: _names(feature.get("names")) for key, feature in info["features"].items()}
            rate = float(info.get("fps") or 0) or None
    with parsing("Parquet file", "If it is a pointer of Git LFS, fetch the file; or save it again"):
        arrays = dict(_arrays(_rows(paths, options)))
    table = ArrayTable(arrays, system, options, names)
    table.rate = rate
    try:
        log = table_log(table, system, options)
    except InputError as error:
        if options.position or "--position" not in str(error) or not names.get(STATE):
            raise
        raise InputError(
            f"Its names {listing(names[STATE])} do not match the joints {listing(system.position_names)}. "
            f"If they "
            f"are those joints in order, give --position {STATE}; else a pattern such as "
            f"'left_{{joint}}.pos'."
        ) from error
    log.lerobot = STATE in arrays or root is not None
    return log


def _names(given: Any) -> list[str]:
    """Return the names of a feature's columns. Some sets put them under a heading, such as "motors"."""
    if isinstance(given, dict) and all(isinstance(index, int) for index in given.values()):
        return sorted(given, key=given.__getitem__)
    if isinstance(given, dict | list):
        return [
            name for each in (given.values() if isinstance(given, dict) else given) for name in _names(each)
        ]
    return [] if given is None else [str(given)]


def _rows(paths: list[Path], options: ReadOptions) -> pyarrow.Table:
    """Return the chosen episodes without pictures. The limits are checked before anything is unpacked."""
    wanted, present, groups, rows, size = options.episode_numbers, set(), [], 0, 0
    for path in paths:
        with parquet.ParquetFile(path) as file:
            metadata, fields = (
                file.metadata,
                [each.name for each in file.schema_arrow if _is_signal(each.type)],
            )
        for index in range(metadata.num_row_groups):
            group = metadata.row_group(index)
            chunks = {chunk.path_in_schema: chunk for chunk in map(group.column, range(group.num_columns))}
            span = chunks[EPISODE].statistics if wanted and EPISODE in chunks else None
            if wanted and span and span.has_min_max:
                present |= {span.min, span.max}
                if not any(span.min <= number <= span.max for number in wanted):
                    continue
            rows += group.num_rows
            size += sum(
                max(8 * chunk.num_values, chunk.total_uncompressed_size)
                for key, chunk in chunks.items()
                if key.partition(".list.")[0] in fields
            )
            limit_samples(rows)
            limit_bytes(size)
            groups.append((path, metadata, index, fields))
    if not groups:
        choose_episodes(range(min(present, default=0), max(present, default=-1) + 1), wanted)
        raise InputError(
            "It has no samples. Record a whole motion" + ", or choose other --episodes" * bool(wanted) + "."
        )
    parts = []
    for path, metadata, index, fields in groups:
        with parquet.ParquetFile(path, metadata=metadata) as file:
            parts.append(file.read_row_group(index, fields, use_threads=False))
    return pyarrow.concat_tables(parts, promote_options="permissive")


def _is_signal(kind: pyarrow.DataType) -> bool:
    """Say whether a column holds a number, a time or a word a row, or a flat list of those."""
    inner = getattr(kind, "value_type", kind)
    return not (pyarrow.types.is_nested(inner) or "binary" in str(inner) or "extension" in str(kind))


def _arrays(table: pyarrow.Table) -> Iterator[tuple[str, np.ndarray]]:
    if len(table.column_names) > MAX_COLUMNS or len(set(table.column_names)) < len(table.column_names):
        raise InputError(f"Give each column its own name, and keep within the limit of {MAX_COLUMNS:,}.")
    for name, column in zip(table.column_names, table.columns, strict=True):
        if not pyarrow.types.is_nested(column.type):
            yield name.replace("__index_level_0__", "index"), column.to_numpy()
            continue
        lengths = np.nan_to_num(compute.list_value_length(column).to_numpy())
        if (width := int(lengths.max(initial=0))) and np.isin(lengths, (0, width)).all():
            values = compute.list_flatten(column).to_numpy().reshape(-1, width)
            if not lengths.all():  # a row without its list is a gap
                values, whole = np.full((len(lengths), width), np.nan, object), values
                values[lengths > 0] = whole
            yield name, values
