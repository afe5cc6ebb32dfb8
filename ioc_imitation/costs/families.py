"""A family of costs is a choice of blocks: the effort, the reference, and further terms.

Its core is n' W(s) n / 2 + b(s)' n in scaled signals n = (signal - centre) / scale. Only position-like
signals have a linear term, which is their goal or reference; velocities and efforts are weighed about zero.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..errors import InputError
from ..systems import Robot, System
from ..systems.scaling import kinds
from .features import CONSTANT, GOAL, Basis, Feature

Scales = Mapping[str, tuple[float, float]]

HAND_POSITION = ("hand.x", "hand.y", "hand.z")
HAND_AXES = tuple(f"hand.{axis}{along}" for axis in "xz" for along in "xyz")

RIDGE = 0.1
"""A wrapped square is rounded within this angle of half a turn. A sharp ridge defeats the solvers."""


EFFORTS = ("torque", "net-torque", "acceleration")

VARYING = Basis(2, 6)
"""Of weights that vary in time. Least jerk, for one, is least a^2 / (s (1 - s))."""

PRESETS: dict[str, dict[str, Any]] = {
    "constant": {},
    "effort": {"reference": "none"},
    "line": {"reference": "line"},
    "spline": {"reference": "spline"},
    "path": {"reference": "path"},
    "varying": {"varying": True},
    "coupled": {"coupled": "states"},
    "coupled-effort": {"coupled": "all"},
    "hand": {"hand": HAND_POSITION},
    "hand-pose": {"hand": HAND_POSITION + HAND_AXES},
    "quartic": {"quartic": True},
    "wrapped": {"wrapped": True},
    "own-goal": {"reference": "own-goal"},
}
_MIXTURES = {"effort+varying": "varying-effort", "spline+coupled": "coupled-spline"}


@dataclass(frozen=True)
class Family:
    """Which terms a cost has.

    Attributes:
        reference: what the positions are drawn to: "none", a "constant" goal, each motion's "own-goal", a
            goal that moves along a "line" or a "spline", or a "path" with its velocities and accelerations.
        knots: the number of coefficients of a spline or a path; 0 leaves it to the data.
        effort: one of `EFFORTS`; a system that is no robot has only the first, its controls.
        varying: whether the weights on states vary in time; without a reference, those on efforts too.
        coupled: with "states", those of one kind have cross terms; with "all", the controls too.
        hand: signals of the end effector that have weights and a reference of their own.
        quartic: whether each position's distance from its centre is also paid for to the fourth power.
        wrapped: whether angles count only up to whole turns from their centres.
        criteria: the names of given features, which stand in place of all the terms above.
        paced: whether a motion keeps its shape at another duration; see `Feature.timed_for`.
    """

    reference: str = "constant"
    knots: int = 0
    effort: str = "torque"
    varying: bool = False
    coupled: str = ""
    hand: tuple[str, ...] = ()
    quartic: bool = False
    wrapped: bool = False
    criteria: tuple[str, ...] = ()
    paced: bool = False

    @classmethod
    def named(cls, name: str) -> "Family":
        """Return the family of presets that are joined by +, as in "line+hand" or "spline:12"."""
        blocks: dict[str, Any] = {}
        for part in name.split("+"):
            kind, colon, size = part.strip().partition(":")
            kinds = {alias: mixture for mixture, alias in _MIXTURES.items()}.get(kind, kind).split("+")
            kinds += ["spline"] * (kind == "varying" and bool(colon))
            sized = size.isdecimal() and 4 <= int(size) <= 200 and {"spline", "path"} & {*kinds}
            if kinds[0] not in PRESETS or (colon and not sized):
                raise InputError(
                    f"There is no family {part!r}. "
                    f"Choose from: {', '.join([*PRESETS, *_MIXTURES.values()])}; or join several by +. "
                    "Splines and paths take from 4 to 200 coefficients, as in spline:12."
                )
            for block, value in (pair for each in kinds for pair in PRESETS[each].items()):
                if blocks.setdefault(block, value) != value:
                    raise InputError(f"The family {name!r} has two kinds of {block}. Leave out one.")
            blocks |= {"knots": int(size)} if colon else {}
        if blocks.get("reference") == "path" and blocks.keys() - {"reference", "knots"}:
            raise InputError(f"A path takes no other blocks, as in {name!r}. Use a spline.")
        return cls(**blocks)

    @property
    def name(self) -> str:
        """The presets that make it up."""
        if self.criteria:
            return "features" + "+varying" * self.varying
        own = [name for name, blocks in PRESETS.items() if blocks and blocks.items() <= vars(self).items()]
        name = _MIXTURES.get("+".join(own), "+".join(own)) or "constant"
        if name == "spline+varying":
            return f"varying:{self.knots}"
        return name.replace("spline", f"spline:{self.knots}")

    @property
    def follows_a_curve(self) -> bool:
        """Whether the reference is so free that it could absorb any one demonstration."""
        return self.reference in ("spline", "path")

    def signals(self, system: System) -> tuple[list[str], list[str], list[str]]:
        """Return the signals with a reference, the other states, and the efforts."""
        count, efforts = system.position_count, list(system.control_names)
        if isinstance(system, Robot):
            kind = {"torque": "effort", "net-torque": "net_effort"}.get(self.effort, self.effort)
            efforts = [f"{joint}.{kind}" for joint in system.actuated]
        placed = [*system.state_names[: count * (self.reference != "none")], *self.hand]
        return placed, list(system.state_names[count:]), efforts

    def features(
        self, system: System, scales: Scales, *, terminal_time: float | None = None
    ) -> list[Feature]:
        """Return its features; with a terminal time, terminal terms too, weighed as if paid for that long."""
        (placed, others, efforts), stiffness = self.signals(system), VARYING if self.varying else CONSTANT
        features = [product((name, name), scales, stiffness) for name in placed + others]
        features += [
            product((name, name), scales, stiffness if self.reference == "none" else CONSTANT)
            for name in efforts
        ]
        states = [name for name in system.state_names if name in placed + others]
        for names in [states, efforts][: ("", "states", "all").index(self.coupled)]:
            pairs = itertools.combinations(zip(names, kinds(system, names), strict=True), 2)
            features += [product((one, two), scales) for (one, kind), (two, other) in pairs if kind == other]
        # b(s) is the product of the weights and the reference.
        curve = Basis(3, self.knots) if self.knots else Basis(1, 2) if self.reference == "line" else CONSTANT
        curve = stiffness if self.varying and not self.knots else curve
        if self.reference == "own-goal":
            features = [_about_the_goal(each, states[: system.position_count]) for each in features]
        for name in self.hand if self.reference == "own-goal" else placed:
            features.append(product((name,), scales, stiffness if name in self.hand else curve))
        if self.quartic:
            features += [
                _quartic(name, *scales[name]) for name in system.state_names[: system.position_count]
            ]
        if self.wrapped:
            angles = [(name,) for name in states if system.unit(name) == "rad"]
            features = [
                _wrapped(each, scales) if (*{*each.factors},) in angles else each for each in features
            ]
        return features + (terminal_features(system, scales, terminal_time) if terminal_time else [])


def terminal_features(system: System, scales: Scales, time: float) -> list[Feature]:
    """Return a square about a goal for each state, weighed as if paid for that long."""
    return [
        product(factors, scales, terminal_time=time)
        for name in system.state_names
        for factors in ((name, name), (name,))
    ]


def product(
    factors: Sequence[str], scales: Scales, basis: Basis = CONSTANT, terminal_time: float | None = None
) -> Feature:
    """Return the feature n_a, n_a n_b or n_a^2 / 2."""
    square = len(factors) == 2 and factors[0] == factors[1]
    parts: list[Any] = [["div", ["sub", name, scales[name][0]], scales[name][1]] for name in factors]
    name = f"{factors[0]}^2" if square else " * ".join(factors)
    terminal = terminal_time is not None
    expression = ["mul", (0.5 if square else 1.0) * (terminal_time or 1.0), *parts]
    return Feature(
        f"final {name}" if terminal else name,
        expression,
        basis,
        terminal,
        tuple(factors),
        tuple(scales[each] for each in factors),
    )


def _about_the_goal(feature: Feature, positions: Sequence[str]) -> Feature:
    parts = [
        ["div", ["sub", name, GOAL + name], part[2]] if name in positions else part
        for name, part in zip(feature.factors, feature.expression[2:], strict=True)
    ]
    return replace(feature, expression=[*feature.expression[:2], *parts])


def _quartic(name: str, centre: float, scale: float) -> Feature:
    return Feature(f"({name} - {centre:.4g})^4", ["sq", ["sq", ["sub", name, centre]]], gain=scale**-4 / 12)


def _wrapped(feature: Feature, scales: Scales) -> Feature:
    """Replace n^2 / 2 by P(d) / scale^2 and n by P'(d) / scale, with P = d^2 / 2 for the wrapped angle d."""
    centre, scale = scales[feature.factors[0]]
    steep, apart = (math.pi - RIDGE) / RIDGE, ["sub", feature.factors[0], centre]
    bindings = [
        ["#d", ["atan2", ["sin", apart], ["cos", apart]]],
        ["#over", ["max", 0.0, ["sub", ["abs", "#d"], math.pi - RIDGE]]],
    ]
    if len(feature.factors) == 2:
        body = ["div", ["sub", ["sq", "#d"], ["mul", 1 + steep, ["sq", "#over"]]], scale**2]
    else:
        body = ["div", ["sub", "#d", ["mul", 1 + steep, ["sign", "#d"], "#over"]], scale]
    return replace(feature, expression=["mul", feature.expression[1], ["let", bindings, body]])
