"""From a recorder's samples to finite values on one rising clock."""

import numpy as np

from ..errors import InputError
from ..motions import resample
from .poses import AXES, continuous
from .samples import Log, listing

REORDERING = 0.1
"""Messages that arrive up to this many seconds out of order are sorted; more is a clock that jumped."""


def repair(
    log: Log, angles: set[str], fingers: list[str]
) -> tuple[np.ndarray, dict[str, dict[str, np.ndarray]]]:
    """Return the clock and the values on it, adding to the notes. `angles` are the joints that turn."""
    extras = {kind: log.values.pop(kind, {}) for kind in ("gripper", "pose")}
    positions = log.values.get("position") or {"hand": extras["pose"]["hand.x"]}
    filled = np.any([~np.isnan(series) for kind in log.values.values() for series in kind.values()], axis=0)
    if not log.sparse:
        _refuse_holes(log, filled)
    rows: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    for joint, series in positions.items():
        present = np.flatnonzero(~np.isnan(series))
        known = next((kept for had, kept in rows.values() if np.array_equal(had, present)), None)
        rows[joint] = (present, _rising(log, present) if known is None else known)
    kept = {joint: each for joint, (_, each) in rows.items() if len(each)}
    if not kept:
        raise InputError("It has no positions. Record the joints' positions.")
    time = log.time[max(kept.values(), key=len)]
    if any(not np.array_equal(log.time[each], time) for each in kept.values()):
        log.notes.append("The joints were recorded at different times, and are interpolated onto one clock.")
        for joint, each in kept.items():
            if np.ptp(positions[joint][each]) > 1e-3 and joint not in fingers:
                time = time[(time >= log.time[each[0]]) & (time <= log.time[each[-1]])]
        if len(time) < 2:
            raise InputError("Its joints were not recorded over the same time. Record them together.")
    values: dict[str, dict[str, np.ndarray]] = {kind: {} for kind in log.values}
    wrapped = []
    for kind, by_joint in log.values.items():
        for joint, series in by_joint.items():
            each = kept.get(joint, max(kept.values(), key=len))
            each = each[~np.isnan(series[each])]
            if not len(each) or (kind != "position" and 2 * len(each) < len(kept.get(joint, time))):
                continue
            series = series[each]
            if not np.abs(series).max() < 1e12:
                where = log.place(int(each[np.argmax(np.abs(series))]))
                raise InputError(f"The {kind} of {joint} at {where} is infinite or absurd. Remove that row.")
            if kind == "position" and joint in angles and _wraps(series):
                series = np.unwrap(series)
                wrapped.append(joint)
            own = log.time[each]
            values[kind][joint] = series if np.array_equal(own, time) else np.interp(time, own, series)
    values |= {"gripper": {}, "pose": {}}
    for name, series in extras["gripper"].items():
        if len(each := _rising(log, np.flatnonzero(np.isfinite(series)))):
            values["gripper"][name] = np.interp(time, log.time[each], series[each])
    for name in dict.fromkeys(key.rpartition(".")[0] for key in extras["pose"]):
        poses = np.column_stack(
            [extras["pose"][key] for axis in AXES if (key := f"{name}.{axis}") in extras["pose"]]
        )
        seen = np.isfinite(poses).all(1) & (poses[:, 3:].any(1) | (poses.shape[1] == 3))
        if len(each := _rising(log, np.flatnonzero(seen))):
            values["pose"][name] = continuous(resample(log.time[each], continuous(poses[each]), time))
    if wrapped:
        log.notes.append(f"Jumps of a whole turn were removed from {listing(wrapped)}.")
    return time - time[0], values


def _wraps(angles: np.ndarray) -> bool:
    """Angles that were wrapped stay within one turn, and cross most of it in a step."""
    return bool(np.ptp(angles) < 2 * np.pi + 0.01 and (np.abs(np.diff(angles)) > 1.4 * np.pi).any())


def _refuse_holes(log: Log, filled: np.ndarray) -> None:
    for kind, by_joint in log.values.items():
        for joint, series in by_joint.items():
            holes = np.isnan(series) & (filled | (kind == "position"))
            if kind in ("effort", "acceleration"):
                holes[-1] = False  # nothing acts after the last sample
            if holes.any() and (kind == "position" or not np.isnan(series).all()):
                raise InputError(
                    f"The {kind} of {joint} at {log.place(int(np.argmax(holes)))} is NaN or empty. "
                    "Fill it in or remove that row"
                    + ", or read positions alone with --position" * (kind != "position")
                    + "."
                )


def _rising(log: Log, rows: np.ndarray) -> np.ndarray:
    """Return the rows in order of time, with the first of each repeated stamp."""
    time = log.time[rows]
    late = np.maximum.accumulate(time) - time > (REORDERING if log.sparse else 0)
    if late.any():
        row = int(np.argmax(late))
        raise InputError(
            f"The clock runs backwards at {log.place(int(rows[row]))} ({time[row - 1]:g} s, then "
            f"{time[row]:g} s). Sort the samples by time, or split the recording there."
        )
    first = np.unique(time, return_index=True)[1]
    if len(first) == 1 < len(rows):
        raise InputError("Its clock stands still. Choose another time column with --time, or record one.")
    note = f"{len(rows) - len(first)} samples repeat a time stamp and were left out."
    if len(first) < len(rows) and note not in log.notes:
        log.notes.append(note)
    return rows[first]
