"""Obstacles and self-collision. MuJoCo plays the torques and measures the distances."""

import pickle
from dataclasses import replace

import casadi as ca
import mujoco
import numpy as np
import pytest
from frozen_clock import replanning_clock  # noqa: F401
from robot_builders import INERTIAL, limb, urdf

from ioc_imitation import Controller, Cost, InputError, Robot, SolveError, imitate


def solid(shape, place="0.2 0 0", angles="0 0 0"):
    return f'<collision><origin xyz="{place}" rpy="{angles}"/><geometry>{shape}</geometry></collision>'


BAR = solid('<box size="0.4 0.04 0.04"/>')
ROD = solid('<cylinder radius="0.02" length="0.4"/>', angles="0 1.5707963 0")


def arm(last=BAR, first=BAR, drive="effort"):
    """Three links of 0.4 m that swing in the plane y = 0, about (0.4, 0, 0)."""
    links = zip("abc", ["base", "a", "b"], [first, ROD, last], strict=True)
    return Robot(
        urdf(*(limb(name, parent, inertial=INERTIAL + own) for name, parent, own in links)), drive=drive
    )


def reach(robot, start=(-0.8, 0.3, 0.3), goal=(0.8, 0.3, 0.3), steps=40):
    running = [lambda x, u, t: ca.sumsqr(x[3:]) + 0.01 * ca.sumsqr(u)]
    return Cost.from_features(robot, running, duration=2, start=start, goal=goal, steps=steps)


def simulator(robot, obstacles, step):
    """Return MuJoCo's model and data, and a function for the least distance of the links from the obstacles,
    or else of the last from the first."""
    text = robot.urdf.replace('"base_link"/>', f'"base_link">{"".join(obstacles)}</link>', 1)
    model = mujoco.MjModel.from_xml_string(text)
    model.opt.timestep, model.opt.integrator = step, mujoco.mjtIntegrator.mjINT_RK4
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    world, bodies = mujoco.MjData(model), ([0], [1, 2, 3]) if obstacles else ([1], [3])
    ones, others = (np.flatnonzero(np.isin(model.geom_bodyid, own)) for own in bodies)

    def distance():
        mujoco.mj_kinematics(model, world)
        return min(mujoco.mj_geomDistance(model, world, a, b, 1, None) for a in ones for b in others)

    return model, world, distance


def nearest(mimic, *obstacles):
    (model, world, distance), least = simulator(mimic.system, obstacles, mimic.time[1] / 25), np.inf
    for state, torque in zip(mimic.states, mimic.controls, strict=False):
        world.qpos[:], world.qvel[:], world.qfrc_applied[:] = state[:3], state[3:], torque
        for _ in range(25):
            mujoco.mj_step(model, world)
            least = min(least, distance())
    return least


def nearest_under_feedback(controller, obstacle):
    """Close the loop on links that are 20% too heavy, and push the last one towards the obstacle for 0.05 s
    as the plan comes nearest to it."""
    plan = controller.mimic
    model, world, distance = simulator(plan.system, [obstacle], 1e-3)
    model.body_mass[:] *= 1.2
    mujoco.mj_setConst(model, world)

    def gap(positions):
        world.qpos[:] = positions
        return distance()

    node = np.argmin([gap(state[:3]) for state in plan.states])
    away = np.array(
        [gap(plan.states[node, :3] + each) - gap(plan.states[node, :3]) for each in 1e-4 * np.eye(3)]
    )
    world.qpos[:], push, least = plan.states[0, :3], np.zeros(3), np.inf
    for time in np.arange(0, plan.duration, 1e-3):
        pushing = -0.07 < time - plan.time[node] < -0.02
        mujoco.mj_mulM(model, world, push, -10 * pushing * away / np.abs(away).max())
        world.qfrc_applied[:] = controller(np.r_[world.qpos, world.qvel], time) + push
        mujoco.mj_step(model, world)
        least = min(least, distance())
    return least, np.abs(world.qpos - plan.states[-1, :3]).max()


def words(values):
    return " ".join(map(str, values))


def ball(centre, radius):
    return solid(f'<sphere radius="{radius}"/>', words(centre))


def block(centre, size, angles=(0, 0, 0)):
    return solid(f'<box size="{words(size)}"/>', words(centre), words(angles))


@pytest.mark.parametrize("drive", ["effort", "acceleration"])
def test_random_obstacles_are_cleared_along_the_whole_motion(drive):
    cost, rng = reach(arm(drive=drive)), np.random.default_rng(0)
    free, hit = imitate(cost), 0
    for trial in range(6):
        centre = np.array([1.45, 0, -0.3]) + rng.uniform(-1, 1, 3) * [0.1, 0.02, 0.2]
        if trial % 2:
            parts = centre, rng.uniform(0.05, 0.3, 3), rng.uniform(-1, 1, 3)
            mimic, obstacle = imitate(cost, boxes=[parts]), block(*parts)
        else:
            parts = centre, rng.uniform(0.02, 0.15)
            mimic, obstacle = imitate(cost, spheres=[parts]), ball(*parts)
        hit += nearest(free, obstacle) < 0
        assert nearest(mimic, obstacle) > 0.0095
        assert mimic.findings.obstacles.verdict == "clear"
    assert hit >= 3


@pytest.mark.parametrize("replan", [None, 20])
@pytest.mark.parametrize(
    ("drive", "demand"), [("effort", "spheres"), ("acceleration", "floor"), ("effort", "via")]
)
def test_feedback_keeps_to_the_way_round(drive, demand, replan):
    """The cost alone goes through the obstacle. A via-point leads round one that the plan is not told of."""
    cost, sphere = reach(arm(drive=drive)), ((1.45, 0, -0.3), 0.15)
    options, obstacle = {"spheres": [sphere]}, ball(*sphere)
    if demand == "floor":
        cost = reach(arm(drive=drive), (0.5, 0, 0), (2.6, 0, 0))
        options, obstacle = {"floor": -0.9}, block((0, 0, -1.4), (9, 9, 1))
    if demand == "via":
        way = imitate(cost, clearance=0.03, **options)
        options = {"via": list(zip(way.time, way.states[:, :3], strict=True))[4:-1:4]}
    controller = Controller(cost, gravity="included", replan=replan, **options)
    least, error = nearest_under_feedback(controller, obstacle)
    assert nearest(imitate(cost), obstacle) < 0 < 0.005 < least
    assert error < 0.02
    assert controller.replans > 0 == controller.fallbacks or replan is None


def held_back(controller, obstacle):
    """Hold the robot fast for 0.5 s before the obstacle. Return its least distance, top speed and error."""
    plan, least, fastest = controller.mimic, np.inf, 0
    model, world, distance = simulator(plan.system, [obstacle], 2e-3)
    world.qpos[:] = plan.states[0, :3]
    for time in np.arange(0, plan.duration + 1.5, 2e-3):
        world.qfrc_applied[:], before = controller(np.r_[world.qpos, world.qvel], time), world.qpos.copy()
        mujoco.mj_step(model, world)
        if 0.2 < time < 0.7:
            world.qpos[:], world.qvel[:] = before, 0
        least, fastest = min(least, distance()), max(fastest, np.abs(world.qvel).max())
    return least, fastest, np.abs(world.qpos - plan.states[-1, :3]).max()


@pytest.mark.parametrize(("drive", "replan"), [("effort", None), ("acceleration", 20), ("jerk", None)])
def test_a_robot_that_was_held_back_neither_cuts_the_corner_nor_is_flung(drive, replan):
    cost, sphere = reach(arm(drive=drive)), ((1.45, 0, -0.3), 0.15)
    waiting = Controller(cost, gravity="included", replan=replan, spheres=[sphere])
    planned = np.abs(waiting.mimic.states[:, 3:]).max()
    least, fastest, error = held_back(waiting, ball(*sphere))
    assert least > 0.005 and fastest < 1.5 * planned and error < 0.02
    assert 0.45 < waiting.delay < 1.2
    hurrying = Controller(cost, gravity="included", replan=replan, mimic=waiting.mimic, wait=False)
    least, fastest, error = held_back(hurrying, ball(*sphere))
    assert least < 0 == hurrying.delay and fastest < 10 * planned and error < 0.02


def test_a_thin_plate_between_two_steps_is_seen():
    cost = reach(arm(drive="acceleration"), (-0.8, 0, 0), (0.8, 0, 0), steps=9)
    plate = (1.6, 0, 0), (0.2, 0.2, 0.002)
    free, mimic = imitate(cost), imitate(cost, boxes=[plate], clearance=0.002)
    assert np.abs(free.solution.points[0, :, 0]).min() * 1.1 > 0.05  # at every node it is clear
    assert nearest(free, block(*plate)) < 0
    assert 0.0015 < nearest(mimic, block(*plate)) < 0.01


def test_the_floor_is_grazed_and_an_idle_obstacle_is_free():
    cost = reach(arm(drive="acceleration"), (0.5, 0, 0), (2.6, 0, 0))
    floor, mimic = block((0, 0, -1.4), (9, 9, 1)), imitate(cost, floor=-0.9, spheres=[((0, 2, 0), 0.5)])
    assert nearest(imitate(cost), floor) < 0
    assert 0.0095 < nearest(mimic, floor) < 0.015
    assert [price.cost > 0 for price in mimic.findings.prices] == [True, False]


def test_a_goal_nearer_than_the_clearance_is_reached_and_one_inside_is_refused():
    cost = reach(arm(drive="acceleration"), (-0.8, 0, 0), (0, 0, 0))
    assert 0 < nearest(imitate(cost, floor=-0.024), block((0, 0, -0.524), (9, 9, 1))) < 0.0041
    with pytest.raises(InputError, match="At the goal, c_link collides with the sphere"):
        imitate(cost, spheres=[((1.5, 0, 0), 0.05)])


def test_a_wall_with_no_way_round_is_refused():
    with pytest.raises(SolveError, match="the sphere"):
        imitate(reach(arm(drive="acceleration"), steps=20), spheres=[((0.65, 0, 0), 0.02)])


def folding():
    """A straight move between these poses sweeps the last link through a knob on the first."""
    robot = arm(first=BAR + ball((0.1, 0, -0.3), 0.05), drive="acceleration")
    return reach(robot, (0, 1.5, 0.8), (0, 1.5, 2.2))


def test_links_are_kept_from_each_other():
    cost = folding()
    unchecked, mimic = imitate(cost, self_collision=False), imitate(cost)
    assert nearest(unchecked) < 0 < nearest(mimic)
    assert (unchecked.findings.self_collision.verdict, mimic.findings.self_collision.verdict) == (
        "not checked",
        "clear",
    )
    assert imitate(cost, allow_contact=[("c_link", "a_link")]).total_cost == pytest.approx(
        unchecked.total_cost
    )
    with pytest.raises(InputError, match="At the goal, a_link collides with c_link"):
        imitate(cost, goal=(0, 1.5, 1.94))


def test_links_that_touched_in_a_demonstration_do_not_count_on_that_body_alone():
    cost = folding()
    shown = imitate(cost, self_collision=False).solution.expansion.motion(0)
    mimic = imitate(replace(cost, demonstrations=(shown,)))
    assert not mimic.findings.prices
    assert "touch in the demonstrations" in mimic.findings.self_collision.detail
    without_knob = replace(cost, system=arm(drive="acceleration"), demonstrations=(shown,))
    assert nearest(imitate(without_knob, robot=cost.system)) > 0


def test_links_that_always_overlap_do_not_count():
    mimic = imitate(reach(arm(first=ball((0.4, 0, 0), 0.45))))
    assert not mimic.findings.prices
    assert "overlap in nearly every pose" in mimic.findings.self_collision.detail


def test_crude_shapes_that_overlap_where_they_join_do_not_count(data):
    baxter = Robot.from_urdf(data / "robots/urdf/baxter.urdf", drive="acceleration")
    left = baxter.replace(locked={joint: 0 for joint in baxter.joints if not joint.startswith("left_")})
    cost = Cost.from_features(left, [lambda x, u, t: ca.sumsqr(u)], duration=4, steps=20)
    mimic = imitate(cost, [0, -0.5, -1, 1.5, 0.5, 1, 0], [0.5, 0, 1, 0.7, -1, -0.8, 1])
    assert not mimic.findings.prices
    assert (
        len(mimic.controls) > 100
    )  # the light wrist needs a far finer grid for its torques than the cost has
    assert mimic.dynamics_residual < 1e-6
    assert "overlap where they join" in mimic.findings.self_collision.detail


def test_a_mesh_is_read_and_its_hollow_is_room(tmp_path):
    """The last link is a fork of two plates at y = +-10 cm, written in millimetres."""
    plates = [f"v {x} {y} {z}" for y in (-100, 100) for x, z in ((0, -20), (0, 20), (400, 0))]
    (tmp_path / "fork.obj").write_text("\n".join([*plates, "f 1 2 3", "f 4 5 6", ""]))
    fork = solid(f'<mesh filename="{tmp_path}/fork.obj" scale="0.001 0.001 0.001"/>', "0 0 0")
    cost = reach(arm(fork, drive="acceleration"), (-0.8, 0, 0), (0.8, 0, 0))
    between, on_a_plate = (imitate(cost, spheres=[((1.5, y, 0), 0.03)]) for y in (0, 0.1))
    assert between.findings.prices[0].cost == 0 < on_a_plate.findings.prices[0].cost
    assert "70 mm" in between.findings.obstacles.detail
    assert (pickle.loads(pickle.dumps(on_a_plate)).states == on_a_plate.states).all()  # as joblib returns it


def test_absent_meshes_are_avoided_by_stand_ins_and_never_called_clear():
    cost, obstacle = reach(arm(solid('<mesh filename="package://gone/c.stl"/>'))), ((1.45, 0, -0.3), 0.1)
    mimic = imitate(cost, spheres=[obstacle])
    assert (mimic.findings.obstacles.verdict, mimic.findings.self_collision.verdict) == (
        "not verified",
        "not checked",
    )
    assert "clear" not in str(mimic)
    assert nearest(replace(mimic, system=arm()), ball(*obstacle)) > 0
