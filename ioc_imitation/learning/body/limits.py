"""Limits of speed and torque: those that were given, and those that the demonstrations plainly ride.

A ride is a plateau at a motion's peak. A cost alone makes plateaus too, but at a height that goes with the
distance. So a limit takes two rides at one height over different distances, and no plateau below them.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from ...demonstrations.smoothing import white_noise
from ...demonstrations.task import ALIKE, Task
from ...planning.limits import JointBounds
from ...systems import Robot, System
from .findings import Change, Finding

TOP, FLAT = 0.15, 0.03
"""Within the first share of a peak's height, a plateau sags by less than the second; a bell by 0.07."""

CLIFF = 15
"""Beside a plateau of torque it falls by so many times its noise band; beside a bell, by 13 at most."""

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


def given_limits(robot: System, limits: JointBounds | None) -> Finding:
    """Return the robot within those of these limits that a URDF could have stated."""
    if limits is None or not isinstance(robot, Robot):
        return Finding(robot)
    changes = {}
    for name, (low, high) in limits.bounds.items():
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


def top_speeds(task: Task, ridden: Collection[str] | None = None) -> Finding:
    """Return it with each joint's highest speed as its limit, or only with those known to be `ridden`."""

    def find(peaks: list[_Peak], units: Mapping[str, str]) -> Levels:
        tops = _tops(peaks, units)
        return tops if ridden is None else _shared({each: tops[each] for each in ridden}, peaks, units)

    return _below_its_own(task, find, ("velocity",))


def _below_its_own(
    task: Task, find: Callable[[list[_Peak], Mapping[str, str]], Levels], kinds: Sequence[str]
) -> Finding:
    robot, changes = task.system, {}
    if not isinstance(robot, Robot) or len(task.demonstrations) < 2:
        return Finding(robot)
    speeds = robot.upper[len(robot.joints) : 2 * len(robot.joints)]
    for kind in kinds:
        stated, peaks = (speeds, _speed_peaks) if kind == "velocity" else (robot.effort_limits, _torque_peaks)
        units = {joint: robot.unit(f"{joint}.{kind}") for joint in robot.joints}
        for joint, (height, width) in find(list(peaks(task, robot)), units).items():
            if height < (1 - LEVEL) * (own := float(stated[robot.joints.index(joint)])):
                interval, source = (
                    [height - width, height + width],
                    "motion" if kind == "velocity" else "torques",
                )
                nominal = own if np.isfinite(own) else None
                changes[f"{joint}.max_{kind}"] = Change(height, nominal, interval, units[joint], source)
    return Finding.of(robot, changes)


def _tops(peaks: list[_Peak], units: Mapping[str, str]) -> Levels:
    """Smoothing blurs the height of a sharp peak, so broad ones near it speak for it."""
    found = {}
    for joint in units:
        own = [each for each in peaks if each.joint == joint]
        highest = max(each.height for each in own)
        broad = [each for each in own if np.isfinite(each.sag) and each.is_at(highest, TOP)]
        if broad:
            found[joint] = _level(_level_with(max(broad, key=lambda each: each.height), peaks, units))
        elif highest:
            found[joint] = highest, 3 * LEVEL * highest
    return found


def _level_with(top: _Peak, peaks: list[_Peak], units: Mapping[str, str]) -> list[_Peak]:
    """Return the broad peaks of the same height."""
    alike = [each for each in peaks if np.isfinite(each.sag) and units[each.joint] == units[top.joint]]
    return [each for each in alike if each.is_at(top.height, LEVEL / 2)]


def _level(rides: list[_Peak]) -> tuple[float, float]:
    heights, doubts = np.array([[each.height, each.doubt] for each in rides]).T
    weights = 1 / (doubts + 2e-3 * heights) ** 2
    return float(np.average(heights, weights=weights)), float(
        max(1.645 / np.sqrt(weights.sum()), heights.std())
    )


def _highest(peaks: list[_Peak], joint: str) -> float:
    return max((each.height for each in peaks if each.joint == joint), default=0.0)


def _plain(peaks: list[_Peak], units: Mapping[str, str]) -> Levels:
    flat = [each for each in peaks if np.hypot(each.sag, each.sag_doubt) < FLAT]
    cruising = {each.joint for each in flat if each.height < (1 - 3 * LEVEL) * _highest(peaks, each.joint)}
    flat, others = ([each for each in some if each.joint not in cruising] for some in (flat, peaks))
    found = {}
    for joint in dict.fromkeys(each.joint for each in flat):
        surest = min((each for each in flat if each.joint == joint), key=lambda each: each.doubt)
        rides = [each for each in flat if each.is_at(surest.height) and units[each.joint] == units[joint]]
        # A short ride is too noisy to look flat, but its height is known.
        travels = np.array([each.travel for each in rides + _level_with(surest, others, units)])
        if len(rides) > 1 and np.ptp(travels) > ALIKE * travels.max():
            found[joint] = _level(rides)
    return _shared(found, peaks, units)


def _shared(ridden: Levels, peaks: list[_Peak], units: Mapping[str, str]) -> Levels:
    """A limit also holds for a joint that just reaches it; one that two joints ride, for all below it."""
    found = dict(ridden)
    for joint, (height, width) in ridden.items():
        alike = [each for each in units if units[each] == units[joint]]
        riders = sum(abs(ridden[each][0] / height - 1) < LEVEL for each in alike if each in ridden)
        least = 0.0 if riders > 1 else 1 - 3 * LEVEL
        sharing = [each for each in alike if least <= _highest(peaks, each) / height < 1 + 3 * LEVEL]
        found = dict.fromkeys(sharing, (height, width)) | found
    return found


def _speed_peaks(task: Task, robot: Robot) -> Iterator[_Peak]:
    for shown, smoothed in zip(task.demonstrations, task.curves, strict=True):
        time = shown.time - shown.time[0]
        columns = zip(robot.joints, shown.positions.T, smoothed.curve(time, 1).T, smoothed.noise, strict=True)
        for joint, positions, speeds, noise in columns:
            sign, peak, travel = (
                np.sign(speeds[np.abs(speeds).argmax()]),
                np.abs(speeds).max(),
                np.ptp(positions),
            )
            rows = _top(sign * speeds, (1 - TOP) * peak)
            rows = rows[(margin := round(0.15 * len(rows))) : len(rows) - margin]
            if len(rows) < FEWEST_SAMPLES or np.ptp(time[rows]) < SHORTEST * time[-1] or not travel:
                yield _Peak(joint, peak, 0.0, travel)
            else:
                height, doubt, sag, sag_doubt = _plateau(time[rows], sign * positions[rows], noise)
                yield _Peak(joint, height, doubt, travel, sag / peak, sag_doubt / peak)


def _torque_peaks(task: Task, robot: Robot) -> Iterator[_Peak]:
    """On a plateau a torque keeps within its noise of the peak, and as long again later is far below."""
    for shown, smoothed in zip(task.demonstrations, task.curves, strict=True):
        if shown.controls is None or robot.drive != "effort":
            continue
        q, v, a = (smoothed.curve(shown.time - shown.time[0], order) for order in range(3))
        misfits = np.median(np.abs(robot.efforts(q, v, a) @ robot.selection - shown.controls), 0)
        columns = zip(robot.actuated, shown.controls.T, white_noise(shown.controls), misfits, strict=True)
        for joint, torques, noise, misfit in columns:
            sizes, index = torques * np.sign(torques[np.abs(torques).argmax()]), robot.joints.index(joint)
            band = 3 * noise + 2e-3 * sizes.max()
            rows = _top(sizes, sizes.max() - 1.5 * band)
            beside = [each for each in (rows[0] - len(rows), rows[-1] + len(rows)) if 0 <= each < len(sizes)]
            height, doubt = sizes[rows].mean(), noise / np.sqrt(len(rows))
            flat = len(rows) > 2 and bool(beside) and sizes[beside].max() < height - CLIFF * band
            # Holding a weight is a plateau too, and torques that are not the model's show no limit.
            flat = flat and np.ptp(v[rows, index]) > 0.1 * np.abs(v[:, index]).max() and misfit < TOP * height
            yield _Peak(joint, height, doubt, np.ptp(q[:, index]), 0.0 if flat else np.inf)


def _top(curve: np.ndarray, least: float) -> np.ndarray:
    """Return the run of samples about the peak that are above `least`."""
    runs = np.cumsum(curve < least)
    return np.flatnonzero((runs == runs[curve.argmax()]) & (curve >= least))


def _plateau(time: np.ndarray, positions: np.ndarray, noise: float) -> list[float]:
    """Fit a parabola to the speed. Return its mean and its sag, each with its doubt."""
    half = np.ptp(time) / 2
    design = legendre.legvander((time - time[0]) / half - 1, 3) @ legendre.legint(np.eye(3), scl=half)
    design, values = design - design.mean(0), positions - positions.mean()
    fitted = (inverse := np.linalg.pinv(design)) @ values
    doubts = max(noise, np.std(values - design @ fitted)) * np.linalg.norm(inverse, axis=1)
    height = design[:, 0] @ values / (design[:, 0] @ design[:, 0])
    return [height, doubts[0], abs(fitted[1]) + 1.5 * abs(fitted[2]), 1.5 * doubts[2]]
