"""What an experiment yields: a table of our numbers beside the published ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .runner import Outcome


@dataclass(frozen=True)
class Cell:
    """One method's numbers in one case. A failed trial has no number, and is counted beside the mean."""

    values: list[float]
    failures: list[str]
    mean: float | None
    deviation: float | None
    chosen: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], measure: str, chosen: dict[str, float] | None = None) -> "Cell":
        values = [float(value) for each in outcomes for value in np.ravel(each.get(measure, []))]
        return cls(
            values,
            [each["failure"] for each in outcomes if "failure" in each],
            float(np.mean(values)) if values else None,
            float(np.std(values, ddof=1)) if len(values) > 1 else None,
            chosen or {},
        )

    def __str__(self) -> str:
        if self.mean is None:
            return "failed"
        remarks = [f"{name} {value:g}" for name, value in self.chosen.items()]
        remarks += [f"{len(self.failures)} failed"] * bool(self.failures)
        spread = "" if self.deviation is None else f" +- {self.deviation:.2g}"
        return f"{self.mean:.3g}{spread}" + f" ({', '.join(remarks)})" * bool(remarks)


@dataclass(frozen=True)
class Row:
    """`case` holds what varies from row to row; `published` is the paper's baseline and proposed method."""

    case: dict[str, Any]
    cells: dict[str, Cell]
    published: tuple[str, str] | None = None


@dataclass(frozen=True)
class Result:
    """One table or figure. `curves` holds the motions or grids that its figure draws, by panel."""

    title: str
    rows: list[Row]
    curves: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        """Write it as a Markdown table."""
        first = self.rows[0]
        lines = [[*first.case, "published baseline", "published triangle", *first.cells]]
        for row in self.rows:
            lines.append(
                [*map(str, row.case.values()), *(row.published or ("-", "-")), *map(str, row.cells.values())]
            )
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        table = ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines]
        return "\n".join([self.title, "", *table])
