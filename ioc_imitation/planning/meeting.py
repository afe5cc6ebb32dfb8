"""Meeting demands one after another, each from the optimum before it, so that each gets its price."""

from dataclasses import replace

import numpy as np

from ..collision.avoidance import Apart
from ..collision.escapes import escape
from ..collision.sweeping import breaches
from ..control.conditions import FEASIBLE, Condition, Timed, Within
from ..control.overshoot import ROUNDS, drawn_in, state_limits
from ..control.problem import Problem, Solution
from ..control.sequential import finished, sequential
from ..control.solve import solve
from ..errors import InputError, SolveError
from ..systems.integrators import STEP_TOLERANCE
from ..systems.taylor import Expansion
from .detours import Prediction
from .drives import with_reserve
from .findings import Findings, Price, TooCoarse
from .limits import JointBounds
from .specification import Demands
from .surroundings import Surroundings, self_check
from .waypoints import Waypoint

MISS = 3e-4
"""By how much, in rad or m, torques that follow a chain of integrators may miss a via-point."""

SWING = 2.0
"""An acceleration whose means obey a limit may pass it by this many times more before steps are added."""

ESCAPES = 3
"""Ways round an obstacle that are tried before descent from within it."""


class Meeting:
    """Takes the optimum of a problem to that under the demands too.

    Args:
        choose_end: whether the cost may choose among the poses that put the hand at its goal.
        exact: whether the steps must be short enough, and the limits hold between them.

    Attributes:
        problem: with the demands that are bounds; the others are conditions beside it.
        solution: the optimum under all of them.
    """

    def __init__(
        self, demands: Demands, problem: Problem, solution: Solution, *, choose_end: bool, exact: bool
    ) -> None:
        self._demands, self.problem, self.solution = demands, problem, solution
        self._conditions: list[Condition] = []
        self._prices: list[Price] = []
        self._surroundings: Surroundings | None = None
        if demands.hand_goal and choose_end:
            self._free_the_end(demands.hand_goal)
        if demands.limits:
            self._add_limits(demands.limits)
        else:
            self.problem = with_reserve(self.problem)
            if Within(self.problem).violation(self.solution.expansion) > FEASIBLE:
                self.solution = self._checked("the limits of speed", self._solved_again())
        for waypoint in demands.waypoints:
            alone = not any(price.cost for price in self._prices) and not (demands.hand_goal and choose_end)
            predicted = waypoint.prediction(self.problem, self.solution, self._conditions) if alone else None
            self._add(waypoint.name, [waypoint.condition(self.solution.expansion)], predicted)
        if exact:
            self._check_steps()
        self._steered = False
        self._avoid_collisions()
        self._clear = self.solution.expansion
        if exact:
            self._keep_limits_between_steps()

    def findings(self, followed: Expansion) -> Findings:
        """Check the motion of the torques, which for a chain of integrators is not quite the optimum."""
        demands, body = self._demands, self._demands.body
        for waypoint in demands.waypoints if followed is not self.solution.expansion else ():
            if waypoint.position_miss(followed) > MISS:
                raise TooCoarse(f"the held torques miss {waypoint.name}")
        if body is None:
            return Findings(tuple(self._prices))
        if demands.self_collision and followed is not self._clear:
            for links, time in body.collisions(followed, demands.allowed).items():
                raise TooCoarse(f"{' and '.join(sorted(links))} collide at {time:.3g} s")
        obstacles = (
            self._surroundings.obstacle_check(followed) if self._surroundings and demands.obstacles else None
        )
        own = self_check(body, demands.allowed, wanted=demands.self_collision)
        return Findings(tuple(self._prices), own, obstacles, steered=self._steered)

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

    def _add(self, name: str, conditions: list[Condition], predicted: Prediction | None = None) -> None:
        self._conditions += conditions
        at = self.solution.expansion
        broken = any(each.violation(at) > FEASIBLE for each in [Within(self.problem), *conditions])
        self._accept(name, self._solved_again() if broken else self.solution, predicted)

    def _add_limits(self, limits: JointBounds) -> None:
        self.problem = with_reserve(limits.tighten(self.problem))
        conditions, before = limits.conditions(self.problem), self.solution
        if limits.swings(self.problem, before.expansion):
            # Under a held torque the acceleration drifts. Bounding its means is quick, and shows how far.
            means = [*self._all_conditions, limits.differences(self.problem, "acceleration")]
            rough = self._checked("the limits", sequential(self.problem, means, before.expansion, before))
            self._conditions += conditions
            if limits.swings(self.problem, rough.expansion) < SWING:
                found = sequential(self.problem, self._all_conditions, rough.expansion, rough)
                if found.solved[0]:
                    return self._accept("the limits", found)
            raise TooCoarse("the acceleration drifts past its limits while a torque is held")
        return self._add("the limits", conditions)

    def _check_steps(self) -> None:
        error = np.nan_to_num(np.abs(self.solution.expansion.integration_errors), nan=np.inf).max()
        if self.problem.grid.integrator != "euler" and error > STEP_TOLERANCE:
            raise TooCoarse(
                f"the motion does not obey the dynamics: one step is off by {error:.1%} of a state's spread"
            )

    def _solved_again(self) -> Solution:
        at = self.solution.expansion
        if self._conditions:
            return sequential(self.problem, self._all_conditions, at, self.solution)
        return finished(self.problem, solve(self.problem, at, self.solution))

    def _keep_limits_between_steps(self) -> None:
        limits = state_limits(self.problem)
        for _ in range(ROUNDS):
            self._check_steps()
            if (tighter := drawn_in(self.problem, self.solution.expansion, limits)) is None:
                return
            self.problem = tighter
            if self._steered and self._surroundings:
                apart = self._surroundings.apart()
                found = apart.optimise(tighter, self._all_conditions, self.solution.expansion)
            else:
                found = self._solved_again()
            if not found.solved[0]:
                break
            self.solution = found
        raise TooCoarse("the motion passes a limit of position or speed between two steps")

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

    def _accept(self, name: str, found: Solution, predicted: Prediction | None = None) -> None:
        added = float(self._checked(name, found).values[0] - self.solution.values[0])
        self._prices.append(
            Price(name, added, predicted.cost, predicted.doubt) if predicted else Price(name, added)
        )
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
        self._steered = True
        held = [each.time for each in self._demands.waypoints if each.time is not None]
        for seed in range(ESCAPES):
            if (guess := escape(self.problem, apart, at, held, seed)) is None:
                continue
            found = apart.optimise(self.problem, self._all_conditions, guess)
            if found.solved[0] or np.array_equal(guess.points, at.points):
                return found
        return apart.optimise(self.problem, self._all_conditions, at)
