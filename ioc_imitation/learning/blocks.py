"""The hypotheses that are open to the search: where it starts, and what is one block away."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from ..costs.families import EFFORTS, HAND_AXES, HAND_POSITION, VARYING, Family
from ..costs.features import CONSTANT
from ..demonstrations.task import Task
from ..errors import InputError
from ..estimators.fit import Candidate
from ..estimators.path import KNOTS, PHASES, knots_for
from ..systems import Robot
from .features import FeatureChoice, chosen_features, entries_of

MOST_COUPLED = 8
"""With more positions than this, cross terms are too many to try unasked."""

MOST_COEFFICIENTS = 1000
"""Of a spline reference, over all positions."""


def _efforts(task: Task) -> tuple[str, ...]:
    """Return the efforts that differ. Where gravity loads no joint, the net torque is the torque."""
    weight = cast(Robot, task.system).inverse_dynamics(task.positions[0].T, 0, 0).full()
    return tuple(each for each in EFFORTS if each != "net-torque" or np.abs(weight).max() > 1e-9)


@dataclass(frozen=True, eq=False)
class Blocks:
    """What the user left open.

    Attributes:
        named: the family that was named, of which only the effort and a spline's size may be open.
        efforts: those that may be tried.
        entries: the features that were given, as `entries_of` returns them.
        paths: whether the method may learn a path.
        further: families that a method adds.
    """

    task: Task
    named: Family | None
    efforts: tuple[str, ...]
    entries: dict[str, Any]
    paths: bool
    further: tuple[Family, ...] = ()

    @classmethod
    def of(
        cls,
        task: Task,
        family: str | None,
        effort: str | None,
        features: FeatureChoice | None,
        *,
        paths: bool,
    ) -> "Blocks":
        drive, named = getattr(task.system, "drive", None), Family.named(family) if family else None
        if effort is not None and (effort not in EFFORTS or drive is None):
            raise InputError(
                f"The effort cannot be {effort!r} here. For a robot, choose from: {', '.join(EFFORTS)}."
            )
        if features is not None and (effort or named not in (None, Family(varying=True))):
            raise InputError(
                "Features say what the family and the effort would; only the family `varying` goes with "
                "them. Leave out one or the other."
            )
        if effort:
            task.variant("acceleration" if effort == "acceleration" else "effort")  # refuses what cannot be
        own = ("torque",) if drive in (None, "effort") else (drive,)
        efforts = (effort,) if effort else _efforts(task) if drive == "effort" and task.is_flat else own
        paths &= task.is_flat and features is None and effort in (None, "acceleration")
        if named and named.reference == "path" and not paths:
            raise InputError(
                "A path needs the default method, a robot whose joints are all driven, and acceleration as "
                "the effort. Use the family `spline`."
            )
        if named and named.reference == "own-goal" and task.free_end:
            raise InputError("A motion with a free end has no goal of its own. Use the family `constant`.")
        paths &= named is None or (named == Family(named.reference, named.knots) and named.follows_a_curve)
        return cls(task, named, efforts, dict(entries_of(features)) if features is not None else {}, paths)

    @property
    def starts(self) -> list[Family]:
        if self.entries:
            # Criteria are so alike that noise would spread the cost over all of them. Formulas go together.
            written = any(each is not None for each in self.entries.values())
            sets = [tuple(self.entries)] if written else [(name,) for name in self.entries]
            return [Family(criteria=each, varying=bool(self.named)) for each in sets]
        first = self.named or Family()
        first = replace(first, knots=first.knots or self._knots[0] * first.follows_a_curve)
        return [self._paced(replace(first, effort=effort)) for effort in self.efforts]

    @property
    def last_resort(self) -> list[Family]:
        """What to try where no start can be fitted."""
        if self.entries or (self.named and (self.named.knots or not self.named.follows_a_curve)):
            return []
        curve = replace(self.starts[0], reference="spline")
        return [self._paced(replace(curve, knots=size)) for size in self._knots[:3]]

    def neighbours(self, family: Family) -> list[Family]:
        """Return the families that differ in one block, those with fewer or simpler ones first."""
        if self.entries:
            if len(self.starts) == 1:
                return []
            sets = [
                [each for each in self.entries if (each in family.criteria) != (each == name)]
                for name in self.entries
            ]
            return [replace(family, criteria=tuple(each)) for each in sorted(sets, key=len) if each]
        changes: list[dict[str, Any]] = [{"effort": each} for each in self.efforts]
        if family.knots and not (self.named and self.named.knots):
            changes += [{"knots": size} for size in self._knots if size > family.knots][:1]
        changes += [] if self.named else self._changes(family)
        near = [self._paced(replace(family, **each), family) for each in changes]
        if self.task.durations_differ:
            near.append(replace(family, paced=not family.paced))
        further = [replace(each, effort=family.effort) for each in self.further if not self.named]
        return [each for each in [*near, *further] if each != family and self._allowed(each)]

    def _changes(self, family: Family) -> Iterator[dict[str, Any]]:
        if type(family) is not Family:
            return
        task, count = self.task, self.task.system.position_count
        for reference in ("none", "constant", "line", *["own-goal"] * (not task.free_end)):
            if reference != "none" or count < task.system.state_size:
                yield {"reference": reference, "knots": 0}
        if count <= MOST_COUPLED and len(task.system.names) > 2:
            yield from (
                {"coupled": each}
                for each in {"": ["states"], "states": ["", "all"]}.get(family.coupled, ["states"])
            )
        yield {"quartic": not family.quartic}
        if isinstance(task.system, Robot) and count > 1:
            yield {"hand": () if family.hand == HAND_POSITION else HAND_POSITION}
            if family.coupled and not family.hand:  # cross terms can stand in for a spring at the hand
                yield {"coupled": "", "hand": HAND_POSITION}
            if family.hand and count > 3:
                yield {"hand": HAND_POSITION + HAND_AXES}
        yield {"varying": not family.varying}
        if family.reference == "constant" and not task.free_end:  # else the goal has as many weights again
            yield {"varying": True, "reference": "own-goal"}
        if task.goals_differ and count < task.system.state_size and not (family.coupled or family.hand):
            yield {"varying": True, "reference": "none", "knots": 0, "quartic": False}  # one profile of speed
        if (
            "rad" in task.system.units[:count]
            and np.abs(task.positions - task.positions[0, -1]).max() > np.pi
        ):
            yield {"wrapped": not family.wrapped}
        if not (family.knots or family.coupled or family.hand or family.quartic):
            yield {"reference": "spline", "knots": self._knots[0]}

    def _allowed(self, family: Family) -> bool:
        """Tell whether the blocks go together, and whether the demonstrations are enough to tell them."""
        count, bare = len(self.task.demonstrations), family.reference == "none"
        if self.named:
            return True
        if (bare and (family.quartic or family.wrapped or family.coupled)) or (
            family.wrapped and (family.coupled or family.knots)
        ):
            return False
        if family.varying and family.reference == "line":  # its reference is a curve already
            return False
        if family.reference == "own-goal" and getattr(self.task.system, "goal_planes", None):
            return False
        if family.reference == "own-goal" and not (family.varying or self.task.goals_differ):
            return False
        further = family.varying + bool(family.coupled) + bool(family.hand) + family.quartic
        if count > 2:
            return further + (family.reference == "line" or bool(family.knots)) <= 3
        if family.knots:
            return not further and not self.paths
        shaped = family.hand or family.quartic or family.varying
        return further + (family.reference == "line") <= 1 and not (
            shaped and (count < 2 or family.varying > bare)
        )

    def shapes(self, family: Family) -> bool:
        """A reference that moves, or weights that vary, make a shape, which is kept at any duration."""
        return bool(family.varying or family.knots or (family.reference == "line" and self.task.is_flat))

    def _paced(self, family: Family, parent: Family | None = None) -> Family:
        shapes = self.shapes(family)
        return family if parent and self.shapes(parent) == shapes else replace(family, paced=shapes)

    @cached_property
    def _knots(self) -> list[int]:
        """The sizes of a spline reference, from one that roughly follows the first demonstration."""
        task = self.task
        least = knots_for(task.curves[0].curve(task.durations[0] * PHASES), 0.03 * task.spread)
        samples = min(task.steps or np.inf, max(len(each.time) for each in task.demonstrations))
        most = max(min(0.7 * samples, MOST_COEFFICIENTS / task.system.position_count), KNOTS[0])
        return [size for size in KNOTS if min(least, most / 2) <= size <= most]

    def candidate(self, family: Family, task: Task | None = None, **options: Any) -> Candidate:
        """Return a family's features, on the task with the drive that they need."""
        task, scales = task or self.task, options.pop("scales", None)
        if family.criteria:
            entries = [(name, self.entries[name]) for name in family.criteria]
            task, features = chosen_features(task, entries, VARYING if family.varying else CONSTANT)
            return Candidate(task, family, features, **options)
        if isinstance(task.system, Robot):
            task = task.variant("effort" if family.effort.endswith("torque") else family.effort)
        return Candidate(task, family, task.features(family, scales), **options)
