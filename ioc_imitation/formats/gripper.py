"""Which recorded signal is the gripper's."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..errors import InputError
from ..systems import Robot, System
from .columns import kind_of, words_of
from .labels import find, fold
from .options import ReadOptions
from .samples import listing

_COMMANDED = {"cmd", "command", "commanded", "action", "actions", "target", "desired", "goal", "setpoint"}


def gripper_labels(labels: Iterable[str], system: System, options: ReadOptions) -> list[str]:
    """Return those of the labels, which no joint has taken, that may be a gripper's opening."""
    labels, wanted = list(labels), options.gripper
    if not isinstance(system, Robot) or wanted == "none":
        return []
    if wanted is not None:
        return [] if (column := find(labels, wanted)) is None else [labels[column]]
    found = [
        label
        for label in labels
        if ("gripper" in fold(label) or {"finger", "jaw"} & words_of(label))
        and kind_of(words_of(label)) in (None, "position")
        and not words_of(label) & {"next", "current", "load", "temperature"}
        and not any(fold(joint) in fold(label) for joint in (*system.locked, *system.mimics))
    ]
    found = _measured(found)
    side = fold((options.position or "").partition("{")[0])  # of two arms, the one that was chosen
    return [label for label in found if fold(label).startswith(side)] or found


def _measured(labels: list[str]) -> list[str]:
    """Leave out commands, if there is anything else."""
    return [label for label in labels if not words_of(label) & _COMMANDED] or labels


def choose_gripper(candidates: Mapping[str, np.ndarray], wanted: str | None) -> list[str]:
    """Return the signals that are the gripper, such as its two fingers; the first stands for all."""
    moving = [name for name in _measured(list(candidates)) if _moves(candidates[name])]
    if wanted == "none" or (wanted is None and not moving):
        return []
    named = None if wanted is None else find(list(candidates), wanted)
    if wanted is not None and named is None:
        raise InputError(f"It has no joint or column {wanted!r}. Name the gripper's, or give --gripper none.")
    first = moving[0] if named is None else list(candidates)[named]
    alike = [
        name
        for name in moving
        if name != first
        and first in moving
        and abs(np.corrcoef(candidates[first], candidates[name])[0, 1]) > 0.8
    ]
    if wanted is None and len(alike) + 1 < len(moving):
        raise InputError(
            f"The gripper could be {listing(moving)}. Choose, as in --gripper '{first}' or --gripper none."
        )
    return [first, *alike]


def _moves(series: np.ndarray) -> bool:
    # White noise spans up to 9 standard deviations, and its median second difference is 1.65 of them.
    noise = 6 * np.median(np.abs(np.diff(series, 2))) if len(series) > 10 else 0.0
    return bool(np.ptp(series) > max(1e-3, noise))
