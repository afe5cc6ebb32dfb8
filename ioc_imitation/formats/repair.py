"""From a recorder's log to finite values on one rising clock."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..motions import resample
from ..systems import Robot, System
from ..systems.chains import angle_names
from .columns import free_fingers
from .options import ReadOptions
from .outliers import leaps, runs, zero_rows
from .poses import AXES, HAND, continuous
from .samples import Log, Signals, listing

REORDERING = 0.1
"""Messages that arrive up to this many seconds out of order are sorted; more is a clock that jumped."""

SILENCE = 0.25
"""A gripper that sends nothing for this many seconds is held; briefer gaps are interpolated."""

_ABSURD = 1e12
_AT_REST = 0.02


@dataclass
class _Stream:
    """Signals that are sampled together, at the `rows` of the log."""

    names: list[str]
    rows: np.ndarray
    time: np.ndarray
    values: np.ndarray

    @property
    def period(self) -> float:
        return float(np.median(np.diff(self.time))) if len(self.time) > 1 else 0.0

    @property
    def moves(self) -> bool:
        return bool(np.ptp(self.values, axis=0).max() > _AT_REST)

    def keep(self, kept: np.ndarray) -> None:
        self.rows, self.time, self.values = self.rows[kept], self.time[kept], self.values[kept]


def repair(log: Log, system: System, options: ReadOptions) -> tuple[np.ndarray, Signals]:
    """Return the clock within the window, from 0, and the signals on it, adding to the notes.

    Each pose comes as one array of shape (n, 3) or (n, 7).
    """
    positions, fingers = log.values.get("position", {}), {*free_fingers(system), options.gripper}
    arms = _streams(log, {joint: series for joint, series in positions.items() if joint not in fingers})
    grippers = _streams(log, {joint: positions[joint] for joint in positions if joint in fingers})
    poses = _poses(log)
    tracked = arms or grippers or [stream for stream in poses if stream.names == [HAND]]
    if not tracked:
        raise InputError("It has no positions. Record the joints' positions.")
    _note_holes(log, tracked)
    lasting = [each for stream in tracked for each in _clean(log, stream, system)]
    columns = _streams(log, log.values.get("gripper", {}))
    for stream in grippers + poses + columns:
        stream.keep(_rising(log, stream))
    whole = _common_clock(tracked)
    time = _within(whole, options.window)
    for row, name, size in lasting:
        if time[0] < log.time[row] <= time[-1]:
            raise InputError(
                f"{name} leaps by {size:.2g} at {log.place(row)}, faster than a robot can, and goes on from "
                f"there. "
                f"If two recordings were joined, split them, or take a --window that ends or starts at "
                f"{log.time[row] - whole[0]:.4g} s."
            )
    values: Signals = {kind: {} for kind in ("position", "gripper", "pose", *log.values)}
    for stream in arms:
        values["position"].update(zip(stream.names, _bridge(log, stream, time, whole[0]).T, strict=True))
    for kind, streams in ("position", grippers), ("gripper", columns):
        for stream in streams:
            values[kind].update(zip(stream.names, _hold(stream, time).T, strict=True))
    for stream in poses:
        values["pose"][stream.names[0]] = continuous(resample(stream.time, stream.values, time))
    own = {name: stream for stream in arms + grippers for name in stream.names}
    for kind in "velocity", "effort", "acceleration":
        for name in log.values.get(kind, ()):  # a system's controls go with its states
            if (series := _rate(log, kind, name, own.get(name, tracked[0]), time)) is not None:
                values[kind][name] = series
    if log.sparse and any(not np.array_equal(each.time, arms[0].time) for each in arms[1:]):
        log.notes.append("The joints were recorded at different times, and are interpolated onto one clock.")
    return time - time[0], values


def _streams(log: Log, signals: dict[str, np.ndarray]) -> list[_Stream]:
    """Group signals by the rows that have them."""
    groups: dict[bytes, tuple[np.ndarray, list[str]]] = {}
    timed = np.isfinite(log.time)
    for name, series in signals.items():
        if (present := timed & (np.abs(series) < _ABSURD)).any():
            groups.setdefault(present.tobytes(), (np.flatnonzero(present), []))[1].append(name)
    return [
        _Stream(names, rows, log.time[rows], np.column_stack([signals[name][rows] for name in names]))
        for rows, names in groups.values()
    ]


def _poses(log: Log) -> list[_Stream]:
    streams, signals = [], log.values.get("pose", {})
    for name in [key.removesuffix(".x") for key in signals if key.endswith(".x")]:
        poses = np.column_stack([signals[key] for axis in AXES if (key := f"{name}.{axis}") in signals])
        # A tracker that has lost its marker reports NaN or zeros.
        seen = np.isfinite(log.time) & (np.abs(poses) < _ABSURD).all(axis=1) & poses[:, -4:].any(axis=1)
        if len(rows := np.flatnonzero(seen)) and poses.shape[1] in (3, 7):
            streams.append(_Stream([name], rows, log.time[rows], continuous(poses[rows])))
            if name != HAND and not log.sparse and not seen.all():
                log.notes.append(
                    f"{listing([name])} is not seen, and is interpolated, at "
                    f"{_places(log, ~seen, np.arange(len(seen)))}."
                )
        else:
            log.notes.append(f"{listing([name])} is never seen, and was left out.")
    return streams


def _places(log: Log, mask: np.ndarray, rows: np.ndarray) -> str:
    """Name the rows where `mask` is true, as in "line 2 to line 6, line 90"."""
    spans = runs(mask)
    named = [
        " to ".join(log.place(int(row)) for row in dict.fromkeys(rows[[a, b - 1]])) for a, b in spans[:6]
    ]
    return ", ".join(named) + f" and {len(spans) - 6} more places" * (len(spans) > 6)


def _note_holes(log: Log, streams: list[_Stream]) -> None:
    """Say which rows lack a position, unless they are other topics'. A short table may have no such row."""
    holes = np.isnan(log.time)
    for stream in streams:
        lacking = np.ones(len(log.time), bool)
        lacking[stream.rows] = False
        if log.sparse:  # where a message gave NaN, the log has an infinity
            lacking &= np.isinf(log.values.get("position", {}).get(stream.names[0], 0.0))
        if lacking.any() and len(stream.rows) < 8 and (stream.moves or len(log.time) < 8):
            where = log.place(int(np.argmax(lacking)))
            raise InputError(
                f"The time or the position of {stream.names[0]} at {where} is NaN or empty, or infinite. "
                f"Fill it in or remove that row."
            )
        holes |= lacking
    if holes.any():
        where = _places(log, holes, np.arange(len(holes)))
        log.notes.append(f"Positions that are NaN or empty were left out, and gaps bridged: {where}.")


def _clean(log: Log, stream: _Stream, system: System) -> list[tuple[int, str, float]]:
    """Sort and unwrap the samples and drop impossible ones. Return the row, joint and size of other leaps."""

    def drop(dropped: np.ndarray, what: str) -> None:
        if dropped.any():
            log.notes.append(
                f"{what} were left out, as no robot could have made them: "
                f"{_places(log, dropped, stream.rows)}."
            )
            stream.keep(~dropped)

    if isinstance(system, Robot):
        drop(zero_rows(stream.time, stream.values), "Rows of zeros")
    stream.keep(_rising(log, stream))
    angles = angle_names(system)
    wrapped = [
        index for index, name in enumerate(stream.names) if name in angles and _wraps(stream.values[:, index])
    ]
    if wrapped:
        stream.values[:, wrapped] = np.unwrap(stream.values[:, wrapped], axis=0)
        log.notes.append(
            f"Jumps of a whole turn were removed from {listing(stream.names[i] for i in wrapped)}."
        )
    if not isinstance(system, Robot):
        return []
    # A URDF's speed limits are often placeholders, so they count only within what arms can do.
    limits = dict(zip(system.joints, np.clip(2 * system.upper[len(system.joints) :], 5, 40), strict=False))
    columns = [index for index, name in enumerate(stream.names) if name in limits] or [0, 1, 2]
    fastest = np.array([limits.get(name, 15.0) for name in stream.names])
    dropped, lasting = leaps(stream.time, stream.values[:, columns], fastest)
    steps = [np.abs(stream.values[row] - stream.values[row - 1])[: len(stream.names)] for row, _ in lasting]
    found = [
        (int(stream.rows[row]), stream.names[step.argmax()], size)
        for (row, size), step in zip(lasting, steps, strict=True)
    ]
    drop(dropped, "Samples that leap away")
    return found


def _wraps(angles: np.ndarray) -> bool:
    """Angles that were wrapped stay within one turn, and cross most of it in a step."""
    return bool(np.ptp(angles) < 2 * np.pi + 0.01 and (np.abs(np.diff(angles)) > 1.4 * np.pi).any())


def _rising(log: Log, stream: _Stream) -> np.ndarray:
    """Return the samples in order of time, with the first of each repeated stamp."""
    time = stream.time
    late = np.maximum.accumulate(time) - time > (REORDERING if log.sparse else 0)
    if late.any():
        row = int(np.argmax(late))
        raise InputError(
            f"The clock runs backwards at {log.place(int(stream.rows[row]))} ({time[row - 1]:g} s, then "
            f"{time[row]:g} s). Sort the samples by time, or split the recording there."
        )
    first = np.unique(time, return_index=True)[1]
    if len(first) == 1 < len(time) and stream.moves:
        raise InputError("Its clock stands still. Choose another time column with --time, or give --rate.")
    note = f"{len(time) - len(first)} samples repeat a time stamp and were left out."
    if len(first) < len(time) and note not in log.notes:
        log.notes.append(note)
    return first


def _common_clock(streams: list[_Stream]) -> np.ndarray:
    """Return the stamps of the densest stream that moves, and those of the others where it is silent."""
    main, *others = sorted(streams, key=lambda stream: (stream.moves, len(stream.time)), reverse=True)
    time = main.time
    for stream in others:
        if (apart := max(stream.time[0] - time[-1], time[0] - stream.time[-1])) <= SILENCE:
            after = np.searchsorted(time, stream.time)
            padded = np.r_[-np.inf, time, np.inf]
            nearest = np.minimum(stream.time - padded[after], padded[after + 1] - stream.time)
            time = np.union1d(time, stream.time[nearest > 0.9 * main.period])
        elif stream.moves:
            raise InputError(
                f"The samples of {listing(stream.names)} lie {abs(stream.time[0] - main.time[0]):.4g} s "
                f"from those of "
                f"{listing(main.names)}, with {apart:.4g} s between them. Record them together, on one clock."
            )
    return time


def _within(time: np.ndarray, window: tuple[float | None, float | None] | None) -> np.ndarray:
    if len(time) < 2:
        raise InputError("It has fewer than two samples. Record a whole motion.")
    if window is None:
        return time
    start, end = -np.inf if window[0] is None else window[0], np.inf if window[1] is None else window[1]
    seconds, rounding = time - time[0], 1e-3 * np.median(np.diff(time))
    inside = time[(seconds >= start - rounding) & (seconds <= end + rounding)]
    if len(inside) < 2:
        raise InputError(
            f"The window {start:g}:{end:g} holds fewer than two samples. Choose one within 0:{seconds[-1]:g}."
        )
    return inside


def _bridge(log: Log, stream: _Stream, time: np.ndarray, origin: float) -> np.ndarray:
    """Return an arm's joints on the clock. Beyond their own samples they are held, if they rest there."""
    own, values = stream.time, stream.values
    if np.array_equal(own, time):
        return values
    result, names, brief = resample(own, values, time), listing(stream.names), max(2.5 * stream.period, 0.05)
    if not stream.moves:
        return result
    for edge, inward, outside in (0, 1, time < own[0]), (-1, -1, time > own[-1]):
        if not outside.any():
            continue
        inner = edge + inward * int(np.clip(0.05 / stream.period, 1, len(own) - 1))
        slope = (values[inner] - values[edge]) / (own[inner] - own[edge])
        lacking = np.abs(time[outside] - own[edge]).max()
        if lacking <= brief:
            result[outside] += np.outer(time[outside] - own[edge], slope)
        elif np.abs(slope).max() * min(lacking, 0.5) < 2 * _AT_REST:
            log.notes.append(
                f"{names}: held at rest for the {lacking:.3g} s at the {'end' if edge else 'start'} that "
                f"have no sample."
            )
        else:
            raise InputError(
                f"The {'last' if edge else 'first'} {lacking:.3g} s have no sample of {names}, though it "
                f"moves there. "
                f"Record all joints throughout, or give --window "
                f"{own[0] - origin:.4g}:{own[-1] - origin:.4g}."
            )
    for gap in np.flatnonzero(np.diff(own) > max(4 * brief, 0.5)):
        passed = np.abs(values[gap + 1] - values[gap]).max()
        if passed > 5 * _AT_REST and np.ptp(np.searchsorted(time, own[gap : gap + 2])) > 2:
            raise InputError(
                f"It has no sample of {names} from {own[gap] - origin:.4g} to {own[gap + 1] - origin:.4g} "
                f"s, while that "
                f"moves by {passed:.2g} and other joints go on. Record it throughout, or take a --window "
                f"beside that."
            )
    return result


def _hold(stream: _Stream, time: np.ndarray) -> np.ndarray:
    """Return a gripper's values on the clock. It may publish only when it acts."""
    silent = np.flatnonzero(np.diff(stream.time) > SILENCE)
    waking = stream.time[silent + 1] - min(stream.period, SILENCE) / 2
    own = np.insert(stream.time, silent + 1, waking)
    return resample(own, np.insert(stream.values, silent + 1, stream.values[silent], axis=0), time)


def _rate(log: Log, kind: str, name: str, stream: _Stream, time: np.ndarray) -> np.ndarray | None:
    """Return a joint's velocity, effort or acceleration on the clock, if few of its samples lack it."""
    series = log.values[kind][name][stream.rows]
    if not (present := np.abs(series) < _ABSURD).any():
        return None
    if present[:-1].sum() >= 0.8 * (len(series) - 1):  # nothing acts after the last sample
        return np.interp(time, stream.time[present], series[present])
    log.notes.append(f"The {kind} of {name} is NaN or empty at {_places(log, ~present, stream.rows)}.")
    return None
