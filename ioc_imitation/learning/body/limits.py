"""Limits of speed and torque: those that were given, and those that the demonstrations plainly ride.

A ride is a plateau at a motion's peak. A cost alone makes plateaus too, but at a height that goes with the
distance. So a limit takes two rides at one height over different distances, and no plateau below them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from ...demonstrations.smoothing import smooth, white_noise
from ...demonstrations.task import ALIKE, Task
from ...systems import Robot
from .findings import Change, Finding

TOP, FLAT = 0.15, 0.03
"""Within the first share of a peak's height, a plateau sags by less than the second; a bell by 0.07."""

LEVEL = 0.02
"""Heights within this share are one limit."""

FEWEST_SAMPLES, SHORTEST = 6, 0.05
"""Of a plateau, and its share of the duration."""


Levels = dict[str, tuple[float, float]]
"""By joint, a limit and the half width of its interval."""


@dataclass(frozen=True)
class _Peak:
    """One joint's in one demonstration. `doubt` is the height's standard deviation; the sag is a share."""

    joint: str
    height: float
    doubt: float
    travel: float
    sag: float = np.inf
    sag_doubt: float = 0.0

    def is_at(self, height: float, share: float = LEVEL) -> bool:
        return abs(self.height - height) < share * height + 2 * self.doubt


def given_limits(robot: Robot, bounds: Mapping[str, tuple[float, float]]) -> Finding:
    """Return the robot within those of these bounds, by signal, that a URDF could have stated."""
    changes = {}
    for name, (low, high) in bounds.items():
        joint, _, kind = name.rpartition(".")
        index = robot.joints.index(joint)
        own = {
            "position": {"lower": low, "upper": high} if not robot.continuous[index] else {},
            "velocity": {"max_velocity": high},
            "effort": {"max_effort": min(high, robot.effort_limits[index])},
        }
        for key, value in own.get(kind, {}).items():
            if np.isfinite(value):
                changes[f"{joint}.{key}"] = Change(float(value), None, None, robot.unit(name), "given")
    return Finding.of(robot, changes)


def ridden_limits(task: Task) -> Finding:
    """Return the robot with the limits that its demonstrations plainly ride."""
    return _below_its_own(task, _plain, ("velocity", "effort"))


def possible_limits(task: Task) -> Finding:
    """Return it with a speed limit wherever a joint's highest peak may be a plateau, or is level with another."""
    return _below_its_own(task, _possible, ("velocity",))


def _below_its_own(
    task: Task, find: Callable[[list[_Peak], Mapping[str, str]], Levels], kinds: Sequence[str]
) -> Finding:
    robot, changes = task.system, {}
    if not isinstance(robot, Robot) or len(task.demonstrations) < 2:
        return Finding(robot)
    speeds = robot.upper[len(robot.joints) : 2 * len(robot.joints)]
    for kind in kinds:
        stated = speeds if kind == "velocity" else robot.effort_limits
        units = {joint: robot.unit(f"{joint}.{kind}") for joint in robot.joints}
        for joint, (height, width) in find(list(_peaks(task, robot, kind)), units).items():
            if height < (1 - LEVEL) * (own := float(stated[robot.joints.index(joint)])):
                interval, source = (
                    [height - width, height + width],
                    "motion" if kind == "velocity" else "torques",
                )
                nominal = own if np.isfinite(own) else None
                changes[f"{joint}.max_{kind}"] = Change(height, nominal, interval, units[joint], source)
    return Finding.of(robot, changes)


def _possible(peaks: list[_Peak], units: Mapping[str, str]) -> Levels:
    found, broad = {}, [each for each in peaks if np.isfinite(each.sag)]
    for joint in dict.fromkeys(each.joint for each in broad):
        top = max((each for each in broad if each.joint == joint), key=lambda each: each.height)
        level = [
            each for each in broad if units[each.joint] == units[joint] and each.is_at(top.height, LEVEL / 2)
        ]
        highest = max(each.height for each in peaks if each.joint == joint)
        if top.is_at(highest, TOP) and (len(level) > 1 or top.sag - top.sag_doubt < FLAT):
            found[joint] = _level(level)
    return found


def _level(rides: list[_Peak]) -> tuple[float, float]:
    heights, doubts = np.array([[each.height, each.doubt] for each in rides]).T
    weights = 1 / (doubts + 2e-3 * heights) ** 2
    return float(np.average(heights, weights=weights)), float(
        max(1.645 / np.sqrt(weights.sum()), heights.std())
    )


def _plain(peaks: list[_Peak], units: Mapping[str, str]) -> Levels:
    """A limit that two joints ride is taken for all."""
    tops = {
        joint: max((each.height for each in peaks if each.joint == joint), default=0.0) for joint in units
    }
    flat = [each for each in peaks if np.hypot(each.sag, each.sag_doubt) < FLAT]
    cruising = {each.joint for each in flat if each.height < (1 - 3 * LEVEL) * tops[each.joint]}
    found: dict[str, tuple[float, float]] = {}
    for joint in (each for each in units if each not in cruising):
        own = [each for each in flat if each.joint == joint]
        if not own:
            continue
        level = min(own, key=lambda each: each.doubt).height
        rides = [
            each
            for each in flat
            if each.is_at(level) and units[each.joint] == units[joint] and each.joint not in cruising
        ]
        travels = np.array([each.travel for each in rides])
        if np.ptp(travels) > ALIKE * travels.max():
            found[joint] = _level(rides)
            if len({each.joint for each in rides}) > 1:
                below = [
                    each
                    for each in units
                    if units[each] == units[joint] and tops[each] < (1 + 3 * LEVEL) * level
                ]
                found = dict.fromkeys(below, found[joint]) | found
    return found


def _peaks(task: Task, robot: Robot, kind: str) -> Iterator[_Peak]:
    for shown, smoothed in zip(task.demonstrations, task.curves, strict=True):
        time = shown.time - shown.time[0]
        speeds, travels = smoothed.curve(time, 1), np.ptp(shown.positions, axis=0)
        if kind == "velocity":
            joints, samples, curves, noise = robot.joints, shown.positions, speeds, smoothed.noise
        elif shown.controls is not None and robot.drive == "effort":
            joints, samples, noise = robot.actuated, shown.controls, white_noise(shown.controls)
            curves = smooth(time, samples).curve(time)
        else:
            continue
        for joint, values, curve, own in zip(joints, samples.T, curves.T, noise, strict=True):
            index, sign = robot.joints.index(joint), np.sign(curve[np.abs(curve).argmax()])
            peak = (sign * curve).max()
            rise = peak if kind == "velocity" else np.ptp(curve)
            rows = _top(sign * curve, peak - TOP * rise)
            # A joint that holds a weight, or cruises against friction, is on a plateau of torque too.
            pushes = kind == "velocity" or np.ptp(speeds[rows, index]) > 0.1 * np.abs(speeds[:, index]).max()
            if len(rows) < FEWEST_SAMPLES or np.ptp(time[rows]) < SHORTEST * time[-1] or not pushes:
                yield _Peak(joint, float(peak), 0.0, float(travels[index]))
                continue
            if (
                kind == "effort"
            ):  # torques that are not the model's, as without gravity, say nothing of its limit
                needed = robot.efforts(*(smoothed.curve(time[rows], order) for order in range(3)))[:, index]
                if abs(sign * needed.mean() - peak) > TOP * peak:
                    continue
            height, doubt, *sag = _plateau(
                time[rows], sign * values[rows], own, integrated=kind == "velocity"
            )
            yield _Peak(
                joint, height, doubt, float(travels[index]), *np.divide(sag, max(min(rise, height), 1e-12))
            )


def _top(curve: np.ndarray, least: float) -> np.ndarray:
    """Return the inner 70% of the run of samples about the peak that are above `least`."""
    runs = np.cumsum(curve < least)
    rows = np.flatnonzero((runs == runs[curve.argmax()]) & (curve >= least))
    margin = round(0.15 * len(rows))
    return rows[margin * (rows[0] > 0) : len(rows) - margin * (rows[-1] < len(curve) - 1)]


def _plateau(time: np.ndarray, values: np.ndarray, noise: float, *, integrated: bool) -> list[float]:
    """Fit a parabola to the samples, or to their rate. Return its mean and its sag, each with its doubt."""
    half = np.ptp(time) / 2
    series = legendre.legint(np.eye(3), scl=half) if integrated else np.eye(3)
    design = legendre.legvander((time - time[0]) / half - 1, len(series) - 1) @ series
    design -= design.mean(0) * integrated
    inverse, values = np.linalg.pinv(design), values - values.mean() * integrated
    fitted = inverse @ values
    scatter = max(noise, np.std(values - design @ fitted))
    doubts = scatter * np.linalg.norm(inverse, axis=1)
    height = design[:, 0] @ values / (design[:, 0] @ design[:, 0])
    return [float(height), doubts[0], abs(fitted[1]) + 1.5 * abs(fitted[2]), 1.5 * doubts[2]]
