"""Skills: picks in MuJoCo beside the baselines, real picks and pours with their places moved, and speed."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

import ioc_imitation as ioc
from ioc_imitation.baselines.stages import STAGE_BASELINES, along
from ioc_imitation.demonstrations.alignment import path_distance
from ioc_imitation.experiments.picks import Demonstrator, five_link_demonstrator, random_layout
from ioc_imitation.motions import resample
from ioc_imitation.parallel import Workers
from ioc_imitation.skills import frames
from ioc_imitation.skills.kinematics import Hand, flat
from ioc_imitation.skills.learning import fit_skill
from ioc_imitation.skills.mimic import SkillMimic
from ioc_imitation.skills.skill import Skill
from ioc_imitation.systems import BUILTIN_SYSTEMS

from .measuring import Row, call, command, data_folder, timed
from .tables import table
from .tabletop import Tabletop, boxed

CASES = {
    "5, varied": (5, True, False),
    "5, one layout": (5, False, False),
    "1": (1, False, False),
    "5, varied; distractor and obstacle": (5, True, True),
}
PANDA = "panda-kinesthetic/panda.urdf"
PANDA_HOME = np.array([0, -0.785, 0, -2.356, 0, 1.571, 0.785])


def demonstrator(arm: str) -> tuple[Demonstrator, float]:
    """Return it with the middle of its table."""
    if arm == "five-link":
        return five_link_demonstrator(BUILTIN_SYSTEMS[arm]()), 0.42
    return Demonstrator(ioc.Robot(boxed(ioc.Robot.from_urdf(data_folder() / PANDA).urdf)), PANDA_HOME), 0.5


def in_the_way(layout: dict) -> tuple[np.ndarray, np.ndarray]:
    """Return a post halfway between the box and the bin, higher than any carry that was shown."""
    return np.append((layout["box"] + layout["bin"])[:2] / 2, 0.1), np.array([0.04, 0.04, 0.2])


def simulated(arm: str, case: str, layouts: int = 100, seed: int = 0, baselines: bool = True) -> Row:
    (count, varied, cluttered), (person, middle) = CASES[case], demonstrator(arm)
    rng, names = np.random.default_rng(seed), ("box", "bin", "cup")[: 2 + cluttered]
    shown = [random_layout(rng, middle, names) for _ in range(count)]
    recordings = [person(shown[n * varied], rng, f"pick{n + 1}") for n in range(count)]
    skill = ioc.learn(person.robot, recordings).cost
    stages = fit_skill(person.robot, recordings, {}, None)[1]
    rivals = {
        name: [fit(stage.hand) for stage in stages]
        for name, fit in STAGE_BASELINES.items()
        if baselines and not cluttered
    }
    world, results = (
        Tabletop(person.robot, skill.system.joints),
        {name: Counter() for name in ("ours", *rivals)},
    )
    while results["ours"].total() < layouts:
        layout = random_layout(rng, middle, names)
        obstacle = in_the_way(layout) if cluttered else None
        if cluttered and min(np.linalg.norm(each[:2] - obstacle[0][:2]) for each in layout.values()) < 0.15:
            continue  # there would be no room for the hand beside it
        try:
            mimic = ioc.imitate(skill, place=layout, boxes=[obstacle] * cluttered)
        except ioc.IocError as error:
            for each in results.values():
                each[f"refused: {error}"] += 1
            continue
        grasp = mimic.events[0]
        closed = ((mimic.gripper - grasp.before) / (grasp.after - grasp.before)).clip(0, 1) * (
            mimic.time > grasp.begin
        )
        ends = [skill.hand.poses(mimic.during(name)[[0, -1]]) for name in mimic.stages]
        paths = {
            name: along(skill.hand, mimic, [predict(own) for predict, own in zip(each, ends, strict=True)])
            for name, each in rivals.items()
        }
        for name, joints in {"ours": mimic.positions, **paths}.items():
            results[name][world.play(layout, mimic.time, joints, closed, obstacle)] += 1
    row = {"arm": arm, "case": case, "ignored": [name for name in names if name not in skill.defaults]}
    return row | {name: each[""] for name, each in results.items()} | {"outcomes": results}


def beside(skill: Skill, mimic: SkillMimic, name: str) -> list[np.ndarray]:
    """Return the last 5 cm of the path to a place and the first 5 cm from it, in its frame."""
    index, stages, pose = list(mimic.places).index(name), list(mimic.stages), mimic.places[name]
    sides = []
    for stage, way in ((stages[index], -1), (stages[index + 1], 1)):
        points = (skill.hand.poses(mimic.during(stage))[::way, :3, 3] - pose[:3, 3]) @ pose[:3, :3]
        sides.append(points[: np.argmax(np.linalg.norm(points, axis=1) > 0.05) + 1])
    return sides


def gap(points: np.ndarray, path: np.ndarray) -> float:
    """Return the farthest that any of the points within 5 cm is from a path."""
    dense = resample(np.linspace(0, 1, len(path)), path, np.linspace(0, 1, 20 * len(path)))
    return float(np.linalg.norm(points[:-1, None] - dense, axis=-1).min(1).max())


def read(folder: Path, robot: ioc.Robot, count: int | None = None, **options: float) -> list:
    return [ioc.read_demonstration(path, robot, **options) for path in sorted(folder.glob("*.csv"))[:count]]


def lift_and_tilt(poses: np.ndarray) -> np.ndarray:
    return np.array(
        [poses[:, 2, 3].max() - poses[[0, -1], 2, 3].max(), np.degrees(frames.tilt(poses, poses[0]).max())]
    )


def real(task: str, directions: int = 8) -> Row:
    robot = ioc.Robot.from_urdf(data_folder() / PANDA)
    recordings = read(data_folder() / "panda-pick" / task, robot, 5)
    skill = ioc.learn(robot, recordings).cost
    unmoved, misses, gaps = ioc.imitate(skill), [], []
    for name in ("grasp", "release"):
        for index, bearing in enumerate(np.arange(directions) * 2 * np.pi / directions):
            shift, yaw = (
                0.15 * np.array([np.cos(bearing), np.sin(bearing), 0]),
                np.radians(30) * (-1) ** index,
            )
            try:
                mimic = ioc.imitate(skill, move={name: [*shift, yaw]})
            except ioc.InputError:
                continue
            when = next(each.time for each in mimic.events if each.name == name)
            reached = skill.hand.poses(mimic.positions)[np.searchsorted(mimic.time, when), :3, 3]
            misses.append(np.linalg.norm(reached - skill.defaults[name][:3, 3] - shift))
            gaps += map(gap, beside(skill, mimic, name), beside(skill, unmoved, name))
    carries = [skill.hand.poses(each.positions[each.gripper < 0.5]) for each in recordings]
    people, ours = (
        np.median([*map(lift_and_tilt, carries)], 0),
        lift_and_tilt(skill.hand.poses(unmoved.during("carry"))),
    )
    return {
        "task": task,
        "reachable": f"{len(misses)} of {2 * directions}",
        "miss_mm": 1e3 * max(misses),
        "gap_mm": 1e3 * max(gaps),
        "lift": f"{1e3 * ours[0]:.0f} / {1e3 * people[0]:.0f}",
        "tilt": f"{ours[1]:.0f} / {people[1]:.0f}",
    }


def poured() -> Row:
    """The bowl is marked where the first recording tilts most."""
    robot = ioc.Robot.from_urdf(data_folder() / PANDA)
    recordings = read(data_folder() / "panda-pick/pour-cereal", robot, 5)
    poses = Hand(robot.replace(locked={robot.gripper[0]: 0.0})).poses(recordings[0].positions)
    skill = ioc.learn(
        robot, recordings, mark={"bowl": recordings[0].time[frames.tilt(poses, poses[0]).argmax()]}
    ).cost
    misses = []
    for bearing in np.arange(8) * np.pi / 4:
        shift = 0.1 * np.array([np.cos(bearing), np.sin(bearing), 0])
        path = skill.hand.poses(ioc.imitate(skill, move={"bowl": shift}).positions)
        misses.append(
            np.linalg.norm(
                (path[frames.tilt(path, path[0]).argmax()] - skill.defaults["bowl"])[:3, 3] - shift
            )
        )
    return {"pour_mm": 1e3 * max(misses)}


def hand_poses(task: str, arm: str) -> Row:
    """Learned on the Panda, and run there or on another arm."""
    panda = ioc.Robot.from_urdf(data_folder() / PANDA)
    recordings = read(data_folder() / "hand-poses" / task, panda, rate=25)
    robot = None if arm == "Panda" else ioc.Robot.from_urdf(data_folder() / "robots/urdf/ur5_robot.urdf")
    mimic = ioc.imitate(ioc.learn(panda, recordings).cost, robot=robot)
    ours = Hand(mimic.system).poses(mimic.positions)
    shown = [frames.from_columns(each.hand) for each in recordings]

    def apart(pairs: Sequence) -> str:
        millimetres = np.mean([1e3 * path_distance(one[:, :3, 3], other[:, :3, 3]) for one, other in pairs])
        turning = [path_distance(flat(one)[:, 3:], flat(other)[:, 3:]) / np.sqrt(2) for one, other in pairs]
        return f"{millimetres:.1f} mm, {np.degrees(np.mean(turning)):.1f} degrees"

    return {
        "poses": task,
        "on": arm,
        "ours_apart": apart([(ours, each) for each in shown]),
        "apart": apart([*combinations(shown, 2)]),
    }


def again(path: str) -> Row:
    skill = ioc.Cost.load(path)
    ioc.imitate(skill)
    return timed(ioc.imitate, skill, move={"grasp": (-0.1, 0.1, 0, 0.5)})[1]


def speed() -> Iterator[Row]:
    paths = sorted((data_folder() / "panda-pick/pick-fruit-basket").glob("*.csv"))
    with tempfile.TemporaryDirectory() as folder:
        cost = Path(folder, "cost.json")
        yield {"what": "`learn`, 15 picks"} | command("learn", data_folder() / PANDA, *paths, "-o", cost)
        moved = "--move", "grasp=-0.1,0.1,0,0.5", "-o", Path(folder, "mimic.csv")
        yield {"what": "`imitate`, the grasp moved"} | command("imitate", cost, *moved)
        yield {"what": "the same again in Python"} | call(again, cost)


def _simulated(job: tuple[str, str]) -> Row:
    return simulated(*job)


def run() -> Iterator[Row]:
    arms = ["five-link", *["Panda"] * bool(data_folder())]
    yield from Workers().map(_simulated, [(arm, case) for arm in arms for case in CASES])
    if data_folder():
        yield from map(real, ("pick-banana", "pick-fruit-basket", "pour-cereal"))
        yield poured()
        yield from (hand_poses(task, arm) for task in ("bottle2shelf", "pouring") for arm in ("Panda", "UR5"))
        yield from speed()


def markdown(rows: Sequence[Row]) -> str:
    tables = [
        {"arm": "arm", "case": "demonstrations", "ours": "ours"} | {name: name for name in STAGE_BASELINES},
        {"task": "recordings", "reachable": "reachable", "miss_mm": "place missed by (mm)"}
        | {
            "gap_mm": "worst gap beside it (mm)",
            "lift": "lift, ours / people (mm)",
            "tilt": "tilt (degrees)",
        },
        {"pour_mm": "pour from the moved bowl, worst of 8 directions (mm)"},
        {"poses": "hand poses", "on": "arm", "ours_apart": "ours to them", "apart": "they to each other"},
        {"what": "speed", "seconds": "seconds", "peak_mb": "peak MB"},
    ]
    parts = [([row for row in rows if next(iter(columns)) in row], columns) for columns in tables]
    return "\n\n".join(table(own, columns) for own, columns in parts if own)
