"""From a recorder's samples to finite values on one rising clock."""

import numpy as np

from ..errors import InputError
from .samples import Samples, listing

REORDERING = 0.1
"""Messages that arrive up to this many seconds out of order are sorted; more is a clock that jumped."""


def repair(samples: Samples, angles: set[str]) -> tuple[np.ndarray, dict[str, dict[str, np.ndarray]]]:
    """Return the clock and the values on it, adding to the notes. `angles` are the joints that turn."""
    positions = samples.values["position"]
    filled = np.any(
        [~np.isnan(series) for kind in samples.values.values() for series in kind.values()], axis=0
    )
    if not samples.sparse:
        _refuse_holes(samples, filled)
    rows: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    for joint, series in positions.items():
        present = np.flatnonzero(~np.isnan(series))
        known = next((kept for had, kept in rows.values() if np.array_equal(had, present)), None)
        rows[joint] = (present, _rising(samples, present) if known is None else known)
    kept = {joint: each for joint, (_, each) in rows.items() if len(each)}
    if not kept:
        raise InputError("It has no positions. Record the joints' positions.")
    time = samples.time[max(kept.values(), key=len)]
    if any(not np.array_equal(samples.time[each], time) for each in kept.values()):
        samples.notes.append(
            "The joints were recorded at different times, and are interpolated onto one clock."
        )
        for joint, each in kept.items():
            if np.ptp(positions[joint][each]) > 1e-3:  # a joint that stands still is known beyond its samples
                time = time[(time >= samples.time[each[0]]) & (time <= samples.time[each[-1]])]
        if len(time) < 2:
            raise InputError("Its joints were not recorded over the same time. Record them together.")
    values: dict[str, dict[str, np.ndarray]] = {kind: {} for kind in samples.values}
    wrapped = []
    for kind, by_joint in samples.values.items():
        for joint, series in by_joint.items():
            each = kept.get(joint, max(kept.values(), key=len))
            each = each[~np.isnan(series[each])]
            if not len(each) or (kind != "position" and 2 * len(each) < len(kept.get(joint, time))):
                continue
            series = series[each]
            if not np.abs(series).max() < 1e12:
                where = samples.place(int(each[np.argmax(np.abs(series))]))
                raise InputError(f"The {kind} of {joint} at {where} is infinite or absurd. Remove that row.")
            if kind == "position" and joint in angles and _wraps(series):
                series = np.unwrap(series)
                wrapped.append(joint)
            own = samples.time[each]
            values[kind][joint] = series if np.array_equal(own, time) else np.interp(time, own, series)
    if wrapped:
        samples.notes.append(f"Jumps of a whole turn were removed from {listing(wrapped)}.")
    return time - time[0], values


def _wraps(angles: np.ndarray) -> bool:
    """Angles that were wrapped stay within one turn, and cross most of it in a step."""
    return bool(np.ptp(angles) < 2 * np.pi + 0.01 and (np.abs(np.diff(angles)) > 1.4 * np.pi).any())


def _refuse_holes(samples: Samples, filled: np.ndarray) -> None:
    for kind, by_joint in samples.values.items():
        for joint, series in by_joint.items():
            holes = np.isnan(series) & (filled | (kind == "position"))
            if kind in ("effort", "acceleration"):
                holes[-1] = False  # nothing acts after the last sample
            if holes.any() and (kind == "position" or not np.isnan(series).all()):
                raise InputError(
                    f"The {kind} of {joint} at {samples.place(int(np.argmax(holes)))} is NaN or empty. "
                    "Fill it in or remove that row"
                    + ", or read positions alone with --position" * (kind != "position")
                    + "."
                )


def _rising(samples: Samples, rows: np.ndarray) -> np.ndarray:
    """Return the rows in order of time, with the first of each repeated stamp."""
    time = samples.time[rows]
    late = np.maximum.accumulate(time) - time > (REORDERING if samples.sparse else 0)
    if late.any():
        row = int(np.argmax(late))
        raise InputError(
            f"The clock runs backwards at {samples.place(int(rows[row]))} ({time[row - 1]:g} s, then "
            f"{time[row]:g} s). Sort the samples by time, or split the recording there."
        )
    first = np.unique(time, return_index=True)[1]
    if len(first) == 1 < len(rows):
        raise InputError("Its clock stands still. Choose another time column with --time, or record one.")
    note = f"{len(rows) - len(first)} samples repeat a time stamp and were left out."
    if len(first) < len(rows) and note not in samples.notes:
        samples.notes.append(note)
    return rows[first]
