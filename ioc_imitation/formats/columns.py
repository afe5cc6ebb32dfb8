"""Which column holds which joint's position, velocity and effort.

Columns whose labels differ only in a joint's name or number form a family, such as `pos_meas{n}`. The
other words of the label say what kind of value the family holds.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import InputError
from ..systems import Robot, System
from ..systems.chains import needed_joints
from ..systems.urdf_checks import GRIPPER
from .labels import find, fold, is_unit, only, split_unit, squeeze
from .samples import listing

Choice = dict[str, dict[str, int]]
"""For each kind of value, the column of each joint."""

WORDS = {
    "acceleration": "acceleration accelerations accel acc qdd ddq qddot ddot qacc",
    "velocity": "velocity velocities vel v qd dq qdot dot qvel omega speed dtheta thetadot",
    "effort": "effort efforts eff tau torque torques trq u moment force",
    "position": "position positions pos q qpos angle angles theta th \N{GREEK SMALL LETTER THETA}",
}
_BARE = {"joint", "joints", "j", "axis", "a"}
_STATE = {"observation", "observations", "obs", "state", "states", "motor", "main", "follower", *_BARE}
NOT_OF_JOINTS = {"error", "err", "tcp", "ee", "eef", "tool", "cartesian", "ext", "external", "limit", "gain"}
NOT_OF_JOINTS |= {"cos", "sin", "next", "action", "actions"}
_NUMBERED = re.compile(r"(.*?)(\d{1,4})(\D*)")


@dataclass
class _Family:
    named: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    numbered: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))


def driven(system: System) -> tuple[str, ...]:
    """Return the names that efforts go by."""
    return system.actuated if isinstance(system, Robot) else system.control_names


def own_labels(system: System) -> dict[str, dict[str, str]]:
    """Return the trajectory CSV's label for each kind of value and joint."""
    if isinstance(system, Robot):
        return {kind: {joint: f"{joint}.{kind}" for joint in system.joints} for kind in WORDS}
    return {"position": {n: n for n in system.state_names}, "effort": {n: n for n in system.control_names}}


def free_fingers(system: System) -> list[str]:
    """Return the free joints of a robot's gripper. A robot that is all fingers has none."""
    fingers = [joint for joint in system.position_names if joint in getattr(system, "gripper", ())]
    return fingers if len(fingers) < system.position_count else []


def arm_joints(system: System) -> list[str]:
    fingers = free_fingers(system)
    return [joint for joint in system.position_names if joint not in fingers]


def match_names(names: Sequence[str], system: System, pattern: str | None = None) -> dict[str, int]:
    """Return the index of each joint among names that are known to be those of joints, as in a message.

    They may carry a prefix or a suffix that all of the arm's joints share.
    """
    if pattern is not None:
        return _by_patterns(names, system, {"position": pattern})["position"]
    plain = {joint: index for joint in system.position_names if (index := find(names, joint)) is not None}
    if not (arm := set(arm_joints(system))).isdisjoint(plain):
        return plain
    whole = {key: each.named for key, each in _families(names, system).items() if arm <= set(each.named)}
    if len(whole) > 1:
        raise _undecided("position", list(whole))
    return plain | {joint: found[0] for named in whole.values() for joint, found in named.items()}


def _undecided(kind: str, options: list[str]) -> InputError:
    return InputError(
        f"The {kind.replace('ty', 'tie')}s could be {' or '.join(options[:8])}. "
        f"Choose with --{kind}, as in --{kind} '{options[0]}'."
    )


def choose_columns(
    labels: Sequence[str], system: System, patterns: Mapping[str, str]
) -> tuple[Choice, list[str]]:
    """Return the columns to read, and notes. Once any pattern is given, only those given are read."""
    if patterns:
        return _by_patterns(labels, system, patterns), []
    own = {
        kind: {
            joint: column for joint, label in wanted.items() if (column := find(labels, label)) is not None
        }
        for kind, wanted in own_labels(system).items()
    }
    arm = set(arm_joints(system))
    if arm & set(own["position"]) and (isinstance(system, Robot) or arm <= set(own["position"])):
        return own, []
    families: dict[str | None, dict[str, _Family]] = defaultdict(dict)
    fingers = set(getattr(system, "gripper", ())) - arm
    for pattern, family in _families(labels, system).items():
        if not (set(family.named) <= fingers and (family.named or GRIPPER.search(pattern))):
            families[_kind(pattern, bool(family.named), isinstance(system, Robot))][pattern] = family
    # Beside the joints, three or four numbers are a point or a quaternion.
    spatial = {key for key, each in families["position"].items() if len(each.numbered) in {3, 4} - {len(arm)}}
    if len(spatial) < len(families["position"]) and len(arm) > 4:
        families["position"] = {key: each for key, each in families["position"].items() if key not in spatial}
    families["position"] = families["position"] or families["state"]
    if len(families["position"]) > 1:  # a1 is an axis on its own, but an acceleration beside q1
        for pattern in {"a{n}", "a_{n}", "a[{n}]", "a.{joint}", "a_{joint}", "{joint}_a"} & set(
            families["position"]
        ):
            families["acceleration"][pattern] = families["position"].pop(pattern)
    if not families["position"]:
        return {}, []
    choice: Choice = {}
    notes: list[str] = []
    order: dict[int, str] = {}
    for kind in reversed(WORDS):
        options = [_spelt(pattern, family) for pattern, family in families[kind].items()]
        if len(options) > 1:
            if kind == "position":
                raise _undecided(kind, options)
            notes += [f"No {kind} was read. {_undecided(kind, options)}"] * (kind != "acceleration")
        elif options:
            (family,) = families[kind].values()
            if kind == "position" and not family.named:
                order = _number_joints(sorted(family.numbered), system, options[0])
            choice[kind] = _assign(family, order, labels, system, kind)
    if order:
        pairs = (f"{labels[column]} = {joint}" for joint, column in choice["position"].items())
        notes.append(f"Numbered columns are taken in the robot's order: {listing(pairs)}.")
    return choice, notes


def _families(labels: Sequence[str], system: System) -> dict[str, _Family]:
    joints = {
        fold(joint): joint
        for joint in (system.parents if isinstance(system, Robot) else system.position_names)
    }
    names = "|".join(map(re.escape, sorted(joints, key=len, reverse=True)))
    named = re.compile(rf"(?<![^\W_])({names})(?![^\W_])")
    families: dict[str, _Family] = defaultdict(_Family)
    numbered = []
    for column, label in enumerate(labels):
        name = split_unit(label)[0]
        if not named.search(name) and named.search(fold(label)) and not is_unit(split_unit(label)[1] or ""):
            name = fold(label)  # the brackets hold the joint, as in position[elbow]
        if found := named.search(name):
            pattern = name[: found.start()] + "{joint}" + name[found.end() :]
            families[pattern].named[joints[found[1]]].append(column)
        elif found := _NUMBERED.fullmatch(name):
            numbered.append((found[1], int(found[2]), found[3], column))
    for before, count, after, column in numbered:
        # Beside the robot's own joint_1 and joint_2, a joint_0 may be another joint or the first of these.
        related = [
            pattern
            for joint in joints
            if (found := _NUMBERED.fullmatch(joint))
            and before.endswith(found[1])
            and after.startswith(found[3])
            if (pattern := f"{before.removesuffix(found[1])}{{joint}}{after.removeprefix(found[3])}")
            in families
        ]
        families[related[0] if related else f"{before}{{n}}{after}"].numbered[count].append(column)
    loose = {squeeze(key): joint for key, joint in joints.items()}
    for pattern, family in list(families.items()):  # joint_1.pos is joint1, if all such columns are joints
        if found := re.fullmatch(r"(.*?)([^\W\d_]+)_?\{n\}(.*)", pattern):
            spelt = {loose.get(f"{found[2]}{count}", ""): each for count, each in family.numbered.items()}
            if "" not in spelt:
                families[f"{found[1]}{{joint}}{found[3]}"].named.update(spelt)
                del families[pattern]
    return families


def words_of(label: str) -> set[str]:
    words = set(re.findall(r"[^\W\d_]+", re.sub(r"\{\w+\}", " ", label.casefold())))
    return words | {word[5:] for word in words if word.startswith("joint") and word not in _BARE}


def kind_of(words: set[str]) -> str | None:
    """Return the kind of value that the words of a label name, if any."""
    return next((kind for kind, known in WORDS.items() if words & set(known.split())), None)


def _kind(pattern: str, named: bool, of_robot: bool) -> str | None:
    words = words_of(pattern)
    if words & NOT_OF_JOINTS:
        return None
    if kind := kind_of(words):
        return kind
    if not of_robot and words in ({"control"}, {"controls"}):
        return "effort"
    bare = _BARE if of_robot else {"x", "state", "states"}
    if words <= bare and (named or words):
        return "position"
    return "state" if of_robot and words and words <= _STATE else None  # positions, if nothing else is


def _spelt(pattern: str, family: _Family) -> str:
    return pattern.replace("{n}", "{i}") if 0 in family.numbered else pattern


def _assign(
    family: _Family, order: dict[int, str], labels: Sequence[str], system: System, kind: str
) -> dict[str, int]:
    if family.named:
        if kind == "position" and family.numbered and set(system.position_names) - set(family.named):
            others = listing(labels[columns[0]] for columns in family.numbered.values())
            raise InputError(
                f"Some columns bear the robot's joint names, but not {others}. If they count the joints in "
                "order, say so with --position and {i} (from 0) or {n} (from 1); else use {joint}."
            )
        return {joint: only(columns, labels) for joint, columns in family.named.items()}
    numbers = sorted(family.numbered)
    if kind == "effort" and not isinstance(system, Robot):
        order = dict(zip(numbers, driven(system), strict=True)) if len(numbers) == system.control_size else {}
    elif len(numbers) == len(order):
        order = dict(zip(numbers, order.values(), strict=True))
    elif not set(numbers) <= set(order):
        return {}
    return {order[count]: only(family.numbered[count], labels) for count in numbers if count in order}


def _number_joints(numbers: list[int], system: System, pattern: str) -> dict[int, str]:
    """Return the joint of each number, if there is only one way to count them."""
    count, joints = len(numbers), system.position_names
    if numbers[0] > 1 or numbers[-1] - numbers[0] != count - 1:
        raise InputError(
            f"The columns {pattern} have the numbers {listing(map(str, numbers))}, so a joint is missing. "
            f"Add it, or name the columns after the joints: {listing(joints)}."
        )
    orders = {joints}
    if isinstance(system, Robot):
        leaders = tuple(joint for joint in system.parents if joint not in system.mimics)
        orders |= {leaders, tuple(system.parents)}
        for whole in (joints, leaders):
            arm = whole[:count]
            if set(whole[count:]) <= system.beyond(arm[-1]) and not needed_joints(system, arm):
                orders.add(arm)
    fitting = [order for order in orders if len(order) == count]
    if len(fitting) == 1:
        return dict(zip(numbers, fitting[0], strict=True))
    lacking = f", so it may lack {listing(joints[count:])}" * (count < len(joints))
    raise InputError(
        f"It has {count} columns {pattern} for the joints {listing(joints)}{lacking}. Name the columns after "
        "their joints, list one for each joint as in --position a,b,c, or hold the joints that were not "
        "recorded with --lock JOINT=VALUE."
    )


def _by_patterns(labels: Sequence[str], system: System, patterns: Mapping[str, str]) -> Choice:
    choice: Choice = {}
    order: dict[int, str] = {}
    for kind in sorted(patterns, key=lambda kind: kind != "position"):
        pattern, joints = patterns[kind], system.position_names
        if kind == "effort" and not isinstance(system, Robot):
            joints, order = system.control_names, dict(enumerate(system.control_names, 1))
        if not re.search(r"\{(joint|n|i)\}", pattern) and find(labels, f"{pattern}[0]") is not None:
            pattern += "[{i}]"  # the name of a whole array
        if "{n}" in pattern or "{i}" in pattern:

            def column(count: int, joint: str, pattern: str = pattern) -> int | None:
                label = pattern.replace("{n}", str(count)).replace("{i}", str(count - 1))
                return find(labels, label.replace("{joint}", joint))

            if kind == "position" and "{joint}" not in pattern:
                numbers = [count for count in range(1, 2 * len(joints) + 32) if column(count, "") is not None]
                order = _number_joints(numbers, system, pattern) if numbers and numbers[0] == 1 else {}
            found = {
                joint: column(count, joint) for count, joint in (order or dict(enumerate(joints, 1))).items()
            }
        elif "{joint}" in pattern:
            found = {joint: find(labels, pattern.replace("{joint}", joint)) for joint in joints}
        else:
            listed = pattern.split(",")
            if len(listed) != len(joints):
                joints = driven(system) if kind == "effort" else tuple(arm_joints(system))
            found = {joint: find(labels, label) for joint, label in zip(joints, listed, strict=False)}
            found = found if len(listed) == len(joints) and None not in found.values() else {}
        choice[kind] = {joint: column for joint, column in found.items() if column is not None}
        needed = [j for j in choice["position"] if j in (driven(system) if kind == "effort" else joints)]
        if not choice[kind] or set(needed) - set(choice[kind]):
            raise InputError(
                f"--{kind} {pattern!r} does not find a column for each of {listing(needed or joints)}. "
                f"The columns are {listing(labels, 30)}. In a pattern, {{joint}} is a joint's name, "
                "{n} its number from 1 and {i} from 0."
            )
    return choice
