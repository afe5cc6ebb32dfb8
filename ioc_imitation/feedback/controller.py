"""The controller that a robot's loop calls."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..costs import Cost
from ..errors import InputError, SolveError
from ..planning.drives import torque_driven
from ..planning.imitation import imitate
from ..planning.mimic import Mimic
from ..systems import Robot
from .cycle import Cycle
from .dynamics import Dynamics
from .reference import Reference
from .regulator import Regulator
from .replanning import Replanner
from .saturation import Saturation
from .servo import Servo
from .timing import Timing
from .velocities import VelocityFilter
from .watchdog import Swings, Watchdog

OBSERVER_BANDWIDTH = 100.0
"""In rad/s."""

FIRST_PERIOD = 1e-3
"""The seconds in which a robot that adds gravity goes from no torque to the first, unless `rate` is given."""

ASTRAY, BEHIND = 0.02, 0.05
"""In rad or m. Beyond the first a joint is off the plan. A plan that waits slows at the second, or at the
first if it skirts an obstacle, and stops at twice that."""


@dataclass(frozen=True, eq=False)
class _Call:
    """One call. `torque` is the `command` with the gravity that the robot adds, and `memory` is the law's."""

    cycle: Cycle
    command: np.ndarray
    torque: np.ndarray
    memory: Any
    swings: Swings


class Controller:
    """Feedback that follows the optimum of a cost, and then holds its end: `torque = controller(x, t)`.

    It remembers its last calls, for the loop's rate, the torque rate and the disturbance estimate. A time
    earlier than the last begins a new run.

    Args:
        gravity: "included" if the torques must hold the robot up, or "robot" if it adds that itself.
        friction: likewise, for the friction and damping in the URDF.
        rotor_inertia: what each joint's motor adds through its gears, in kg m^2; by default what was learned.
        mimic: the plan; by default `imitate(cost, **task)`.
        rate: of the loop, in Hz. The times of the calls tell it too, and the slower one counts.
        latency: seconds from a measurement until its torque acts; by default one cycle.
        replan: how often to plan again, in Hz; by default never.
        horizon: of each new plan, in steps.
        torque_rate: the largest change of each torque in a second.
        observer: the highest bandwidth of the disturbance estimate in rad/s. It acts on robots whose joints
            are all driven. With 0 it is off, and the robot is as compliant as the cost.
        decay: the rate, in 1/s, at which errors die away, as far as the loop allows.
        firm: whether the cost's own gains and new plans keep that rate all along, and not only at the goal.
            By default, if the plan has via-points or obstacles, of which feedback knows nothing.
        wait: whether the plan waits for a robot that is held back, which would otherwise catch up by the
            straight way. By default, if it has via-points or avoids anything and the observer acts.
    """

    def __init__(
        self,
        cost: Cost,
        *,
        gravity: Literal["included", "robot"],
        friction: Literal["included", "robot"] = "included",
        rotor_inertia: ArrayLike = 0.0,
        mimic: Mimic | None = None,
        rate: float | None = None,
        latency: float | None = None,
        replan: float | None = None,
        horizon: int = 15,
        torque_rate: ArrayLike | None = None,
        observer: float = OBSERVER_BANDWIDTH,
        decay: float | None = None,
        firm: bool | None = None,
        wait: bool | None = None,
        **task: Any,
    ) -> None:
        for name, who in (("gravity", gravity), ("friction", friction)):
            if who not in ("included", "robot"):
                raise InputError(
                    f"`{name}` is {who!r}. Say 'included' if the torques must make up for it, "
                    "or 'robot' if the robot does that itself, as a Franka does."
                )
        if mimic is not None and task:
            raise InputError(
                f"There is a plan already, so `{next(iter(task))}` cannot apply. Give it to `imitate`."
            )
        _check_numbers(
            rate=rate, replan=replan, decay=decay, observer=observer, latency=latency, horizon=horizon
        )
        self.mimic = mimic = _by_torques(mimic or imitate(cost, **task))
        self._staged: Any = mimic if hasattr(mimic, "stages") else None  # a skill's
        if self._staged and replan:
            raise InputError("A new plan would not keep to a skill's places. Leave out `replan`.")
        body, demands = mimic.system, mimic.demands
        self._robot = robot = body if isinstance(body, Robot) else None
        self._joints = body.position_count if robot else 0
        self._wraps = bool(robot and robot.continuous.any())
        self._size = 2 * self._joints or body.state_size
        self._dynamics = None
        if robot and robot.drive == "effort":
            self._dynamics = Dynamics(
                robot, friction=friction == "included", rotors=_rotors(rotor_inertia, robot)
            )
        elif "robot" in (gravity, friction):
            name = "gravity" if gravity == "robot" else "friction"
            raise InputError(f"{body.name} has no torques to take {name} from. Say {name}='included'.")
        self._adds_gravity = gravity == "robot"
        self._reference = reference = Reference(mimic)
        if wait and not reference.driven:
            raise InputError(
                "Only a robot whose joints are all driven can stop on its way. Leave out `wait`."
            )
        if replan and not reference.holds:
            raise InputError("Re-planning needs a plan that ends where it can be held. Leave out `replan`.")
        planned = mimic.controls if self._size == body.state_size else mimic.states[:-1, self._size :]
        planned = planned - [self._added(state) for state in mimic.states[:-1]]
        self._saturation = Saturation(
            mimic,
            planned,
            torque_rate,
            self._dynamics if reference.driven else None,
            guarded=self._adds_gravity,
        )
        self.torque_rate = self._saturation.rate
        self._replanner = None if replan is None else Replanner(reference, horizon, 1 / replan)
        steered = bool(self._staged or demands.waypoints or demands.obstacles)
        if firm is None:
            firm = steered or any(each.cost for each in mimic.findings.prices)
        self._law: Servo | Regulator
        if self._dynamics and reference.driven and observer:
            self._law = Servo(
                mimic, reference, self._dynamics, self._replanner,
                observer=observer, decay=decay, firm=firm, torque_rate=self.torque_rate,
            )  # fmt: skip
        else:
            self._law = Regulator(reference, self._dynamics, self._replanner, decay=decay, firm=firm)
        if wait is None:
            wait = isinstance(self._law, Servo) and bool(steered or mimic.findings.steered)
        self._slack = (ASTRAY if mimic.findings.steered else BEHIND) if wait else np.inf
        self._watchdog = Watchdog(reference, self._joints)
        self._timing = Timing((1 / rate if rate else 0.0, latency))
        if rate:
            self._require_stability(self._timing)
        self.reset()
        for time in (0.0, 1e-6):  # so that the first real call finds everything built
            self(mimic.states[0, : self._size], time)
        self.reset()

    @property
    def disturbance(self) -> np.ndarray:
        """The estimate of the torques on the joints that the model does not explain."""
        if self._last and isinstance(self._law, Servo):
            return self._last.memory.torques.copy()
        return np.zeros(len(self.torque_rate))

    @property
    def delay(self) -> float:
        """The seconds that the plan has waited for the robot in this run."""
        return self._last.cycle.clock - self._last.cycle.time if self._last else 0.0

    @property
    def gripper(self) -> float | None:
        """Where a skill's gripper belongs at the last call, on the plan's clock; None without one."""
        if not (self._staged and self._staged.gripper_moves):
            return None
        return float(self._staged.gripper_at(self._last.cycle.time if self._last else 0.0))

    @property
    def replans(self) -> int:
        """How many new plans were made in this run."""
        return self._replanner.replans if self._replanner else 0

    @property
    def fallbacks(self) -> int:
        """How often a new plan failed in this run, and the first one stood in."""
        return self._replanner.fallbacks if self._replanner else 0

    def reset(self) -> None:
        """Forget the run so far."""
        self._last: _Call | None = None
        self._before: _Call | None = None
        self._failure = ""
        if self._replanner:
            self._replanner.reset()

    def __call__(self, x: ArrayLike, t: float) -> np.ndarray:
        """Return the driven joints' torques for the state x, t seconds after the plan's start.

        Raises:
            SolveError: if the loop is too slow to be stable, or diverges; so do the run's later calls.
        """
        state = np.array(x, float)
        if state.shape != (self._size,) or not (np.isfinite(state).all() and 0 <= t < np.inf):
            raise InputError(
                f"The state is {state.tolist()} at {t} s. Give {self._size} finite numbers and a time from 0."
            )
        if self._last and t < self._last.cycle.clock:
            self.reset()
        if self._failure:
            raise SolveError(self._failure)
        if self._last and t > self._last.cycle.clock:  # a second call for one time replaces the first
            self._before = self._last
        before = self._before
        now = self._cycle(state, t, before)
        try:
            if now.astray and len(now.timing.intervals) > 1:
                self._require_stability(now.timing)
            swings = self._watchdog(now, (before.cycle, before.swings) if before else None)
        except SolveError as failure:
            self._failure = str(failure)
            raise
        torque, memory = self._law(now, (before.cycle, before.torque, before.memory) if before else None)
        added = self._added(now.state)
        if before:
            last, passed = before.command, t - before.cycle.clock
        else:  # a robot that holds itself up was sent no torque until now
            last = np.zeros(len(torque))
            passed = (now.timing.period or FIRST_PERIOD) if self._adds_gravity else np.inf
        command = self._saturation(torque - added, last, passed, added, now.state)
        self._last = _Call(now, command, command + added, memory, swings)
        return command.copy()

    def _cycle(self, state: np.ndarray, clock: float, before: _Call | None) -> Cycle:
        reference, joints, time, timing = self._reference, self._joints, clock, self._timing
        if before:
            passed = clock - before.cycle.clock
            time = clock - (before.cycle.clock - before.cycle.time) - (1 - before.cycle.pace) * passed
        if not reference.holds and time > reference.duration + 1e-9:
            raise SolveError(
                f"The plan ended at {self.mimic.duration:g} s where {self.mimic.system.name} cannot be held. "
                "Hand over to another controller by then, or plan to a goal at rest."
            )
        count, error = reference.system.position_count, state - reference.plan.state(time)[: self._size]
        if self._robot and self._wraps:  # the turn that keeps the error continuous, and at first the nearest
            turns = self._robot.whole_turns((error - before.cycle.error if before else error)[:count])
            state[:count] -= turns
            error[:count] -= turns
        if before:
            timing = before.cycle.timing.after(
                passed, before.cycle.measured, state, joints, before.cycle.velocities.lag
            )
        distance = float(np.abs(error[:count]).max())
        pace = min(max(2 - distance / self._slack, 0.0), 1.0) if time < reference.duration else 1.0
        filtered, velocities = state.copy(), VelocityFilter(error[:0])
        if joints:
            planned = pace * reference.plan.state(time - pace * timing.velocity_lag)[joints : 2 * joints]
            raw = state[joints:] - planned
            velocities = before.cycle.velocities.after(raw, passed) if before else VelocityFilter(raw)
            error[joints:], filtered[joints:] = velocities.value, planned + velocities.value
        return Cycle(clock, time, pace, state, filtered, error, distance > ASTRAY, timing, velocities)

    def _added(self, state: np.ndarray) -> np.ndarray:
        """Return the torques that the robot adds to a command, to hold itself up."""
        if not (self._adds_gravity and self._robot and self._dynamics):
            return np.zeros(self.mimic.system.control_size)
        return self._dynamics.gravity(state[: self._joints]) @ self._robot.selection

    def _require_stability(self, timing: Timing) -> None:
        if not self._law.stable(timing):
            raise SolveError(
                f"A loop at {timing} cannot hold {self.mimic.system.name} on its plan. Call the controller "
                "more often, give `latency` if it is shorter, or send the trajectory to the robot's own "
                "controller."
            )


def _by_torques(mimic: Mimic) -> Mimic:
    """Return a plan that is in accelerations or jerks as one in torques, if the robot has inertias."""
    robot = torque_driven(mimic.system)
    if robot is None:
        return mimic
    q, v, a = np.hsplit(np.hstack([mimic.states[:-1], mimic.controls])[:, : 3 * robot.position_count], 3)
    return replace(
        mimic, system=robot, states=mimic.states[:, : robot.state_size], controls=robot.efforts(q, v, a)
    )


def _rotors(given: ArrayLike, robot: Robot) -> np.ndarray:
    values, count = np.asarray(given, float), robot.position_count
    if values.shape not in ((), (count,)) or not ((values >= 0) & (values < np.inf)).all():
        raise InputError(f"Give `rotor_inertia` as one number of 0 or more, in kg m^2, or {count} of them.")
    return np.maximum(values - robot.linkage.rotors @ robot.coupling**2, 0)  # the model may have some already


def _check_numbers(*, observer: float, latency: float | None, horizon: int, **rates: float | None) -> None:
    for name, value in rates.items():
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"`{name}` is {value}. Give a rate above 0, in 1/s.")
    if not 0 <= observer < np.inf:
        raise InputError(f"`observer` is {observer}. Give 0 or more, in rad/s.")
    if latency is not None and not 0 <= latency < np.inf:
        raise InputError(f"`latency` is {latency}. Give 0 or more, in seconds.")
    if not 2 <= horizon <= 200:
        raise InputError(f"`horizon` is {horizon}. Give from 2 to 200 steps.")
