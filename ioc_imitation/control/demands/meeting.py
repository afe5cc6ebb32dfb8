"""Meeting demands one after another, each from the optimum before it, so that each gets its price."""

from dataclasses import replace

import numpy as np

from ...errors import InputError, SolveError
from ...systems.taylor import Expansion
from ..collision.avoidance import Apart
from ..collision.escapes import escape
from ..collision.sweeping import breaches
from ..conditions import Condition, Timed, Within
from ..problem import Problem, Solution
from ..sequential import FEASIBLE, sequential
from ..solve import solve
from .findings import Findings, Price, TooCoarse
from .specification import Demands
from .surroundings import Surroundings, self_check
from .waypoints import Waypoint

MISS = 3e-4
"""By how much, in rad or m, torques that follow a chain of integrators may miss a via-point."""

ESCAPES = 3
"""Ways round an obstacle that are tried before descent from within it."""


class Meeting:
    """Takes the optimum of a problem to that under the demands too.

    Args:
        choose_end: whether the cost may choose among the poses that put the hand at its goal.

    Attributes:
        problem: with the demands that are bounds; the others are conditions beside it.
        solution: the optimum under all of them.
    """

    def __init__(self, demands: Demands, problem: Problem, solution: Solution, *, choose_end: bool) -> None:
        self._demands, self.problem, self.solution = demands, problem, solution
        self._conditions: list[Condition] = []
        self._prices: list[Price] = []
        self._surroundings: Surroundings | None = None
        if demands.hand_goal and choose_end:
            self._free_the_end(demands.hand_goal)
        if demands.limits:
            self.problem = demands.limits.tighten(self.problem)
            self._add("the limits", demands.limits.conditions(self.problem))
        for waypoint in demands.waypoints:
            alone = not any(price.cost for price in self._prices) and not (demands.hand_goal and choose_end)
            predicted = waypoint.predicted_cost(self.problem, self.solution) if alone else None
            self._add(waypoint.name, [waypoint.condition(self.solution.expansion)], predicted)
        self._avoid_collisions()

    def findings(self, followed: Expansion) -> Findings:
        """Check the motion of the torques, which for a chain of integrators is not quite the optimum."""
        demands, body = self._demands, self._demands.body
        for waypoint in demands.waypoints if followed is not self.solution.expansion else ():
            if waypoint.position_miss(followed) > MISS:
                raise TooCoarse(f"the held torques miss {waypoint.name}")
        if body is None:
            return Findings(tuple(self._prices))
        if demands.self_collision and followed is not self.solution.expansion:
            for links, time in body.collisions(followed, demands.allowed).items():
                raise TooCoarse(f"{' and '.join(sorted(links))} collide at {time:.3g} s")
        obstacles = (
            self._surroundings.obstacle_check(followed) if self._surroundings and demands.obstacles else None
        )
        own = self_check(body, demands.allowed, wanted=demands.self_collision)
        return Findings(tuple(self._prices), own, obstacles)

    @property
    def _all_conditions(self) -> list[Condition]:
        return [*map(Timed, self.problem.constraints), *self._conditions]

    def _free_the_end(self, goal: Waypoint) -> None:
        """Let the joints end wherever puts the hand at its goal most cheaply."""
        lower, upper, system = self.problem.lower.copy(), self.problem.upper.copy(), self.problem.system
        count = system.position_count
        lower[0, -1, :count], upper[0, -1, :count] = system.lower[:count], system.upper[:count]
        self.problem = replace(self.problem, lower=lower, upper=upper)
        self._conditions.append(goal.condition(self.solution.expansion))
        found = sequential(self.problem, self._all_conditions, self.solution.expansion, self.solution)
        self.solution = self._checked(goal.name, found)

    def _add(self, name: str, conditions: list[Condition], predicted: float | None = None) -> None:
        self._conditions += conditions
        found, at = self.solution, self.solution.expansion
        if any(each.violation(at) > FEASIBLE for each in [Within(self.problem), *conditions]):
            if self._conditions:
                found = sequential(self.problem, self._all_conditions, at, found)
            else:
                found = solve(self.problem, at, found)
        self._accept(name, found, predicted)

    def _checked(self, name: str, found: Solution) -> Solution:
        if not found.solved[0]:
            earlier = (
                " together with " + ", ".join(each.constraint for each in self._prices)
                if self._prices
                else ""
            )
            raise SolveError(
                f"No motion of {self.problem.grid.durations[0]:.3g} s was found for {name}{earlier}: "
                f"{found.failure}. Try a longer duration or a milder constraint, or guide it by a via-point."
            )
        return found

    def _accept(self, name: str, found: Solution, predicted: float | None = None) -> None:
        added = float(self._checked(name, found).values[0] - self.solution.values[0])
        self._prices.append(Price(name, added, predicted))
        self.solution = found

    def _avoid_collisions(self) -> None:
        demands, body = self._demands, self._demands.body
        if body is None:
            return
        count, pinned = body.robot.position_count, self.problem.lower[0] == self.problem.upper[0]
        poses = {
            name: self.solution.points[0, node, :count]
            for name, node in (("the start", 0), ("the goal", -1))
            if pinned[node, :count].all()
        }
        poses |= {each.name: each.target[:count] for each in demands.waypoints if not each.hand}
        surroundings = self._surroundings = Surroundings(body, poses)
        for obstacle in demands.obstacles:
            surroundings.add_obstacle(obstacle, demands.clearance, self.solution.points[0, -1, :count])
            self._accept(obstacle.name, self._steer(surroundings.apart()))
        avoided: set[frozenset[str]] = set()
        while demands.self_collision and (hits := body.collisions(self.solution.expansion, demands.allowed)):
            name = "keeping " + ", ".join(" from ".join(sorted(links)) for links in hits)
            if avoided & hits.keys():
                raise InputError(f"The ends leave no room for {name}. Move them, or use --allow-contact.")
            avoided |= hits.keys()
            surroundings.add_links(hits, self.solution.points[0, -1, :count])
            found = self._steer(surroundings.apart())
            if not found.solved[0]:
                raise SolveError(
                    f"The robot collides with itself, and no way was found of {name}. Guide the motion by a "
                    "via-point; if these links may touch, say so with --allow-contact."
                )
            self._accept(name, found)

    def _steer(self, apart: Apart) -> Solution:
        at = self.solution.expansion
        if not len(breaches(apart.pairs, at, apart.clearances)[0]):
            return self.solution
        held = [each.time for each in self._demands.waypoints if each.time is not None]
        for seed in range(ESCAPES):
            if (guess := escape(self.problem, apart, at, held, seed)) is None:
                continue
            found = apart.optimise(self.problem, self._all_conditions, guess)
            if found.solved[0] or np.array_equal(guess.points, at.points):
                return found
        return apart.optimise(self.problem, self._all_conditions, at)
