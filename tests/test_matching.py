"""Matching recordings to a robot, and the checks that follow."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from robot_builders import LIMIT, chain, limb, swing, urdf
from scipy.signal import lfilter

from ioc_imitation import Demonstration, InputError, Robot, read_demonstration
from ioc_imitation.demonstrations.checks import check
from ioc_imitation.demonstrations.matching import match
from ioc_imitation.systems import BUILTIN_SYSTEMS

ARM = chain()
TRUE = Demonstration.from_motion(swing(ARM, 200, 0.02), 2)
TORSO = Robot(
    urdf(
        limb("torso", "base"),
        *(limb(f"{side}{n}", f"{side}{n - 1}" if n > 1 else "torso") for side in "lr" for n in (1, 2, 3)),
        limb("finger", "l3", extra=LIMIT.replace("-7", "0.1")),
    )
)


def moving(*names):
    return Demonstration(TRUE.time, np.sin(np.outer(TRUE.time, np.arange(1, len(names) + 1))), names=names)


def test_columns_are_put_in_the_robots_order():
    flipped = Demonstration(
        TRUE.time,
        TRUE.positions[:, ::-1],
        TRUE.velocities[:, ::-1],
        TRUE.controls[:, ::-1],
        ("elbow", "shoulder"),
    )
    system, (ordered,), notes = match(ARM, [flipped])
    assert system is ARM and not notes
    for field in ("positions", "velocities", "controls"):
        assert_array_equal(getattr(ordered, field), getattr(TRUE, field))
    with pytest.raises(InputError, match=r"`controls` has 1 columns. Give 2"):
        match(ARM, [replace(TRUE, controls=TRUE.controls[:, :1])])


def test_other_limbs_and_grippers_are_locked_and_said_so():
    arm = moving("l1", "l2", "l3")
    both = replace(
        arm, positions=np.c_[arm.positions, np.full(len(arm.time), 0.3)], names=(*arm.names, "torso")
    )
    robot, (matched,), notes = match(TORSO, [both])
    assert robot.joints == matched.names == arm.names
    assert robot.locked == {"torso": 0.3, "finger": 0.1, "r1": 0, "r2": 0, "r3": 0}
    assert "lack them: finger at 0.1, r1 at 0" in notes[0] and "never move: torso at 0.3" in notes[1]
    assert match(TORSO, [arm])[0].locked["torso"] == 0


@pytest.mark.parametrize(
    ("robot", "recorded", "lacking"),
    [
        (ARM, ["shoulder"], "elbow"),
        (ARM, ["elbow"], "shoulder"),
        (TORSO, ["l1", "l3"], "l2"),
        (TORSO, ["l1", "l2"], "l3"),
        (TORSO, ["l2", "l3"], "l1"),
    ],
)
def test_a_missing_joint_of_the_arm_is_refused(robot, recorded, lacking):
    with pytest.raises(InputError, match=f"no position of {lacking},.*--lock {lacking}=VALUE"):
        match(robot, [moving(*recorded)])
    assert match(robot.replace(locked={lacking: 0.5}), [moving(*recorded)])[0].joints == tuple(recorded)


def test_a_joint_of_the_arm_that_stands_still_stays_free():
    assert match(ARM, [replace(TRUE, positions=TRUE.positions * [1, 0])])[0] is ARM


def test_recordings_are_brought_onto_one_branch():
    turned = replace(TRUE, positions=TRUE.positions + np.array([2 * np.pi, 0]))
    _, (_, second), notes = match(chain(kind="continuous", extra=""), [TRUE, turned])
    assert_allclose(second.positions, TRUE.positions, atol=1e-14)
    assert "shoulder shifted" in notes[0]
    reported = replace(TRUE, positions=np.unwrap((TRUE.positions - 1.5) % (2 * np.pi), axis=0))
    narrow = chain(extra=LIMIT.replace("7", "3"))
    assert_allclose(match(narrow, [reported])[1][0].positions, TRUE.positions - 1.5, atol=1e-14)


def noisy(demonstration, seed, share=0.05):
    random = np.random.default_rng(seed)
    fields = {name: getattr(demonstration, name) for name in ("positions", "velocities", "controls")}
    return replace(
        demonstration,
        **{
            name: each + share * np.ptp(each, axis=0) * random.normal(size=each.shape)
            for name, each in fields.items()
            if each is not None
        },
    )


@pytest.mark.parametrize(
    ("robot", "positions", "cause"),
    [
        (ARM, np.degrees(TRUE.positions), "looks like degrees"),
        (chain(kind="continuous", extra=""), np.degrees(TRUE.positions), "looks like degrees"),
        (ARM, 0 * TRUE.positions + 1, "never moves"),
        (ARM, np.random.default_rng(0).normal(1, 0.01, TRUE.positions.shape), "never moves"),
        (chain(extra=LIMIT.replace("7", "0.5")), TRUE.positions, "outside its limits"),
        (ARM.replace(actuated=["elbow"]), TRUE.positions, "shoulder is passive"),
    ],
)
def test_it_stops_where_positions_cannot_give_a_right_answer(robot, positions, cause):
    with pytest.raises(InputError, match=cause):
        check(robot, [Demonstration(TRUE.time, positions)])


@pytest.mark.parametrize("seed", range(5))
def test_a_slight_motion_under_noise_is_told_from_a_filtered_sensor_at_rest(seed):
    noise = np.random.default_rng(seed).normal(0, 1e-3, TRUE.positions.shape)
    phase = np.linspace(0, 1, len(noise))[:, None]
    (note,) = check(ARM, [Demonstration(TRUE.time, noise + 0.035 * phase**2 * (3 - 2 * phase))])[1]
    assert "hardly moves" in note
    with pytest.raises(InputError, match="never moves"):
        check(ARM, [Demonstration(TRUE.time, lfilter([1], [1, -0.9], noise, axis=0))])


@pytest.mark.parametrize("factor", [0, -1, 3, 57.3])
@pytest.mark.parametrize(
    ("field", "other", "said"),
    [("velocities", "controls", "velocities"), ("controls", "velocities", "torques")],
)
def test_wrong_velocities_or_efforts_are_dropped(field, other, said, factor):
    (checked,), (finding,) = check(
        ARM, [noisy(replace(TRUE, **{field: factor * getattr(TRUE, field)}), 0, 0.002)]
    )
    assert getattr(checked, field) is None and getattr(checked, other) is not None
    assert f"The {said} disagree" in finding


def test_velocities_betray_a_wrong_unit_of_the_clock_or_of_the_positions():
    with pytest.raises(InputError, match="--time-unit ms"):
        check(ARM, [replace(TRUE, time=1000 * TRUE.time)])
    with pytest.raises(InputError, match="looks like degrees"):
        check(ARM, [replace(TRUE, velocities=np.radians(TRUE.velocities))])


def test_a_gap_is_reported_and_raises_no_other_alarm():
    rows = np.r_[:80, 120:201]
    gapped = Demonstration(TRUE.time[rows], TRUE.positions[rows], TRUE.velocities[rows], TRUE.controls[rows])
    (finding,) = check(ARM, [gapped])[1]
    assert "1 gap, the longest of 0.82 s" in finding


def test_noise_at_a_limit_is_no_alarm_but_wrong_controls_are():
    system, time = BUILTIN_SYSTEMS["ocp2"](), np.linspace(0, 1, 51)
    controls = np.where(time[:, None] < [0.6, 0.4], 0.3, 0)
    states = 1 - 1.5 * np.maximum([0.6, 0.4] - time[:, None], 0)
    for seed in range(50):
        assert check(system, [noisy(Demonstration(time, states, None, controls), seed)])[1] == []
    assert check(system, [Demonstration(time, states, None, -controls)])[0][0].controls is None


HARDWARE = {"position": "pos_meas{n}", "velocity": "vel_meas{n}", "effort": "tau_meas{n}"}


@pytest.mark.parametrize(
    ("model", "files", "actuated", "options", "seeds"),
    [
        ("arm-known-cost/arm.urdf", "demo*.csv", None, {}, 25),
        ("acrobot-plan/double_pendulum.urdf", "trajectory.csv", ["elbow"], {}, 3),
        ("acrobot-hardware/double_pendulum.urdf", "exp*.csv", ["elbow"], HARDWARE, 0),
        ("acrobot-hardware/double_pendulum.urdf", "exp*.csv", None, HARDWARE | {"window": (0, 5)}, 0),
        ("panda-kinesthetic/panda.urdf", "demo*.csv", None, {}, 0),
    ],
)
def test_sound_public_recordings_raise_no_alarm(data, model, files, actuated, options, seeds):
    robot = Robot.from_urdf(data / model, actuated=actuated)
    read = [read_demonstration(path, robot, **options) for path in (data / model).parent.glob(files)]
    robot, demonstrations, _ = match(robot, read)
    demonstrations += [noisy(each, seed) for seed in range(seeds) for each in demonstrations]
    assert check(robot, demonstrations)[1] == []
