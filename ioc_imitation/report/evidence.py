"""What `learn` left in a cost, checked. Any of it may be absent."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..costs import Cost
from ..errors import InputError

Value = TypeVar("Value")


@dataclass(frozen=True)
class Record:
    """One demonstration.

    Attributes:
        projection_error, imitation_error: RMS distances in position from the raw samples.
        bound: on the largest distance between the projection and the optimum between its ends.
        ends: the first and the last state of the mimic whose error was measured.
    """

    source: str
    samples: int | None
    projection_error: float | None
    imitation_error: float | None
    bound: float | None
    ends: np.ndarray | None


@dataclass(frozen=True)
class Evidence:
    """The entries of `cost.evidence` and its "method"; `undetermined` is None if it was not assessed."""

    records: list[Record]
    imitation_error: float | None
    notes: list[str]
    method: str | None
    family: str | None
    tried: list[tuple[str, int | None, float | None]]
    undetermined: set[str] | None
    intervals: dict[str, tuple[float, float]]
    shares: dict[str, float]
    confounded: list[list[str]]
    rival_distance: float | None
    lines: list[str]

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
        evidence, method, count = cost.evidence, cost.evidence.get("method") or {}, len(cost.demonstrations)
        shape = (2, cost.system.state_size)
        entries, bounds = (
            evidence.get("demonstrations") or [{}] * count,
            method.get("bounds") or [None] * count,
        )
        records = [
            Record(
                str(entry.get("source", f"demonstration {index + 1}")),
                _maybe(int, entry.get("samples")),
                _maybe(float, entry.get("projection_error")),
                _maybe(float, entry.get("imitation_error")),
                _maybe(float, bound),
                _maybe(lambda ends: np.asarray_chkfinite(ends, float).reshape(shape), entry.get("ends")),
            )
            for index, entry, bound in zip(range(count), entries, bounds, strict=count > 0)
        ]
        intervals = method.get("intervals") or {}
        return cls(
            records,
            _maybe(float, evidence.get("imitation_error")),
            _texts(evidence.get("notes")),
            _maybe(str, method.get("name")),
            _maybe(str, method.get("family")),
            [
                (
                    str(each["family"]),
                    _maybe(int, each.get("weights")),
                    _maybe(float, each.get("imitation_error")),
                )
                for each in method.get("tried") or ()
            ],
            _maybe(lambda names: set(_texts(names)), method.get("undetermined")),
            {
                name: (float(ends[0]), float(ends[1]))
                for name, ends in intervals.items()
                if ends and None not in ends
            },
            {name: float(share) for name, share in (method.get("shares") or {}).items()},
            [_texts(names) for names in method.get("confounded") or ()],
            _maybe(float, method.get("rival_distance")),
            _texts(method.get("lines")),
        )


def _maybe(kind: Callable[[Any], Value], value: Any) -> Value | None:
    return None if value is None else kind(value)


def _texts(values: Any) -> list[str]:
    return [str(each) for each in values or ()]
