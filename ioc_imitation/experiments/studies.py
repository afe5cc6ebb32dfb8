"""The paper's tables and figures, as the trials behind each of their rows."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import trials
from .experts import arm_expert, expert
from .results import Cell, Result, Row
from .runner import Outcome, Runner, Trial

Case = dict[str, Any]

PUBLISHED_NEW_STARTS = ("3.634 +- 0.571", "0.521 +- 0.096")
PUBLISHED_BY_DEGREE = {
    4: ("1.05", "2.04"),
    5: ("1.44", "2.88"),
    6: ("2.67", "5.57"),
    7: ("4.47", "9.47"),
    8: ("9.37", "25.12"),
}
PUBLISHED_BY_COUNT = {
    2: ("1.25", "3.69"),
    4: ("1.57", "5.85"),
    6: ("1.83", "8.43"),
    8: ("2.20", "11.35"),
    10: ("2.51", "14.42"),
}
PUBLISHED_ARM = {
    1e-2: ("23.71", "19.11"),
    1e-4: ("36.65", "15.58"),
    1e-6: ("30.09", "11.02"),
    1e-8: ("9.46", "6.01"),
    1e-10: ("9.46", "6.01"),
}


@dataclass(frozen=True)
class Design:
    """How much is tried. The defaults are the paper's."""

    repeats: int = 10
    degrees: tuple[int, ...] = (4, 5, 6, 7, 8)
    counts: tuple[int, ...] = (2, 4, 6, 8, 10)
    course_degrees: tuple[int, ...] = (4, 6, 8)
    course_regularizations: tuple[float, ...] = (1e-8, 1e-6, 1e-4, 1e-2)
    value_degrees: tuple[int, ...] = (3, 8)
    value_grid: int = 21
    arm_degree: int = 4
    arm_regularizations: tuple[float, ...] = tuple(PUBLISHED_ARM)


SMALL = Design(2, (4,), (2,), (4,), (1e-6, 1e-4), (3,), 5, 3, (1e-2,))


@dataclass(frozen=True)
class Studies:
    """Each public method returns the table or figure of its name."""

    runner: Runner
    design: Design
    methods: Sequence[str]
    seed: int

    def _rows(
        self, label: str, cases: Sequence[Case], needs: Callable[..., list[Trial]], measure: str = "error"
    ) -> tuple[list[Row], list[dict[str, Outcome]]]:
        """Run `needs(method, **case)` for each cell. Return the rows, and each cell's first outcome."""
        plan = [{method: needs(method, **case) for method in self.methods} for case in cases]
        done = self.runner.run(label, [trial for row in plan for cell in row.values() for trial in cell])
        rows = [
            Row(
                case,
                {
                    method: Cell.of([done[each.name] for each in cell], measure)
                    for method, cell in row.items()
                },
            )
            for case, row in zip(cases, plan, strict=True)
        ]
        return rows, [{method: done[cell[0].name] for method, cell in row.items()} for row in plan]

    def _accuracy(
        self, method: str, task: str = "ocp1", trajectories: int = 1, **options: Any
    ) -> list[Trial]:
        options = {"task": task, "count": trajectories, "degree": 4} | options
        return [
            Trial(trials.accuracy, method, seed=[self.seed, n], **options) for n in range(self.design.repeats)
        ]

    def figure2(self) -> Result:
        grid = itertools.product((1, 3), ("ocp1", "ocp2"), self.design.degrees)
        cases = [{"task": task, "trajectories": count, "degree": degree} for count, task, degree in grid]
        return Result(
            "Figure 2: error (9) of the estimated cost", self._rows("figure2", cases, self._accuracy)[0]
        )

    def figure7(self) -> Result:
        cases = [{"noise": 0.05, "degree": degree} for degree in self.design.degrees]
        title = "Figure 7: error (9) on OCP 1, from one trajectory with uniform noise"
        return Result(title, self._rows("figure7", cases, self._accuracy)[0])

    def _times(
        self, label: str, key: str, values: Sequence[int], published: dict[int, tuple[str, str]]
    ) -> list[Row]:
        rows = self._rows(label, [{key: value} for value in values], self._accuracy, "seconds")[0]
        return [replace(row, published=published.get(row.case[key])) for row in rows]

    def table2(self) -> Result:
        rows = self._times("table2", "degree", self.design.degrees, PUBLISHED_BY_DEGREE)
        return Result(
            "Table 2: seconds to estimate OCP 1's cost; ours are CPU time, the paper's on its laptop", rows
        )

    def table3(self) -> Result:
        rows = self._times("table3", "trajectories", self.design.counts, PUBLISHED_BY_COUNT)
        return Result(
            "Table 3: seconds for OCP 1 at degree 4; ours are CPU time, the paper's on its laptop", rows
        )

    def _best(
        self, rows: list[Row], outcomes: list[dict[str, Outcome]]
    ) -> tuple[dict[str, Cell], dict[str, Any]]:
        """Return each method's least error among the rows, with the row's settings, and its motion."""
        cells, curves = {}, {}
        for method in self.methods:
            means = np.array([row.cells[method].mean for row in rows], float)
            best = int(np.nan_to_num(means, nan=np.inf).argmin())
            cells[method] = replace(
                rows[best].cells[method], chosen={} if method == "triangle" else rows[best].case
            )
            curves[method] = outcomes[best][method].get("states")
        return cells, curves

    def _course_search(self) -> tuple[dict[str, Cell], dict[str, Any], Any]:
        grid = itertools.product(self.design.course_degrees, self.design.course_regularizations)
        cases = [{"degree": degree, "regularization": weight} for degree, weight in grid]
        states = expert("ocp3").states.tolist()

        def needs(method: str, **case: Any) -> list[Trial]:
            return [Trial(trials.course, method, starts=states[:1], further=[], **case)]

        return *self._best(*self._rows("figure3", cases, needs)), states

    def figure3(self) -> Result:
        cells, curves, states = self._course_search()
        published = ("0.86 (degree 4, regularization 1e-06)", "0.00025 (degree 8, regularization 1e-08)")
        title = "Figure 3: squared error of imitating OCP 3's demonstration, at each method's best settings"
        return Result(title, [Row({"start": "(-1, -0.9)"}, cells, published)], {"expert": states} | curves)

    def _from_new_starts(
        self, label: str, starts: list[list[float]], counts: Sequence[int]
    ) -> tuple[list[Row], list[dict[str, Outcome]]]:
        best = self._course_search()[0]

        def needs(method: str, demonstrations: int) -> list[Trial]:
            further = trials.random_starts("ocp3", demonstrations - 1, [self.seed, 1]).tolist()
            return [Trial(trials.course, method, starts=starts, further=further, **best[method].chosen)]

        return self._rows(label, [{"demonstrations": count} for count in counts], needs)

    def figure4(self) -> Result:
        start = [-0.98, 0.91]
        rows, (outcomes,) = self._from_new_starts("figure4", [start], [1])
        curves = {method: outcome.get("states") for method, outcome in outcomes.items()}
        title = "Figure 4: squared error on OCP 3 from the new start (-0.98, 0.91), at Figure 3's settings"
        return Result(title, rows, {"expert": expert("ocp3", start).states.tolist()} | curves)

    def table1(self) -> Result:
        starts = trials.random_starts("ocp3", self.design.repeats, [self.seed, 0]).tolist()
        one, three = self._from_new_starts("table1", starts, [1, 3])[0]
        title = f"Table 1: squared error on OCP 3 from {len(starts)} new starts, at Figure 3's settings"
        return Result(title, [replace(one, published=PUBLISHED_NEW_STARTS), three])

    def _arm_search(self) -> tuple[list[Row], list[dict[str, Outcome]]]:
        cases = [
            {"degree": self.design.arm_degree, "regularization": each}
            for each in self.design.arm_regularizations
        ]
        return self._rows("table5", cases, lambda method, **case: [Trial(trials.arm, method, **case)])

    def table5(self) -> Result:
        rows = [
            replace(
                row,
                published=PUBLISHED_ARM.get(row.case["regularization"]) if row.case["degree"] == 4 else None,
            )
            for row in self._arm_search()[0]
        ]
        return Result("Table 5: squared torque error of the 2-link arm's mimic", rows)

    def figure5(self) -> Result:
        cells, curves = self._best(*self._arm_search())
        title = "Figure 5: squared torque error of the 2-link arm's mimic, at each method's best settings"
        rows = [Row({"motion": "equation (22)"}, cells, PUBLISHED_ARM[1e-10])]
        return Result(title, rows, {"expert": arm_expert(trials.two_link()).states.tolist()} | curves)

    def figure6(self) -> Result:
        start, side = trials.random_starts("ocp1", 1, [self.seed, 0])[0].tolist(), self.design.value_grid
        rows, outcomes = self._rows(
            "figure6",
            [{"degree": degree} for degree in self.design.value_degrees],
            lambda method, **case: [Trial(trials.value_function, method, start=start, side=side, **case)],
        )
        grids = [{method: outcome.get("values") for method, outcome in each.items()} for each in outcomes]
        title = "Figure 6: error of OCP 1's value function against x1^2 + x2^2, at the best scale"
        return Result(title, rows, {"expert": expert("ocp1", start).states.tolist(), "values": grids})
