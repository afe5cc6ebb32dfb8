"""The families of costs that are tried when the user names no features.

Each is n' W(s) n / 2 + b(s)' n in scaled signals n = (signal - centre) / scale. Only position-like signals
have a linear term, which is their goal or reference; velocities and efforts are weighed about zero.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..systems import System
from ..systems.scaling import kinds
from .features import CONSTANT, Basis, Feature

Scales = Mapping[str, tuple[float, float]]

HAND_POSITION = ("hand.x", "hand.y", "hand.z")
HAND_AXES = tuple(f"hand.{axis}{along}" for axis in "xz" for along in "xyz")

RIDGE = 0.1
"""A wrapped square is rounded within this angle of half a turn. A sharp ridge defeats the solvers."""


@dataclass(frozen=True)
class Family:
    """Which terms a cost has.

    Attributes:
        reference: the basis in time of the reference.
        stiffness: the basis in time of the weights on states.
        coupled: with "states", those of one kind have cross terms; with "all", the controls too.
        net_of_gravity: whether the effort is the torque less what holds the robot up.
        hand: signals of the end effector that have weights and a reference of their own.
        quartic: whether each position's distance from `centres` is also paid for to the fourth power.
        wrapped: whether angles count only up to whole turns from `centres`.
        centres: of the positions; by default their means.
        aimless: whether positions cost nothing, so that only how the body moves between its ends counts.
            `stiffness` is then the basis of the efforts' weights too.
    """

    name: str
    reference: Basis = CONSTANT
    stiffness: Basis = CONSTANT
    coupled: str = ""
    net_of_gravity: bool = False
    hand: tuple[str, ...] = ()
    quartic: bool = False
    wrapped: bool = False
    centres: tuple[float, ...] = ()
    aimless: bool = False

    @property
    def follows_a_curve(self) -> bool:
        """Whether the reference is so free that it could absorb any one demonstration."""
        return self.reference.size > 2

    def signals(self, system: System) -> tuple[list[str], list[str], list[str]]:
        """Return the signals with a reference, the other states, and the efforts."""
        count, efforts = system.position_count, list(system.control_names)
        if self.net_of_gravity:
            efforts = [name.removesuffix("effort") + "net_effort" for name in efforts]
        placed = [] if self.aimless else [*system.state_names[:count], *self.hand]
        return placed, list(system.state_names[count:]), efforts

    def size(self, system: System) -> int:
        """Return how many running weights it has."""
        return sum(each.basis.size for each in self.features(system, defaultdict(lambda: (0.0, 1.0))))

    def features(
        self, system: System, scales: Scales, *, terminal_time: float | None = None
    ) -> list[Feature]:
        """Return its features; with a terminal time, terminal terms too, weighed as if paid for that long."""
        placed, others, efforts = self.signals(system)
        features = [product((name, name), scales, self.stiffness) for name in placed + others]
        features += [
            product((name, name), scales, self.stiffness if self.aimless else CONSTANT) for name in efforts
        ]
        for names in [list(system.state_names), efforts][: ("", "states", "all").index(self.coupled)]:
            pairs = itertools.combinations(zip(names, kinds(system, names), strict=True), 2)
            features += [product((one, two), scales) for (one, kind), (two, other) in pairs if kind == other]
        features += [product((name,), scales, self.reference) for name in placed]
        if self.quartic:
            features += [_quartic(name, *scales[name]) for name in placed]
        if self.wrapped:
            features = [
                _wrapped(each, scales) if system.unit(each.factors[0]) == "rad" else each for each in features
            ]
        for name in system.state_names if terminal_time else ():
            features += [
                product(factors, scales, terminal_time=terminal_time) for factors in ((name, name), (name,))
            ]
        return features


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
