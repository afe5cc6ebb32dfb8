"""Joint states as messages, each of which names the joints that it carries."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..systems import System
from .clocks import is_set, synchronise
from .columns import arm_joints, match_names
from .gripper import gripper_labels
from .labels import fold
from .options import ReadOptions
from .samples import Log, Signals, limit_samples, listing

KINDS = ("position", "velocity", "effort")


class Messages:
    """Collects the values of joints compactly, whatever order or subset each message has.

    Args:
        pattern: what the robot's joints are called in the messages, as for columns.
    """

    def __init__(self, system: System, options: ReadOptions, pattern: str | None) -> None:
        self.count = 0
        self._system, self._options, self._pattern = system, options, pattern
        self._kinds = [kind for kind in KINDS if not options.patterns or kind in options.patterns]
        self._blocks: dict[tuple[str, str, tuple[str, ...]], tuple[array[int], bytearray]] = defaultdict(
            lambda: (array("q"), bytearray())
        )

    def add(self, names: Sequence[str], *fields: Any, topic: str = "") -> None:
        """Add a message's positions, velocities and efforts; a field of another length is absent."""
        self.put([self.count], names, [np.asarray(each, float) for each in fields], topic)
        self.count += 1
        limit_samples(self.count)

    def put(
        self, rows: Sequence[int], names: Sequence[str], fields: Sequence[np.ndarray], topic: str
    ) -> None:
        """Set the messages `rows`, which have the same names. Each field has a row a message."""
        for kind, values in zip(KINDS, fields, strict=False):
            if values.shape[-1] == len(names) > 0 and kind in self._kinds:
                indices, kept = self._blocks[topic, kind, tuple(names)]
                indices.extend(rows)
                kept += values.tobytes()

    def _joints(self) -> dict[str, str]:
        """Return the joint for each name in the messages that means one."""
        seen = {fold(name): name for _, _, names in self._blocks for name in names if name}
        exact = [
            name for _, _, names in self._blocks for name in names if name in self._system.position_names
        ]
        names = list((seen | {fold(name): name for name in exact}).values())
        found = match_names(names, self._system, self._pattern) if names else {}
        joints = {
            fold(names[index]): joint
            for joint, index in found.items()
            if joint in self._system.position_names
        }
        return {
            name: joints[fold(name)] for _, _, each in self._blocks for name in each if fold(name) in joints
        } | {name: name for name in exact if self._pattern is None}

    def choose_topics(self) -> list[str]:
        """Keep the topics that carry the robot's joints or a gripper, each from one topic. Return them."""
        joints, arm = self._joints(), set(arm_joints(self._system))
        carried: dict[str, set[str]] = defaultdict(set)
        for topic, _, names in self._blocks:
            carried[topic] |= {
                joints.get(name, name)
                for name in (*filter(joints.get, names), *self._grippers(names, joints))
            }
        kept, known = [], set[str]()
        for topic in sorted(carried, key=lambda topic: -len(carried[topic] & arm)):
            if carried[topic] & known & arm:
                rivals = [each for each in carried if carried[each] & carried[topic] & arm]
                raise InputError(
                    f"The motion could be in {listing(rivals)}. Choose one, as in --topic {rivals[0]}."
                )
            if carried[topic] - known:
                kept.append(topic)
                known |= carried[topic]
        if kept and self._options.topics and (idle := [topic for topic in carried if topic not in kept]):
            raise InputError(
                f"{listing(idle)} adds no joint of the robot and no gripper. Leave out that --topic."
            )
        for key in [key for key in self._blocks if kept and key[0] not in kept]:
            del self._blocks[key]
        return kept

    def has_arm(self) -> bool:
        return not set(self._joints().values()).isdisjoint(arm_joints(self._system))

    def _grippers(self, names: Sequence[str], joints: dict[str, str]) -> list[str]:
        return gripper_labels([name for name in names if name not in joints], self._system, self._options)

    def _publishers(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield a name and the rows for each topic and set of joints, first the one with most of the arm."""
        joints, arm = self._joints(), set(arm_joints(self._system))
        rows: dict[tuple[str, frozenset[str]], list[array[int]]] = defaultdict(list)
        for (topic, kind, names), (indices, _) in self._blocks.items():
            if kind == "position" and (not joints.keys().isdisjoint(names) or self._grippers(names, joints)):
                rows[topic, frozenset(names)].append(indices)
        weights = {
            key: sum(joints.get(name) in arm for name in key[1]) * sum(map(len, rows[key])) for key in rows
        }
        for key in sorted(rows, key=lambda key: -weights[key]):
            yield listing(sorted(key[1]), 3), np.sort(np.concatenate(rows[key]))

    def clock(self, stamps: np.ndarray, receipts: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """Return each message's time in nanoseconds, the reference for `synchronise`, and notes."""
        publishers = list(self._publishers())
        main = publishers[0][1] if publishers else np.arange(len(stamps))
        if not is_set(stamps[main]):
            return (
                receipts,
                np.array([receipts[main]] * 2),
                ["The header stamps are not set, so the times of receipt are used."],
            )
        clock, reference, notes = stamps.copy(), np.array([stamps[main], receipts[main]]), []
        for name, rows in publishers[1:]:
            clock[rows], fault = synchronise(stamps[rows], receipts[rows], reference)
            if fault:
                notes.append(f"The stamps of {name} {fault}, and were mended from the times of receipt.")
        return clock, reference, notes

    def log(self, time: np.ndarray, origins: dict[str, list[str]], place: Callable[[int], str]) -> Log:
        seen = list(dict.fromkeys(name for _, _, names in self._blocks for name in names if name))
        joints = self._joints()
        grippers = [] if self._options.gripper in joints.values() else self._grippers(seen, joints)
        values: Signals = {}
        while self._blocks:
            (_, kind, names), (rows, kept) = self._blocks.popitem()
            for name, series in zip(names, np.frombuffer(kept).reshape(len(rows), -1).T, strict=True):
                if name not in joints and (name not in grippers or kind != "position"):
                    continue
                if names.count(name) > 1:
                    raise InputError(
                        f"{place(rows[0]).capitalize()} names {name!r} twice. Mend its publisher."
                    )
                part = values.setdefault(kind if name in joints else "gripper", {})
                if (key := joints.get(name, name)) not in part:
                    part[key] = np.full(self.count, np.nan)
                part[key][np.asarray(rows)] = np.where(
                    np.isnan(series), np.inf, series
                )  # NaN is for "not sent"
        if not seen:
            raise InputError(
                "Its messages have no positions with joint names. Record both, one for each joint."
            )
        if "position" not in values:
            raise InputError(
                f"It has positions of {listing(seen)}, but the robot's joints are "
                f"{listing(self._system.position_names)}. Give the robot that was recorded, or say what its "
                f"joints "
                "are called, as in --position 'ur_{joint}' or as a list in the robot's order."
            )
        others = [name for name in seen if name not in joints and name not in grippers]
        notes = [f"Recorded, but no free joint of the robot: {listing(others)}."] * bool(others)
        if renamed := [f"{name} = {joint}" for name, joint in joints.items() if fold(name) != fold(joint)]:
            notes.append(f"The joints go by other names: {listing(renamed)}.")
        return Log(time, values, origins, place, sparse=True, notes=notes)
