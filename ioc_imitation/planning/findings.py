"""What was checked about a motion, what its constraints cost, and how far it is from the demonstrations."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..costs import Cost
from ..motions import Motion

USUAL = 0.05
"""The share of a state's spread, or of the duration, that may lie past the demonstrated range."""


@dataclass(frozen=True)
class Price:
    """What a constraint adds to the total cost, given those before it, and what the tube `predicted`.

    Attributes:
        doubt: why that prediction was not to be trusted, if it was not.
    """

    constraint: str
    cost: float
    predicted: float | None = None
    doubt: str = ""


@dataclass(frozen=True)
class Check:
    """A check for collisions.

    Attributes:
        verdict: "clear" only if proven for the whole motion on the URDF's own shapes; else "partly checked",
            "not verified" or "not checked".
    """

    verdict: str
    detail: str


@dataclass(frozen=True)
class Excess:
    """The `signal` in which the "start", "goal", "duration" or "motion" is farthest from those shown."""

    what: str
    signal: str
    beyond: float
    unit: str

    def __str__(self) -> str:
        signal = f" in {self.signal}" * (self.signal != self.what)
        return (
            f"The {self.what} lies outside what was demonstrated, by {self.beyond:.2g} {self.unit}".strip()
            + f"{signal}."
        )


@dataclass(frozen=True)
class Findings:
    """A motion was `steered` if it had to go round an obstacle, or round the robot's own links."""

    prices: tuple[Price, ...] = ()
    self_collision: Check | None = None
    obstacles: Check | None = None
    extrapolation: tuple[Excess, ...] = ()
    steered: bool = False
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def lines(self) -> list[str]:
        checks = {"Self-collision": self.self_collision, "Obstacles": self.obstacles}
        lines = [f"{name}: {check.verdict}; {check.detail}." for name, check in checks.items() if check]
        lines += [*self.notes, *map(str, self.extrapolation)]
        lines += ["What each constraint adds to the cost:"] * bool(self.prices)
        for price in self.prices:
            doubt = f", but {price.doubt}" * bool(price.doubt)
            guess = "" if price.predicted is None else f" (predicted: {price.predicted:.4g}{doubt})"
            lines.append(f"  {price.constraint}: {price.cost:.4g}{guess}")
        return lines


def extrapolation(cost: Cost, motion: Motion) -> tuple[Excess, ...]:
    """Compare a motion's ends and duration with the range of the demonstrations' own."""
    if not cost.demonstrations:
        return ()
    system, found = cost.system, []
    size = min(system.state_size, motion.states.shape[1])
    for what, node, default in (("start", 0, cost.start), ("goal", -1, cost.goal)):
        if default is None and what == "goal":
            continue
        shown = np.array(
            [each.states[node] for each in cost.demonstrations] + [default] * (default is not None)
        )
        state, shown = motion.states[node, :size], shown[:, :size]
        beyond = np.abs(state - np.clip(state, shown.min(0), shown.max(0)))
        shares = beyond / cost.coordinate_scales[:size]
        if shares[worst := int(shares.argmax())] > USUAL:
            found.append(Excess(what, system.names[worst], float(beyond[worst]), system.units[worst]))
    durations = [each.duration for each in cost.demonstrations]
    nearest = float(np.clip(motion.duration, min(durations), max(durations)))
    if abs(motion.duration - nearest) > USUAL * nearest:
        found.append(Excess("duration", "duration", abs(motion.duration - nearest), "s"))
    return tuple(found)
