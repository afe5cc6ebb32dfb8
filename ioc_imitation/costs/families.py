"""The families of costs that are tried when the user names no features.

Each is n' W n / 2 + b(s)' n in scaled signals n = (signal - centre) / scale. Only position-like signals
have a linear term, which is their goal or reference; velocities and efforts are weighed about zero.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..systems import System
from ..systems.scaling import kinds
from .features import CONSTANT, Basis, Feature

Scales = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Family:
    """Which terms a cost has.

    Attributes:
        reference: the basis in time of the reference.
        stiffness: the basis in time of the weights on positions.
        coupled: whether states of one kind have cross terms, and with "all" the controls too.
        net_of_gravity: whether the effort is the torque less what holds the robot up.
        hand: whether the end effector's position has weights and a reference of its own.
    """

    name: str
    reference: Basis = CONSTANT
    stiffness: Basis = CONSTANT
    coupled: str = ""
    net_of_gravity: bool = False
    hand: bool = False

    @property
    def follows_a_curve(self) -> bool:
        """Whether the reference is so free that it could absorb any one demonstration."""
        return self.reference.size > 2

    def signals(self, system: System) -> tuple[list[str], list[str], list[str]]:
        """Return the signals with a reference, the other states, and the efforts."""
        count = system.position_count
        placed = [*system.state_names[:count], *(f"hand.{axis}" for axis in "xyz" if self.hand)]
        efforts = [
            name.removesuffix("effort") + "net_effort" if self.net_of_gravity else name
            for name in system.control_names
        ]
        return placed, list(system.state_names[count:]), efforts

    def features(
        self, system: System, scales: Scales, *, terminal_time: float | None = None
    ) -> list[Feature]:
        """Return its features; with a terminal time, terminal terms too, weighed as if paid for that long."""
        placed, others, efforts = self.signals(system)
        features = [
            product((name, name), scales, self.stiffness if name in placed else CONSTANT)
            for name in placed + others + efforts
        ]
        for names in ([system.state_names] if self.coupled else []) + (
            [efforts] if self.coupled == "all" else []
        ):
            pairs = itertools.combinations(zip(names, kinds(system, names), strict=True), 2)
            features += [product((one, two), scales) for (one, kind), (two, other) in pairs if kind == other]
        features += [product((name,), scales, self.reference) for name in placed]
        if terminal_time is not None:
            for name in system.state_names:
                features += [
                    product(factors, scales, terminal_time=terminal_time)
                    for factors in ((name, name), (name,))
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
    return Feature(f"final {name}" if terminal else name, expression, basis, terminal, tuple(factors))
