"""Quick checks for what would silently spoil a result: wrong units, no motion, a model that does not fit.

Each check allows for the recording's own noise, and for the way a coarse simulation steps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..motions import Demonstration
from ..systems import Robot, System
from ..systems.chains import angle_names
from .efforts import effort_limits, effort_residuals, moving_sums, near_effort_limits, rms, window_length
from .matching import STILL
from .smoothing import white_noise

DISAGREEMENT = 0.35
"""Positions and their rates disagree plainly when they differ, beyond noise, by this share of their size."""

EFFORT_DISAGREEMENT = 0.55
"""The same for efforts, where a good model of real hardware leaves up to half unexplained."""

FEWEST_SAMPLES = 8
"""Shorter recordings say too little about their own derivatives to be compared with them."""

MOST_TURNS = 3
"""An angle beyond this many turns, on a joint without limits, is taken for degrees."""


@dataclass(frozen=True)
class Finding:
    """Something wrong with a recording; `fatal` if its positions alone cannot give a right answer.

    The kinds are: degrees, clock, still, limits, speed, gap, jumps, velocities, efforts, passive,
    strength.
    """

    kind: str
    text: str
    fatal: bool = False


def check(system: System, demonstrations: Sequence[Demonstration]) -> tuple[list[Demonstration], list[str]]:
    """Return matched demonstrations without the velocities and efforts that are wrong, and what was found.

    Raises:
        InputError: if positions alone cannot give a right answer.
    """
    checked, findings = examine(system, demonstrations)
    said = []
    for each, found in zip(checked, findings, strict=True):
        for finding in found:
            if finding.fatal:
                raise InputError(f"{each.source}: {finding.text}")
            said.append(f"{each.source}: {finding.text}")
    return checked, said


def examine(
    system: System, demonstrations: Sequence[Demonstration]
) -> tuple[list[Demonstration], list[list[Finding]]]:
    """Do as `check` does, but return each demonstration's findings, the fatal ones too."""
    # A point mass that starts at its goal rightly stays there; an arm at rest is a wrong file.
    may_rest = not isinstance(system, Robot) and any(_moves(system, each) for each in demonstrations)
    strained = near_effort_limits(system, demonstrations)
    results = [
        _examine(system, each, may_rest, near) for each, near in zip(demonstrations, strained, strict=True)
    ]
    return [sound for sound, _ in results], [findings for _, findings in results]


def _examine(
    system: System, demonstration: Demonstration, may_rest: bool, strained: bool
) -> tuple[Demonstration, list[Finding]]:
    if isinstance(system, Robot) and (finding := _jumps(system, demonstration)):
        return demonstration, [finding]
    if not _moves(system, demonstration):
        extent = np.ptp(demonstration.positions, axis=0).max()
        text = f"It never moves: its positions stay within {extent:.2g}. Check the file and any --window."
        return demonstration, [] if may_rest else [Finding("still", text, fatal=True)]
    noise = white_noise(demonstration.positions)
    findings = list(_against_limits(system, demonstration, noise))
    if any(finding.kind == "degrees" for finding in findings):
        return demonstration, findings
    findings += _sampling(system, demonstration, noise)
    if len(demonstration.time) < FEWEST_SAMPLES:
        return demonstration, findings
    if isinstance(system, Robot):
        if finding := _against_velocities(system, demonstration):
            findings.append(finding)
            demonstration = replace(demonstration, velocities=None)
        findings += _against_rigid_body(system, demonstration)
        findings += _against_effort_limits(system, demonstration) if strained else ()
    elif finding := _against_dynamics(system, demonstration):
        findings.append(finding)
    if any(finding.kind == "efforts" for finding in findings):
        demonstration = replace(demonstration, controls=None)
    return demonstration, findings


def _is_slight(robot: Robot, extent: np.ndarray) -> bool:
    angles = angle_names(robot)
    return bool((extent < [0.05 if name in angles else 0.005 for name in robot.joints]).all())


def _moves(system: System, demonstration: Demonstration) -> bool:
    positions = demonstration.positions
    extent, steps = np.ptp(positions, axis=0), np.diff(positions, axis=0)
    moves = extent > (STILL if isinstance(system, Robot) else 0)
    if len(positions) >= 30:
        # Under white noise alone the means of ten parts vary by the noise over their length; well above
        # that is motion.
        edges = np.arange(11) * len(positions) // 10
        means = np.add.reduceat(positions, edges[:-1]) / np.diff(edges)[:, None]
        noise = rms(steps) ** 2 / 2
        moves &= (means.var(0, ddof=1) * len(positions) / 10 > 3.5 * noise) | (
            positions.var(0) > 1.65 * noise
        )
    if isinstance(system, Robot) and _is_slight(system, extent):
        steady = np.mean(steps[1:] * steps[:-1] < 0, axis=0) < 0.1 if len(steps) > 1 else True
        moves &= steady | (extent > 20 * rms(steps))  # not jitter
    return bool(moves.any())


def _jumps(robot: Robot, demonstration: Demonstration) -> Finding | None:
    """Find samples that leap away and straight back, far beyond the noise and faster than an arm can."""
    time, positions = demonstration.time, demonstration.positions
    steps = np.diff(positions, axis=0)
    fast = np.abs(steps) > np.maximum(0.05, 10 * np.diff(time)[:, None])
    if len(time) < 30 or not fast.any():
        return None
    # Two streams that take turns agree with themselves at every second sample.
    calm = np.minimum(*(np.quantile(np.abs(each), 0.25, axis=0) for each in (steps, steps[1:] + steps[:-1])))
    leaps = fast & (np.abs(steps) > np.maximum(30 * calm, 0.1 * np.ptp(positions, axis=0).max()))
    spikes = leaps[1:] & leaps[:-1] & (steps[1:] * steps[:-1] < 0)
    joint = int(spikes.sum(0).argmax())
    if len(rows := np.flatnonzero(spikes[:, joint])) < 3:
        return None
    text = (
        f"{robot.joints[joint]} jumps away and straight back {len(rows)} times, first by "
        f"{abs(steps[rows[0], joint]):.2g} at {time[rows[0] + 1]:.3g} s. Either two sources publish "
        "these joints, such as two robots or a joint_state_publisher beside the driver, or the sensor drops "
        "out. Record one source a topic, or remove those samples."
    )
    return Finding("jumps", text, fatal=True)


def _against_limits(system: System, demonstration: Demonstration, noise: np.ndarray) -> Iterator[Finding]:
    positions, names = demonstration.positions, system.position_names
    low, high = system.lower[: len(names)], system.upper[: len(names)]
    least, most = positions.min(axis=0), positions.max(axis=0)
    excess = np.maximum(low - least, most - high)
    hard = system.hard_limits if isinstance(system, Robot) else (low, high)
    far = np.maximum(hard[0] - least, most - hard[1]) > 0.05 * (most - least) + 6 * noise + 0.01
    turning = angle_names(system) if isinstance(system, Robot) else ()
    angles = np.array([name in turning for name in names])
    size = np.maximum(-least, most)
    spun = np.isinf(high - low) & (size > 2 * np.pi * MOST_TURNS) & (size <= 1080)
    fits_in_degrees = np.maximum(low - np.radians(least), np.radians(most) - high) < 0.1
    suspect = angles & (spun | (far & (size > 7)))
    normalised = size[angles].max(initial=0) <= 100 and np.isfinite(high - low)[suspect].all()
    if suspect.any() and not demonstration.unit_known and (fits_in_degrees[angles].all() or normalised):
        worst = int(np.argmax(suspect * size))
        other = " or LeRobot's -100 to 100" * bool(normalised)
        yield Finding(
            "degrees",
            f"{names[worst]} reaches {size[worst]:.4g}, which looks like degrees{other}. Say which it "
            f"is with --angle-unit deg{', normalised' * bool(normalised)} or rad.",
            fatal=True,
        )
        return
    for joint in np.flatnonzero(far | (excess > 6 * noise + 1e-3)):
        advice = "Check the robot, the units and the order of the joints, or widen the limits."
        yield Finding(
            "limits",
            f"{names[joint]} goes from {least[joint]:.4g} to {most[joint]:.4g}, outside its limits of "
            f"{low[joint]:.4g} to {high[joint]:.4g}. "
            + (advice if far[joint] else "The mimic stays within them."),
            fatal=bool(far[joint]),
        )


def _sampling(system: System, demonstration: Demonstration, noise: np.ndarray) -> Iterator[Finding]:
    time, positions = demonstration.time, demonstration.positions
    steps = np.diff(time)
    if (gaps := steps > max(10 * np.median(steps), 0.05)).any():
        yield Finding(
            "gap",
            f"It has {gaps.sum()} gap{'s' * int(gaps.sum() > 1)}, the longest of {steps.max():.3g} s at "
            f"{time[np.argmax(steps)]:.3g} s. The motion there is inferred from the samples around it.",
        )
    if not isinstance(system, Robot):
        return
    extent = np.ptp(positions, axis=0)
    if _is_slight(system, extent):
        yield Finding(
            "still", f"It hardly moves: by {extent.max():.2g} at most. Check the file and the angle unit."
        )
    span = min(window_length(time), len(time) - 1)
    travel = np.abs(positions[span:] - positions[:-span]) - 8 * noise
    speeds = (travel / (time[span:] - time[:-span])[:, None]).max(axis=0)
    for name, speed, limit in zip(system.joints, speeds, system.upper[len(speeds) :], strict=False):
        if speed > 1.05 * limit:
            unit = system.unit(f"{name}.velocity")
            yield Finding(
                "speed",
                f"{name} reaches {speed:.3g} {unit}, over its limit of {limit:.3g}. Check the clock and the "
                "limit; the mimic stays within it.",
            )


def _unexplained(
    demonstration: Demonstration, early: np.ndarray, late: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compare changes of position with the integral of rates given at the start and the end of each step.

    Returns:
        For each coordinate, whether they disagree, and how many times the changes the integral is.
    """
    time, positions = demonstration.time, demonstration.positions
    span, steps = window_length(time), np.diff(time)[:, None]
    usable = steps <= 10 * np.median(steps)
    changes = moving_sums(usable * np.diff(positions, axis=0), span)
    integrals = [moving_sums(usable * steps * rates, span) for rates in (early, (early + late) / 2, late)]
    residual = np.min([rms(integral - changes) for integral in integrals], axis=0)
    noise = np.sqrt(2) * white_noise(positions) + np.sqrt(span) * np.median(steps) * white_noise(early)
    size = np.maximum(rms(changes), 0.1 * rms(changes).max())
    ratio = np.sum(integrals[1] * changes, axis=0) / (np.sum(changes**2, axis=0) + 1e-300)
    return residual > DISAGREEMENT * size + 2.5 * noise, ratio


def _against_velocities(robot: Robot, demonstration: Demonstration) -> Finding | None:
    if (velocities := demonstration.velocities) is None:
        return None
    wrong, ratios = _unexplained(demonstration, velocities[:-1], velocities[1:])
    if not wrong.any():
        return None
    joint = int(np.argmax(wrong * (1 + np.ptp(demonstration.positions, axis=0))))
    name, ratio = robot.joints[joint], ratios[joint]
    if name in angle_names(robot) and abs(np.degrees(ratio) - 1) < 0.1 and not demonstration.unit_known:
        text = (
            f"{name} changes 57 times as fast as its velocity says, so its position looks like degrees. "
            "Read the positions alone, with --position and --angle-unit deg."
        )
        return Finding("degrees", text, fatal=True)
    if abs(ratio / 1000 - 1) < 0.1:
        text = (
            f"{name} changes 1000 times as slowly as its velocity says, so the clock may count milliseconds. "
            "Give --time-unit ms or, if the velocities are wrong, read the positions alone with --position."
        )
        return Finding("clock", text, fatal=True)
    return Finding(
        "velocities",
        f"The velocities disagree with the positions (those of {name} are {ratio:.2g} times what the "
        "positions imply), and are not used. Check their unit and the clock's.",
    )


def _against_dynamics(system: System, demonstration: Demonstration) -> Finding | None:
    if (controls := demonstration.controls) is None:
        return None
    time, states = demonstration.time, demonstration.positions
    early = system.rates(np.hstack([states[:-1], controls[:-1]]), time[:-1])
    late = system.rates(np.hstack([states[1:], controls[:-1]]), time[1:])
    wrong = _unexplained(demonstration, early, late)[0]
    if not wrong.any():
        return None
    name = system.state_names[int(np.argmax(wrong))]
    return Finding(
        "efforts", f"The controls do not explain how {name} changes, and are not used. Check the model."
    )


def _against_rigid_body(robot: Robot, demonstration: Demonstration) -> Iterator[Finding]:
    passive = ~robot.selection.any(axis=1)
    if robot.drive != "effort" or (demonstration.controls is None and not passive.any()):
        return
    residual, size, noise = effort_residuals(robot, demonstration)
    excess = residual - EFFORT_DISAGREEMENT * size - 1e-9
    wrong = excess > (3 * noise() if (excess > 0).any() else 0)
    for kind, joints in ("efforts", wrong & ~passive), ("passive", wrong & passive):
        if not joints.any() or (kind == "efforts" and demonstration.controls is None):
            continue
        joint = int(np.argmax(joints * residual))
        name = robot.joints[joint]
        amount = f"{residual[joint]:.2g} {robot.unit(f'{name}.effort')} RMS"
        if kind == "efforts":
            text = (
                f"The torques disagree with the model, by {amount} at {name}, and are not used. Check the "
                "URDF's inertias, any payload, and whether the torques include gravity."
            )
        else:
            text = (
                f"{name} is passive, but this motion needs {amount} there, so it disagrees with the model. "
                "Check --actuated and the URDF's inertias."
            )
        yield Finding(kind, text, fatal=kind == "passive")


def _against_effort_limits(robot: Robot, demonstration: Demonstration) -> Iterator[Finding]:
    limits = effort_limits(robot)
    needed, _, noise = effort_residuals(robot, replace(demonstration, controls=None))
    overload = (needed - 3 * noise()) / limits
    if overload.max() > 1 + EFFORT_DISAGREEMENT:
        joint = int(overload.argmax())
        name = robot.joints[joint]
        yield Finding(
            "strength",
            f"This motion needs {needed[joint]:.2g} {robot.unit(f'{name}.effort')} RMS at {name}, whose "
            f"effort limit is {limits[joint]:.3g}, so the model cannot make it. Check the clock and masses; "
            'if the limit is an exporter\'s placeholder, give the true one, or effort="0" for none.',
            fatal=True,
        )
