"""Imposing demands one after another, each from the optimum before it, so that each gets its price."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..collision.avoidance import Apart
from ..collision.escapes import Admissible, escape
from ..collision.sweeping import breaches
from ..control.dual import FEASIBLE
from ..control.overshoot import ROUNDS, drawn_in, state_limits
from ..control.problem import Problem, Solution
from ..control.solve import solve
from ..errors import InputError, SolveError
from ..systems.integrators import STEP_TOLERANCE
from ..systems.taylor import Expansion
from .detours import Detours, Prediction
from .drives import with_reserve
from .findings import Findings, Price
from .limits import JointBounds
from .request import Demands
from .surroundings import Surroundings, self_check
from .waypoints import Waypoint

MISS = 3e-4
"""By how much, in rad or m, torques that follow a chain of integrators may miss a via-point."""

SWING = 2.0
"""An acceleration whose means obey a limit may pass it by this many times more before steps are added."""

ESCAPES = 3
"""Ways round an obstacle that are tried before descent from within it."""

Stops = Mapping[str, tuple[int, int]]
"""The first and the last node for which a motion keeps a pose, by that pose's name in messages."""


@dataclass(frozen=True, eq=False)
class Optimum:
    """A problem with the demands that have been imposed so far, and its solution.

    Attributes:
        surroundings: the solids that it is kept from, which are not among the problem's constraints.
        steered: whether it had to go round any.
        clear: the motion that was proven free of self-collision.
        too_coarse: the check that it fails and would pass with shorter steps. It is then no answer.
    """

    problem: Problem
    solution: Solution
    prices: tuple[Price, ...] = ()
    surroundings: Surroundings | None = None
    steered: bool = False
    clear: Expansion | None = None
    admissible: Admissible | None = None
    too_coarse: str = ""

    def solved_for(self, problem: Problem) -> Solution:
        """Return the optimum of a tighter problem, from this one."""
        at = self.solution.expansion
        return solve(problem, at, self.solution) if problem.violation(at) > FEASIBLE else self.solution

    def moved(self, name: str, problem: Problem, found: Solution) -> "Optimum":
        """Go on to the solution under one more demand, or refuse that demand if it has none."""
        if not found.solved[0]:
            earlier = ", ".join(each.constraint for each in self.prices)
            raise SolveError(
                f"No motion of {problem.grid.durations[0]:.3g} s was found for {name}"
                f"{' together with ' * bool(earlier)}{earlier}: {found.failure}. "
                "Try a longer duration or a milder constraint, or guide it by a via-point."
            )
        return replace(self, problem=problem, solution=found)

    def priced(
        self, name: str, problem: Problem, found: Solution, tube: Prediction | None = None
    ) -> "Optimum":
        """Do as `moved` does, and note what the demand adds to the cost."""
        added = float(found.values[0] - self.solution.values[0])
        price = Price(name, added, tube.cost, tube.doubt) if tube else Price(name, added)
        return replace(self.moved(name, problem, found), prices=(*self.prices, price))

    def flaw(self, demands: Demands, followed: Expansion) -> str:
        """Check the motion of the torques, which for a chain of integrators is not quite the optimum.

        Return what shorter steps would have to cure, or nothing.
        """
        for waypoint in demands.waypoints if followed is not self.solution.expansion else ():
            if waypoint.position_miss(followed) > MISS:
                return f"the held torques miss {waypoint.name}"
        if demands.body and demands.self_collision and followed is not self.clear:
            for links, time in demands.body.collisions(followed, demands.allowed).items():
                return f"{' and '.join(sorted(links))} collide at {time:.3g} s"
        return self.surroundings.intrusion(followed) if self.surroundings and demands.obstacles else ""

    def findings(self, demands: Demands, followed: Expansion) -> Findings:
        """Describe a motion that has no `flaw`."""
        if demands.body is None or self.surroundings is None:
            return Findings(self.prices)
        own = self_check(demands.body, demands.allowed, wanted=demands.self_collision)
        obstacles = self.surroundings.obstacle_check(followed) if demands.obstacles else None
        return Findings(self.prices, own, obstacles, steered=self.steered)


def constrain(
    optimum: Optimum,
    demands: Demands,
    *,
    choose_end: bool = False,
    exact: bool = True,
    confine: Callable[[Optimum], Optimum] | None = None,
    stops: Stops | None = None,
) -> Optimum:
    """Take the optimum of a problem to that under the demands too. Check the result's `too_coarse`.

    Args:
        choose_end: whether the cost may choose among the poses that put the hand at its goal.
        exact: whether the steps must be short enough, and the limits hold between them.
        confine: keeps the motion to a region, before it is steered round anything.
    """
    choose_end &= demands.hand_goal is not None
    if demands.hand_goal and choose_end:
        optimum = _with_free_end(optimum, demands.hand_goal)
    if (optimum := _within(optimum, demands.limits)).too_coarse:
        return optimum
    for waypoint in demands.waypoints:
        alone = not choose_end and not any(price.cost for price in optimum.prices)
        problem = optimum.problem.under(waypoint.constraint(optimum.solution.expansion))
        predicted = _prediction(optimum, waypoint) if alone else None
        optimum = optimum.priced(waypoint.name, problem, optimum.solved_for(problem), predicted)
    limits = state_limits(optimum.problem)
    optimum = confine(optimum) if confine else optimum
    if exact and (error := _step_error(optimum.solution.expansion)):
        return replace(optimum, too_coarse=error)
    optimum = _clear(optimum, demands, stops or {})
    return _within_between_steps(optimum, limits) if exact else optimum


def _with_free_end(optimum: Optimum, goal: Waypoint) -> Optimum:
    """Let the joints end wherever puts the hand at its goal most cheaply."""
    problem, at = optimum.problem, optimum.solution.expansion
    lower, upper, count = problem.lower.copy(), problem.upper.copy(), problem.system.position_count
    lower[0, -1, :count], upper[0, -1, :count] = problem.system.lower[:count], problem.system.upper[:count]
    problem = replace(problem, lower=lower, upper=upper).under(goal.constraint(at))
    return optimum.moved(goal.name, problem, solve(problem, at, optimum.solution))


def _within(optimum: Optimum, limits: JointBounds | None) -> Optimum:
    if limits is None:
        problem = with_reserve(optimum.problem)
        return optimum.moved("the limits of speed", problem, optimum.solved_for(problem))
    bounded, before = with_reserve(limits.tighten(optimum.problem)), optimum.solution
    problem = bounded.under(*limits.constraints(bounded))
    if not limits.swings(problem, before.expansion):
        return optimum.priced("the limits", problem, optimum.solved_for(problem))
    # Under a held torque the acceleration drifts. Bounding its means is quick, and shows how far.
    means = bounded.under(limits.differences(bounded, "acceleration"))
    rough = optimum.moved("the limits", means, solve(means, before.expansion, before)).solution
    if limits.swings(problem, rough.expansion) < SWING:
        found = solve(problem, rough.expansion, rough, fallback=False)
        if found.solved[0]:
            return optimum.priced("the limits", problem, found)
    return replace(optimum, too_coarse="the acceleration drifts past its limits while a torque is held")


def _prediction(optimum: Optimum, waypoint: Waypoint) -> Prediction | None:
    """Return what the detour tube expects a via-point to cost, if it can tell."""
    try:
        detours = Detours(optimum.problem, optimum.solution)
        found = detours.predict(waypoint.time or 0.0, waypoint.target, hand=waypoint.hand)
    except SolveError:
        return None
    return found if np.isfinite(found.cost) else None


def _step_error(at: Expansion) -> str:
    error = np.nan_to_num(at.lasting_errors, nan=np.inf).max()
    if at.grid.integrator == "euler" or error <= STEP_TOLERANCE:
        return ""
    return f"the motion does not obey the dynamics: one step is off by {error:.1%} of a state's spread"


def _within_between_steps(optimum: Optimum, limits: np.ndarray) -> Optimum:
    for _ in range(ROUNDS):
        at = optimum.solution.expansion
        if (error := _step_error(at)) or (tighter := drawn_in(optimum.problem, at, limits)) is None:
            return replace(optimum, too_coarse=error)
        if optimum.steered and optimum.surroundings:
            found = optimum.surroundings.apart().optimise(tighter, at)
        else:
            found = optimum.solved_for(tighter)
        if not found.solved[0]:
            break
        optimum = replace(optimum, problem=tighter, solution=found)
    return replace(optimum, too_coarse="the motion passes a limit of position or speed between two steps")


def _clear(optimum: Optimum, demands: Demands, stops: Stops) -> Optimum:
    """Steer round each obstacle, and then round the robot's own links."""
    if (body := demands.body) is None:
        return optimum
    problem, unsteered, count = optimum.problem, optimum.solution, body.robot.position_count
    pinned = (problem.lower == problem.upper)[0, :, :count].all(1)
    nodes = {name: node for name, node in (("the start", 0), ("the goal", -1)) if pinned[node]}
    nodes |= {name: first for name, (first, _) in stops.items()}
    poses = {name: optimum.solution.points[0, node, :count] for name, node in nodes.items()}
    poses |= {each.name: each.target[:count] for each in demands.waypoints if not each.hand}
    held = [each.time for each in demands.waypoints if each.time is not None]
    held += [problem.grid.times[0, node] for span in stops.values() for node in span]
    surroundings = Surroundings(body, poses)
    for obstacle in demands.obstacles:
        surroundings.add_obstacle(obstacle, demands.clearance, optimum.solution.points[0, -1, :count])
        optimum = optimum.priced(obstacle.name, problem, _steered(optimum, surroundings.apart(), held))
    avoided: set[frozenset[str]] = set()
    while demands.self_collision and (hits := body.collisions(optimum.solution.expansion, demands.allowed)):
        name = "keeping " + ", ".join(" from ".join(sorted(links)) for links in hits)
        if avoided & hits.keys():
            raise InputError(f"The ends leave no room for {name}. Move them, or use --allow-contact.")
        avoided |= hits.keys()
        surroundings.add_links(hits, optimum.solution.points[0, -1, :count])
        if not (found := _steered(optimum, surroundings.apart(), held)).solved[0]:
            raise SolveError(
                f"The robot collides with itself, and no way was found of {name}. Guide the motion by a "
                "via-point; if these links may touch, say so with --allow-contact."
            )
        optimum = optimum.priced(name, problem, found)
    steered = optimum.solution is not unsteered
    return replace(optimum, surroundings=surroundings, steered=steered, clear=optimum.solution.expansion)


def _steered(optimum: Optimum, apart: Apart, held: list[float]) -> Solution:
    problem, at = optimum.problem, optimum.solution.expansion
    if not len(breaches(apart.pairs, at, apart.clearances)[0]):
        return optimum.solution
    for seed in range(ESCAPES):
        if (guess := escape(problem, apart, at, held, seed, optimum.admissible)) is None:
            continue
        found = apart.optimise(problem, guess)
        if found.solved[0] or np.array_equal(guess.points, at.points):
            return found
    return apart.optimise(problem, at)
