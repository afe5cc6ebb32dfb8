"""How a cost was learned and how far to trust it: `cost.evidence` with types. Any of it may be absent."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

import numpy as np

from ..costs import Cost
from ..errors import InputError
from .body.findings import Change

Value = TypeVar("Value")
Intervals = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Record:
    """One demonstration.

    Attributes:
        projection_error, imitation_error: RMS distances in position from the raw samples.
        bound: on the largest distance between the projection and the optimum between its ends.
        ends: the first and the last state of the mimic whose error was measured.
    """

    source: str
    duration: float | None
    samples: int | None
    projection_error: float | None
    imitation_error: float | None
    bound: float | None
    ends: np.ndarray | None


@dataclass(frozen=True)
class HandError:
    """The RMS error of a frame: that to expect, or on the demonstrations if none could be held out."""

    frame: str
    mm: float
    degrees: float


@dataclass(frozen=True)
class Tried:
    """A hypothesis, its number of weights and its RMS errors."""

    family: str
    weights: int | None = None
    imitation_error: float | None = None
    held_out_error: float | None = None
    chosen: bool = False


@dataclass(frozen=True)
class Evidence:
    """Errors are RMS distances in position.

    Attributes:
        imitation_error: of the cost's optima from the demonstrations, between their ends.
        expected_error: the same with each demonstration held out of the fit.
        straight_error: of a straight move at constant speed.
        errors_by_unit: `error` for the positions of each unit, where they have several.
        tried, screened: the hypotheses that were fitted on the true dynamics, and those that had a quick fit.
        undetermined: the terms whose weights the prior decided; None if that was not assessed.
        intervals, share_intervals: 90% intervals of weights, and of `shares` of the cost.
        alternatives: other hypotheses that predict about as well.
        confounded: groups of features that the data cannot tell apart.
        rival_distance: to a cheaper motion than a mimic, if one was found.
        minima: whether the demonstrations are near local minima of the cost, and not only stationary.
        body: each parameter that was changed from the system's description.
        lines, own: what the method says for a person, and its further data.
    """

    records: list[Record] = field(default_factory=list)
    imitation_error: float | None = None
    expected_error: float | None = None
    straight_error: float | None = None
    hand: HandError | None = None
    errors_by_unit: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    method: str | None = None
    family: str | None = None
    effort: str | None = None
    tried: list[Tried] = field(default_factory=list)
    screened: list[Tried] = field(default_factory=list)
    undetermined: list[str] | None = None
    intervals: Intervals = field(default_factory=dict)
    shares: dict[str, float] = field(default_factory=dict)
    share_intervals: Intervals = field(default_factory=dict)
    alternatives: list[str] = field(default_factory=list)
    confounded: list[list[str]] = field(default_factory=list)
    rival_distance: float | None = None
    minima: bool = True
    lines: list[str] = field(default_factory=list)
    own: dict[str, Any] = field(default_factory=dict)
    body: dict[str, Change] = field(default_factory=dict)

    @property
    def error(self) -> float | None:
        """The expected error, or else the imitation error."""
        return self.imitation_error if self.expected_error is None else self.expected_error

    def to_dict(self) -> dict[str, Any]:
        data = asdict(self)
        records = [each | {"ends": _maybe(np.ndarray.tolist, each["ends"])} for each in data.pop("records")]
        bounds = [each.pop("bound") for each in records]
        outer = {name: data.pop(name) for name in ("expected_error", "imitation_error", "straight_error")}
        outer |= {name: data.pop(name) for name in ("errors_by_unit", "body")}
        outer |= {"hand_error": data.pop("hand"), "demonstrations": records, "notes": data.pop("notes")}
        for name in ("intervals", "share_intervals"):
            data[name] = {term: list(ends) for term, ends in data[name].items()}
        method = {"name": data.pop("method"), **data.pop("own"), **data}
        return outer | {"method": method | {"bounds": None if None in bounds else bounds}}

    @classmethod
    def of(cls, cost: Cost) -> "Evidence":
        try:
            return cls._read(cost)
        except (AttributeError, KeyError, IndexError, OverflowError, TypeError, ValueError) as error:
            raise InputError(
                f"The cost's evidence is damaged ({error}). Restore it from a copy, or run `learn` again."
            ) from error

    @classmethod
    def _read(cls, cost: Cost) -> "Evidence":
        evidence, method = cost.evidence, dict(cost.evidence.get("method") or {})
        count, shape = len(cost.demonstrations), (2, cost.system.state_size)
        entries, bounds = (
            evidence.get("demonstrations") or [{}] * count,
            method.pop("bounds", None) or [None] * count,
        )
        records = [
            Record(
                str(entry.get("source", f"demonstration {index + 1}")),
                _maybe(float, entry.get("duration")),
                _maybe(int, entry.get("samples")),
                _maybe(float, entry.get("projection_error")),
                _maybe(float, entry.get("imitation_error")),
                _maybe(float, bound),
                _maybe(lambda ends: np.asarray_chkfinite(ends, float).reshape(shape), entry.get("ends")),
            )
            for index, entry, bound in zip(range(count), entries, bounds, strict=count > 0)
        ]

        # Version 1 marks no hypothesis as chosen, and names each as `search.label` does.
        effort = method.get("effort")
        winner = f"{method.get('family')}" + f" ({effort})" * (effort not in (None, "torque", "control"))

        def tried(name: str) -> list[Tried]:
            return [
                Tried(
                    str(each["family"]),
                    _maybe(int, each.get("weights")),
                    _maybe(float, each.get("imitation_error")),
                    _maybe(float, each.get("held_out_error")),
                    bool(each.get("chosen", each["family"] == winner)),
                )
                for each in method.pop(name, None) or ()
            ]

        def intervals(name: str) -> Intervals:
            given = (method.pop(name, None) or {}).items()
            return {
                term: (float(ends[0]), float(ends[1])) for term, ends in given if ends and None not in ends
            }

        hand = evidence.get("hand_error")
        return cls(
            records,
            _maybe(float, evidence.get("imitation_error")),
            _maybe(float, evidence.get("expected_error")),
            _maybe(float, evidence.get("straight_error")),
            HandError(str(hand["frame"]), float(hand["mm"]), float(hand["degrees"])) if hand else None,
            {unit: float(error) for unit, error in (evidence.get("errors_by_unit") or {}).items()},
            _texts(evidence.get("notes")),
            _maybe(str, method.pop("name", None)),
            _maybe(str, method.pop("family", None)),
            _maybe(str, method.pop("effort", None)),
            tried("tried"),
            tried("screened"),
            _maybe(_texts, method.pop("undetermined", None)),
            intervals("intervals"),
            {name: float(share) for name, share in (method.pop("shares", None) or {}).items()},
            intervals("share_intervals"),
            _texts(method.pop("alternatives", None)),
            [_texts(names) for names in method.pop("confounded", None) or ()],
            _maybe(float, method.pop("rival_distance", None)),
            bool(method.pop("minima", True)),
            _texts(method.pop("lines", None)),
            method,
            {str(name): Change.read(each) for name, each in (evidence.get("body") or {}).items()},
        )


def _maybe(kind: Callable[[Any], Value], value: Any) -> Value | None:
    return None if value is None else kind(value)


def _texts(values: Any) -> list[str]:
    return [str(each) for each in values or ()]
