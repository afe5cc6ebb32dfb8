"""What was found about the body, and the sentences that say it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...systems import System

WORDS = {
    "mass": "Masses of the links",
    "damping": "Damping",
    "friction": "Coulomb friction",
    "rotor_inertia": "Rotor inertia",
    "max_velocity": "The demonstrations ride a speed limit, which `imitate` keeps",
    "max_effort": "The demonstrations ride a torque limit, which `imitate` keeps",
}


@dataclass(frozen=True)
class Change:
    """A parameter that differs from the description's.

    Attributes:
        nominal: the description's value, or None if it has none.
        interval: of 90%; None if the value was given, or if the data do not bound it.
        source: "torques", "controls", "motion" or "given".
    """

    value: float
    nominal: float | None
    interval: list[float] | None
    unit: str
    source: str

    @classmethod
    def read(cls, data: Mapping[str, Any]) -> "Change":
        nominal, ends = data["nominal"], data["interval"]
        return cls(
            float(data["value"]),
            None if nominal is None else float(nominal),
            [float(ends[0]), float(ends[1])] if ends else None,
            str(data["unit"]),
            str(data["source"]),
        )

    def __str__(self) -> str:
        ends = "{:.3g} to {:.3g}".format(*self.interval) if self.interval else "the data cannot tell"
        return f"{self.value:.3g} {self.unit}".strip() + f" ({ends})" * (self.source != "given")


@dataclass(frozen=True, eq=False)
class Finding:
    """A system with the changes that were made to it, and notes on how they were judged."""

    system: System
    changes: dict[str, Change] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, system: System, changes: dict[str, Change]) -> "Finding":
        return cls(system.changed({name: each.value for name, each in changes.items()}), changes)

    def then(self, later: "Finding") -> "Finding":
        return Finding(later.system, self.changes | later.changes, self.notes + later.notes)


def sentences(body: Mapping[str, Change]) -> list[str]:
    """Say how the body differs from its description, one kind of parameter a sentence."""
    kinds: dict[str, list[str]] = {}
    lines = []
    for name, change in body.items():
        part, _, kind = name.rpartition(".")
        if change.source == "given":
            kinds.setdefault("Limits that were given, which `imitate` keeps", []).append(f"{name} {change}")
        elif kind == "payload":
            centre = [body[key].value for axis in "xyz" if (key := f"{name}_{axis}") in body]
            place = ", centred at {:.3f}, {:.3f}, {:.3f} m in its frame".format(*centre) if centre else ""
            lines.append(f"Your arm carries about {change} more at the hand ({part}){place}.")
        elif not part or not kind.startswith("payload"):
            heading, label = (WORDS[kind], part) if part and kind in WORDS else ("Parameters", name)
            was = f" in place of {change.nominal:.3g}" if change.nominal else ""
            kinds.setdefault(heading, []).append(f"{label} {change}{was}")
    return lines + [f"{heading}: {'; '.join(parts)}." for heading, parts in kinds.items()]
