"""Skills: learning stages and places, and solving for the whole task. Pinocchio measures the hand."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose

from benchmarks import skills as benchmark
from benchmarks.measuring import data_folder
from ioc_imitation import Cost, Demonstration, InputError, Limits, Robot, SolveError, imitate, learn
from ioc_imitation.cli import main
from ioc_imitation.experiments.picks import five_link_demonstrator, random_layout
from ioc_imitation.formats.writing import write_columns
from ioc_imitation.systems import BUILTIN_SYSTEMS

ARM = BUILTIN_SYSTEMS["five-link"]()
PERSON = five_link_demonstrator(ARM)
LAYOUT = {"box": np.array([0.45, 0.15, 0.02, 0, 0, 0.2]), "bin": np.array([0.4, -0.15, 0, 0, 0, 0])}
needs_data = pytest.mark.skipif(not data_folder(), reason="IOC_IMITATION_DATA is not set")


def poses(robot, positions):
    data, frame = robot.model.createData(), robot.model.getFrameId(robot.hand)
    rows = np.atleast_2d(positions)[:, : len(robot.joints)]
    found = []
    for row in rows:
        pin.framesForwardKinematics(robot.model, data, robot.configuration(row))
        found.append(data.oMf[frame].homogeneous)
    return np.array(found)


def hand_at(mimic, name):
    time = next(each.time for each in mimic.events if each.name == name)
    return poses(mimic.system, mimic.states[np.searchsorted(mimic.time, time)])[0]


def during(mimic, stage):
    begin, end = mimic.stages[stage]
    return poses(mimic.system, mimic.states[(mimic.time > begin - 1e-9) & (mimic.time < end + 1e-9)])


def tilts(path):
    return np.degrees(np.arccos(np.clip(path[:, 2, :3] @ path[0, 2, :3], -1, 1)))


def picks(count, *, varied=False, objects=False, names=("box", "bin"), seed=0):
    rng = np.random.default_rng(seed)
    layouts = [random_layout(rng, 0.42, names) if varied else LAYOUT for _ in range(count)]
    shown = [PERSON(layout, rng, f"pick{n}.csv") for n, layout in enumerate(layouts)]
    return shown if objects else [replace(each, objects={}) for each in shown]


def through(*postures, seconds=1.5, **more):
    """Return a recording of strokes of least jerk between some postures."""
    time = np.linspace(0, seconds * (len(postures) - 1), 60 * (len(postures) - 1) + 1)
    phases = np.clip(time[:, None] / seconds - np.arange(len(postures) - 1), 0, 1)
    positions = postures[0] + phases**3 * (10 - 15 * phases + 6 * phases**2) @ np.diff(postures, axis=0)
    return Demonstration(
        time, positions, names=ARM.joints[:5], **{key: each(time) for key, each in more.items()}
    )


@pytest.fixture(scope="module")
def estimate():
    return learn(ARM, picks(3))


@pytest.fixture(scope="module")
def skill(estimate):
    return estimate.cost


def test_the_summary_reads_like_the_task(estimate):
    found = estimate.to_dict()
    assert [each["name"] for each in found["stages"]] == ["reach", "carry", "retreat"]
    assert list(found["places"]) == ["grasp", "release"]
    assert_allclose(found["places"]["grasp"]["position"], [0.45, 0.15, 0.022], atol=0.005)
    assert 0 < found["places"]["grasp"]["scatter"] < 0.005
    assert 0 < found["imitation_error"] < 0.05 > found["expected_error"] > 0
    assert "upright" in str(estimate)
    assert "the demonstrations agree to" in str(estimate)


def test_a_moved_place_is_met_at_rest_and_approached_as_before(skill):
    before, after = imitate(skill), imitate(skill, move={"grasp": (-0.12, 0.09, 0.01, 0.5)})
    assert_allclose(
        hand_at(after, "grasp")[:3, 3] - hand_at(before, "grasp")[:3, 3], [-0.12, 0.09, 0.01], atol=1e-4
    )
    assert_allclose(hand_at(after, "release"), hand_at(before, "release"), atol=1e-6)
    turn = hand_at(after, "grasp")[:3, :3] @ hand_at(before, "grasp")[:3, :3].T
    assert_allclose(pin.log3(turn), [0, 0, 0.5], atol=0.01)
    sides = (benchmark.beside(skill, each, "grasp") for each in (after, before))
    assert max(map(benchmark.gap, *sides)) < 0.005
    for event in after.events:
        acting = (after.time >= event.begin) & (after.time <= event.end)
        assert not after.states[acting, 5:].any()
        assert np.ptp(after.gripper[acting]) > 0.015
    step = after.time[1]
    exact = after.states[:-1] + step * np.hstack(
        [after.states[:-1, 5:] + step * after.controls / 2, after.controls]
    )
    assert_allclose(after.states[1:], exact, atol=1e-6)


def test_the_motion_is_the_optimum_of_its_cost(skill):
    """Any smooth swerve inside a stage, which keeps its ends, costs more."""
    mimic = imitate(skill, move={"release": (0.1, 0, 0)})
    problem, rng, step = mimic.problem, np.random.default_rng(0), mimic.problem.grid.step[0, 0]
    for begin, end in mimic.stages.values():
        first, count = round(begin / step), round((end - begin) / step)
        pushes = np.zeros((problem.grid.steps + 1, 5))
        basis = np.linalg.qr(np.vander(np.linspace(-1, 1, count), 6, increasing=True))[0]
        pushes[first : first + count] = basis[:, 2:] @ rng.normal(0, 0.01, (4, 5))
        speeds = step * (np.cumsum(pushes, 0) - pushes)
        moves = step * speeds + step**2 * pushes / 2
        swerve = np.hstack([np.cumsum(moves, 0) - moves, speeds, pushes])
        rises = [
            problem.objective.value(problem.expand(mimic.solution.points + sign * swerve))[0]
            - mimic.total_cost
            for sign in (1, -1)
        ]
        assert min(rises) > 0
        assert rises[0] == pytest.approx(rises[1], rel=0.02)


def test_neither_the_start_nor_the_parking_pose_moves_the_grasp(skill):
    start, goal = [0.8, 0.1, 1.2, 1.5, 0.4], [-1.0, -0.3, 1.8, 1.0, 0]
    usual, other = imitate(skill), imitate(skill, start, goal)
    assert_allclose(other.states[[0, -1], :5], [start, goal], atol=1e-6)
    assert_allclose(during(other, "carry")[[0, -1]], during(usual, "carry")[[0, -1]], atol=1e-6)
    assert (
        max(map(benchmark.gap, *(benchmark.beside(skill, each, "grasp") for each in (other, usual)))) < 0.003
    )


def test_waiting_is_dropped():
    (shown,) = picks(1)
    closing = shown.time[np.argmax(shown.gripper < 0.03)]
    waited = replace(shown, time=shown.time + 20 * np.clip((shown.time - closing - 0.3) / 0.05, 0, 1))
    assert learn(ARM, waited).cost.duration == pytest.approx(learn(ARM, shown).cost.duration, abs=0.4)


def test_any_duration_keeps_the_path_and_one_that_is_too_short_is_refused(skill):
    usual, slow = imitate(skill), imitate(skill, duration=40)
    assert slow.duration == pytest.approx(40)
    assert benchmark.gap(during(slow, "carry")[:, :3, 3], during(usual, "carry")[:, :3, 3]) < 0.002
    with pytest.raises(SolveError, match=r"takes at least \d"):
        imitate(skill, duration=2)


def test_limits_lengthen_the_stages(skill):
    mimic = imitate(skill, limits=Limits(velocity=0.3, acceleration=0.5))
    assert np.abs(mimic.states[:, 5:]).max() <= 0.3 + 1e-6
    assert np.abs(mimic.controls).max() <= 0.5 + 1e-6
    assert benchmark.gap(during(mimic, "carry")[:, :3, 3], during(imitate(skill), "carry")[:, :3, 3]) < 0.005


def test_the_hand_keeps_above_the_lowest_that_was_shown():
    """The demonstration dips on its way to a high place, and that place is lowered."""
    low, high = np.array([0.0, 0.5, 1.6, 1.0, 0]), np.array([0.6, 0.2, 1.3, 1.2, 0])
    shown = through(high * [-1, 1, 1, 1, 1], low, high, high, gripper=lambda time: 1.0 * (time < 3.5))
    skill, lowest = learn(ARM, shown).cost, poses(ARM.replace(locked={"finger": 0}), low)[0, 2, 3]
    mimic = imitate(skill, move={"grasp": (0, 0, -0.1)})
    assert poses(mimic.system, mimic.states)[:, 2, 3].min() == pytest.approx(lowest, abs=1e-3)
    free = imitate(skill, move={"grasp": (0, 0, -0.1)}, extrapolate=True)
    assert poses(free.system, free.states)[:, 2, 3].min() < lowest - 0.02


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"place": {"release": (1.5, 0, 0.1)}}, "The place release is out of reach"),
        ({"move": {"cup": (0, 0, 0.1)}}, "no place 'cup'. Choose from: grasp, release"),
        ({"place": {"grasp": (0.4, 0, np.nan)}}, "place grasp"),
        ({"place": {"grasp": (0.4, 0, 0.1)}, "move": {"grasp": (0, 0, 0)}}, "both placed and moved"),
        ({"floor": 0.03}, "At the place grasp, .*finger collides with the floor"),
        ({"duration": "free"}, "free duration"),
        ({"upright": 120}, "between 0 and 90"),
    ],
)
def test_requests_that_cannot_be_met_are_refused_by_name(skill, request_, words):
    with pytest.raises(InputError, match=words):
        imitate(skill, **request_)


def test_objects_are_followed_and_a_distractor_is_not():
    estimate = learn(ARM, picks(5, varied=True, objects=True, names=("cup", "bin", "box")))
    places = estimate.to_dict()["places"]
    assert (places["grasp"]["follows"], places["release"]["follows"]) == ("box", "bin")
    assert estimate.to_dict()["ignored_objects"] == ["cup"]
    mimic = imitate(estimate.cost, place=LAYOUT)
    assert_allclose(hand_at(mimic, "grasp")[:3, 3], [0.45, 0.15, 0.022], atol=0.004)
    assert_allclose(hand_at(mimic, "release")[:3, 3], [0.4, -0.15, 0.045], atol=0.008)
    assert_allclose(imitate(estimate.cost, place=LAYOUT | {"cup": (0, 1, 0)}).states, mimic.states)


@pytest.mark.parametrize("case", ["1", "5, varied; distractor and obstacle"])
def test_the_box_ends_in_the_bin_in_mujoco(case):
    assert benchmark.simulated("five-link", case, layouts=2, baselines=False)["ours"] == 2


def pour(bowl, **more):
    home, grasp = PERSON.home, np.array([0.4, 0.5, 1.7, 0.94, 0])
    over = np.array([bowl, 0.3, 1.5, 1.34, 0])
    postures = home, grasp, grasp, over, over - [0, 0, 0, 1.2, 0], over, grasp, grasp, home
    return through(*postures, gripper=lambda time: 1.0 * ((time < 2.2) | (time > 9.8)), **more)


def test_a_pour_goes_where_its_mark_is_moved_and_upright_stops_it():
    skill = learn(ARM, [pour(-0.3), pour(-0.31)], mark={"bowl": 6.0}).cost
    assert list(skill.defaults) == ["grasp", "bowl", "release"]
    path = poses(skill.system, imitate(skill, move={"bowl": (0, 0.1, 0)}).states)
    shown = poses(skill.system, pour(-0.3).positions[240])[0]
    assert_allclose(path[tilts(path).argmax(), :3, 3], shown[:3, 3] + [0, 0.1, 0], atol=0.005)
    assert tilts(path).max() == pytest.approx(np.degrees(1.2), abs=3)
    upright = imitate(learn(ARM, pour(-0.3)).cost, upright=10)
    assert 9 < tilts(during(upright, "carry")).max() <= 10
    with pytest.raises(InputError, match="not on its way"):
        learn(ARM, pour(-0.3), mark={"bowl": 2.2})


def test_an_object_that_the_hand_goes_out_of_its_way_for_is_a_place():
    arm, shown = ARM.replace(locked={"finger": 0}), []
    for bowl in (-0.1, -0.3, -0.5, -0.7):
        point = poses(arm, pour(bowl).positions[240])[0, :3, 3] - [0, 0, 0.1]
        shown.append(pour(bowl, objects=lambda time, at=point: {"bowl": np.tile(at, (len(time), 1))}))
    skill = learn(ARM, shown).cost
    path = poses(arm, imitate(skill, place={"bowl": (0.6, -0.1, point[2])}).states)
    assert_allclose(path[tilts(path).argmax(), :3, 3], [0.6, -0.1, point[2] + 0.1], atol=0.015)


def test_upright_constrains_a_motion_that_is_no_skill():
    start, goal = np.array([0, 0.2, 1.2, 1.0, 0]), np.array([0.5, 0.6, 1.4, 0.4, 0])
    arm = ARM.replace(locked={"finger": 0}, drive="acceleration")
    cost = Cost.from_features(
        arm, [lambda x, u, t: u.T @ u + 100 * (x[3] + 1) ** 2], duration=2, start=start, goal=goal, steps=30
    )
    free, kept = (tilts(poses(arm, imitate(cost, upright=limit).states)).max() for limit in (None, True))
    assert free > 20
    assert 4 < kept <= 5
    with pytest.raises(InputError, match="At the goal the hand is tilted"):
        imitate(cost, goal=[0, 0, 1, 0, 0], upright=True)


def hand_only(path, sign=1.0):
    time = np.linspace(0, 2, len(path))
    rows = np.array([pin.SE3ToXYZQUAT(pin.SE3(each)) for each in path])
    rows[::2, 3:] *= sign
    return Demonstration(time, np.zeros((len(time), 0)), hand=rows)


def test_a_straight_move_of_the_hand_alone_stays_straight_whatever_the_quaternions_sign():
    first, phases = poses(ARM.replace(locked={"finger": 0}), PERSON.home)[0], np.linspace(0, 1, 60)
    path = np.tile(first, (60, 1, 1))
    path[:, :3, 3] += np.outer(phases**2 * (3 - 2 * phases), [0.1, 0.25, -0.1])
    skill, flipped = (learn(ARM, hand_only(path, sign)).cost for sign in (1, -1))
    assert_allclose(imitate(flipped).states, imitate(skill).states, atol=1e-6)
    mimic = imitate(skill, hand_goal=[0.45, -0.2, 0.25])
    points = poses(mimic.system, mimic.states)[:, :3, 3] - first[:3, 3]
    assert_allclose(points[-1] + first[:3, 3], [0.45, -0.2, 0.25], atol=1e-4)
    assert np.linalg.norm(np.cross(points, points[-1]), axis=1).max() / np.linalg.norm(points[-1]) < 0.002


def test_a_gripper_that_closes_in_passing_leaves_the_arm_its_timing(tmp_path):
    shown = through(PERSON.home, np.add(PERSON.home, [0.8, 0.3, -0.5, 0, 0.4]), seconds=2)
    columns = {"time": shown.time, **dict(zip(shown.names, shown.positions.T, strict=True))}
    write_columns(tmp_path / "take.csv", columns | {"finger": np.where(shown.time < 1.2, 0.04, 0.005)})
    cost, output = str(tmp_path / "cost.json"), str(tmp_path / "mimic.csv")
    assert main(["learn", "five-link", str(tmp_path / "take.csv"), "-o", cost]) == 0
    assert main(["imitate", cost, "-o", output]) == 0
    table = np.genfromtxt(output, delimiter=",", names=True)
    for name in shown.names:
        assert_allclose(
            np.interp(shown.time, table["time"], table[f"{name}position"]), columns[name], atol=1e-3
        )
    assert table["time"][np.argmax(table["finger"] < 0.0225)] == pytest.approx(1.2, abs=0.05)
    assert (table["finger"][0], table["finger"][-1]) == (0.04, 0.005)


def test_the_commands_take_places_and_the_file_keeps_the_skill(skill, tmp_path, capsys):
    cost, output = tmp_path / "cost.json", str(tmp_path / "mimic.csv")
    skill.save(cost)
    for _ in range(2):  # it knows its own output, and writes over it
        arguments = ["--place", "grasp=0.3,0.2,0.03", "--move", "release=-0.05,0,0,0.3", "--upright"]
        assert main(["imitate", str(cost), "-o", output, "--json", *arguments]) == 0
        found = json.loads(capsys.readouterr().out)
    same = imitate(
        skill, place={"grasp": (0.3, 0.2, 0.03)}, move={"release": (-0.05, 0, 0, 0.3)}, upright=True
    )
    assert [(each["name"], each["time"]) for each in found["events"]] == [
        (each.name, pytest.approx(each.time)) for each in same.events
    ]
    table = np.loadtxt(output, delimiter=",", skiprows=1)
    assert_allclose(
        table[:, [1, 2, 3, 4, 5, -1]], np.column_stack([same.states[:, :5], same.gripper]), atol=1e-5
    )
    document = json.loads(cost.read_text())
    document["skill"]["stages"][1]["curves"][0].pop()
    cost.write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        Cost.load(cost)


def test_options_of_other_methods_are_refused():
    with pytest.raises(InputError, match="`family` does not apply"):
        learn(ARM, picks(1), family="constant")


@needs_data
def test_a_skill_runs_on_another_arm(skill):
    other = Robot.from_urdf(data_folder() / "robots/urdf/ur5_robot.urdf")
    ours, theirs = imitate(skill), imitate(skill, robot=other)
    assert theirs.system.joints == other.joints
    assert_allclose(hand_at(theirs, "grasp"), hand_at(ours, "grasp"), atol=1e-3)
    assert benchmark.gap(during(theirs, "carry")[:, :3, 3], during(ours, "carry")[:, :3, 3]) < 0.003


@needs_data
def test_real_pours_keep_their_peaks_and_their_way_to_a_moved_place():
    row = benchmark.real("pour-cereal", directions=2)
    (lift, people_lift), (tilt, people_tilt) = (map(float, row[key].split("/")) for key in ("lift", "tilt"))
    assert row["reachable"] == "4 of 4"
    assert row["miss_mm"] < 1
    assert row["gap_mm"] < 5
    assert lift == pytest.approx(people_lift, rel=0.2)
    assert tilt == pytest.approx(people_tilt, abs=8)


def test_the_hand_swings_round_the_base_where_it_cannot_go_straight(skill):
    mimic = imitate(skill, place={"grasp": (-0.03, 0.45, 0.03), "release": (0.0, -0.45, 0.05)})
    assert np.linalg.norm(during(mimic, "carry")[:, :2, 3], axis=1).min() > 0.4
    assert "swings round the base" in str(mimic)


def test_a_lift_ends_above_wherever_the_grasp_is_and_the_estimate_pickles():
    down, up = np.array([0.2, 0.6, 1.7, 0.84, 0]), np.array([0.2, 0.35, 1.65, 1.14, 0])
    shown = through(PERSON.home, down, down, up, gripper=lambda time: 1.0 * (time < 2.2))
    skill = pickle.loads(pickle.dumps(learn(ARM, shown))).cost
    usual, moved = (during(imitate(skill, move={"grasp": (0, y, 0)}), "carry")[:, :3, 3] for y in (0, -0.2))
    assert_allclose(moved[-1] - moved[0], usual[-1] - usual[0], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("gripper", np.random.default_rng(0).normal(1, 1e-3, 61)),
        ("finger", 0.03 + 5e-4 * (np.arange(61) > 30)),
    ],
)
def test_a_gripper_that_only_jitters_makes_no_skill(name, values):
    shown = replace(through(PERSON.home, np.add(PERSON.home, 0.3)), gripper=values, gripper_name=name)
    assert type(learn(ARM, shown, family="constant", effort="acceleration").cost) is Cost


@needs_data
def test_a_spare_joint_takes_the_elbow_out_of_an_obstacle_at_a_place():
    person = benchmark.demonstrator("Panda")[0]
    down = np.array([0, 0.3, 0, -2.2, 0, 2.5, 0.785])
    shown = through(person.home - 0.9 * np.eye(7)[0], down, down, gripper=lambda time: 1.0 * (time < 2.2))
    skill = learn(person.robot, replace(shown, names=person.robot.joints[:7])).cost
    elbow = skill.system.replace(hand="panda_link4")
    ball = poses(elbow, down)[0, :3, 3] + [0.03, 0.1, 0], 0.06
    mimic = imitate(skill, spheres=[ball])
    assert mimic.findings.obstacles.verdict == "clear"
    assert poses(elbow, mimic.positions[-1])[0, 1, 3] < -0.03
    assert_allclose(hand_at(mimic, "grasp"), poses(skill.system, down)[0], atol=1e-4)
