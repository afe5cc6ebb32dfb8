"""The controller that a robot's loop calls."""

from dataclasses import dataclass
from typing import Any, Literal

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..costs import Cost
from ..errors import InputError, SolveError
from ..planning.imitation import Mimic, imitate
from ..systems import Robot
from ..systems.batched import Batched
from .observer import LONGEST_GAP, Observer
from .reference import Policy, Reference
from .replanning import Replanner

OBSERVER_BANDWIDTH = 80.0
"""In rad/s."""

RISE_TIME = 0.1
"""By default a torque may go from zero to its limit in this many seconds, or faster if the plan does."""

ASTRAY, BEHIND = 0.02, 0.05
"""In rad or m. Beyond the first a joint is off the plan. A plan that waits slows at the second, or at the
first if it skirts an obstacle, and stops at twice that."""


@dataclass(frozen=True, eq=False)
class _Call:
    """One call. `control` is that of the cost's own system, and `torque` includes gravity.

    Attributes:
        estimate: the `Observer`'s.
        delay, pace: how far the plan's clock is behind the caller's, and how fast it runs.
    """

    time: float
    state: np.ndarray
    control: np.ndarray
    torque: np.ndarray
    command: np.ndarray
    estimate: np.ndarray
    delay: float
    pace: float


class Controller:
    """Feedback that follows the optimum of a cost, and then holds its end: `torque = controller(x, t)`.

    It remembers its last call, for the torque rate and the disturbance estimate. A time earlier than the
    last begins a new run.

    Args:
        gravity: "included" if the torques must hold the robot up, or "robot" if it adds that itself.
        mimic: the plan; by default `imitate(cost, **task)`.
        replan: how often to plan again, in Hz; by default the gains alone are used.
        horizon: of each new plan, in steps.
        torque_rate: the largest change of each torque in a second.
        observer: the bandwidth of the disturbance estimate in rad/s; 0 turns it off. It acts on robots
            whose joints are all driven.
        decay: the least rate, in 1/s, at which errors die away at the goal.
        firm: whether they do so all along, however soft the cost. By default, if the plan has via-points or
            obstacles, of which feedback knows nothing.
        wait: whether the plan waits for a robot that is held back, which would otherwise catch up by the
            straight way. By default, if it has via-points or avoids anything and the observer acts.

    Attributes:
        replans, fallbacks: how many new plans were made in this run, and how often the gains stood in.
    """

    def __init__(
        self,
        cost: Cost,
        *,
        gravity: Literal["included", "robot"],
        mimic: Mimic | None = None,
        replan: float | None = None,
        horizon: int = 15,
        torque_rate: ArrayLike | None = None,
        observer: float = OBSERVER_BANDWIDTH,
        decay: float | None = None,
        firm: bool | None = None,
        wait: bool | None = None,
        **task: Any,
    ) -> None:
        if gravity not in ("included", "robot"):
            raise InputError(
                f"`gravity` is {gravity!r}. Say 'included' if the torques must hold the robot up, "
                "or 'robot' if it adds that itself, as a Franka does."
            )
        if mimic is not None and task:
            raise InputError(
                f"There is a plan already, so `{next(iter(task))}` cannot apply. Give it to `imitate`."
            )
        positive = [1.0 if each is None else each for each in (replan, decay)]
        if not (
            all(0 < each < np.inf for each in positive) and 0 <= observer < np.inf and 2 <= horizon <= 200
        ):
            raise InputError(
                "Give `replan` and `decay` above 0, `observer` of 0 or more, and `horizon` from 2 to 200."
            )
        self.mimic = mimic = mimic or imitate(cost, **task)
        body, demands = mimic.system, mimic.demands
        self._robot = body if isinstance(body, Robot) and body.drive == "effort" else None
        if gravity == "robot" and self._robot is None:
            raise InputError(f"{body.name} has no torques to take gravity from. Say gravity='included'.")
        self._adds_gravity = gravity == "robot"
        if firm is None:
            firm = bool(
                demands.waypoints or demands.obstacles or any(each.cost for each in mimic.findings.prices)
            )
        self._reference = Reference(mimic, decay, firm=firm)
        self._size = 2 * body.position_count if isinstance(body, Robot) else body.state_size
        self._compile()
        driven = isinstance(body, Robot) and body.actuated == body.joints
        self._observer = None
        if self._robot and driven and observer:
            self._observer = Observer(self._robot, mimic, self._inverse, observer)
        if wait and not driven:
            raise InputError(
                "Only a robot whose joints are all driven can stop on its way. Leave out `wait`."
            )
        avoids = demands.waypoints or demands.obstacles or mimic.findings.steered
        waits = bool(avoids and self._observer) if wait is None else wait
        self._slack = (ASTRAY if mimic.findings.steered else BEHIND) if waits else np.inf
        self._limit(torque_rate)
        if replan and not self._reference.holds:
            raise InputError("Re-planning needs a plan that ends where it can be held. Leave out `replan`.")
        self._period = np.inf if replan is None else 1 / replan
        self._replanner = None if replan is None else Replanner(self._reference, horizon, self._period)
        self.reset()
        for time in (0.0, 1e-3):  # so that the first real call finds everything built
            self(mimic.states[0, : self._size], time)
        self.reset()

    def _compile(self) -> None:
        if (robot := self._robot) is not None:
            q, v, a = robot.inverse_dynamics.sx_in()
            self._inverse = Batched([q, v, a], [robot.inverse_dynamics(q, v, a)])
            self._weight = Batched([q], [ca.SX(robot.selection.T) @ robot.inverse_dynamics(q, 0, 0)])

    def _limit(self, torque_rate: ArrayLike | None) -> None:
        mimic, body = self.mimic, self.mimic.system
        self._lower, self._upper = body.lower[body.state_size :].copy(), body.upper[body.state_size :].copy()
        for index, name in enumerate(body.control_names):
            if mimic.demands.limits and name in mimic.demands.limits.bounds and not name.endswith(".jerk"):
                own = self._lower[index], self._upper[index]
                self._lower[index], self._upper[index] = np.clip(mimic.demands.limits.bounds[name], *own)
        planned = mimic.controls if self._size == body.state_size else mimic.states[:-1, self._size :]
        if self._adds_gravity:
            planned = planned - self._weight(mimic.states[:-1, : body.position_count])[0]
        needed = np.abs(np.diff(planned, axis=0)).max(0) / mimic.time[1]
        if torque_rate is None:
            span = np.where(np.isfinite(self._upper - self._lower), (self._upper - self._lower) / 2, np.nan)
            span = np.nan_to_num(span, nan=10 * np.abs(planned).max() or 1.0)
            self.torque_rate = np.maximum(span / RISE_TIME, 3 * needed)
            return
        if np.shape(torque_rate) not in ((), needed.shape) or not (np.asarray(torque_rate, float) > 0).all():
            raise InputError(f"Give `torque_rate` as one positive number, or {len(needed)} of them.")
        self.torque_rate = np.broadcast_to(np.asarray(torque_rate, float), needed.shape)
        if (needed > self.torque_rate).any():
            worst = int((needed / self.torque_rate).argmax())
            raise InputError(
                f"The plan changes {body.control_names[worst]} by {needed[worst]:.3g} a second, past the "
                f"`torque_rate` of {self.torque_rate[worst]:g}. Plan with a longer duration or a jerk limit."
            )

    @property
    def disturbance(self) -> np.ndarray:
        """The estimate of the torques on the joints that the model does not explain."""
        return self._last.estimate[0].copy() if self._last else np.zeros(len(self._lower))

    @property
    def delay(self) -> float:
        """The seconds that the plan has waited for the robot in this run."""
        return self._last.delay if self._last else 0.0

    def reset(self) -> None:
        """Forget the run so far."""
        self._last: _Call | None = None
        self._before: _Call | None = None
        self._policy: Policy | None = None
        self._due, self.replans, self.fallbacks = 0.0, 0, 0
        if self._replanner:
            self._replanner.reset()

    def __call__(self, x: ArrayLike, t: float) -> np.ndarray:
        """Return the driven joints' torques for the state x, t seconds after the plan's start."""
        state, reference = np.array(x, float), self._reference
        if state.shape != (self._size,) or not (np.isfinite(state).all() and 0 <= t < np.inf):
            raise InputError(
                f"The state is {state.tolist()} at {t} s. Give {self._size} finite numbers and a time from 0."
            )
        if self._last and t < self._last.time:
            self.reset()
        if self._last and t > self._last.time:  # a second call for one time takes the place of the first
            self._before = self._last
        before = self._before
        delay = before.delay + (1 - before.pace) * (t - before.time) if before else 0.0
        if not reference.holds and t - delay > self.mimic.duration + 1e-9:
            raise SolveError(
                f"The plan ended at {self.mimic.duration:g} s where {self.mimic.system.name} cannot be held. "
                "Hand over to another controller by then, or plan to a goal at rest."
            )
        place = (t - delay) / reference.step
        step = int(place + 1e-9) if reference.holds else min(int(place + 1e-9), reference.steps - 1)
        share, count = place - step, self._size // 2
        planned = reference.policy.state(min(step, reference.steps), share)
        error, estimate = (
            np.abs(state - planned[: self._size])[:count].max(initial=0.0),
            np.zeros((2, len(self._lower))),
        )
        if before and self._observer:
            states = np.array([before.state[: self._size], state])
            estimate = self._observer(
                before.estimate, states, before.torque, t - before.time, astray=error > ASTRAY
            )
        pace = min(max(2 - error / self._slack, 0.0), 1.0) if step < reference.steps else 1.0
        if reference.system.state_size > self._size:  # the acceleration of a chain of three is ours to keep
            acceleration = planned[self._size :]
            if before and t - before.time < LONGEST_GAP:
                acceleration = before.state[self._size :] + (t - before.time) * before.control
            state = np.concatenate([state, acceleration])
        seen, change = self._slowed(state, step, share, pace) if pace < 1 else (state, 0.0)
        control = self._control(seen, t, step, share, estimate[0]) + change
        torque = state[self._size :] if len(state) > self._size else control
        if self._robot and reference.system.names != self._robot.names:
            torque = self._inverse(state[:count], state[count : self._size], torque)[0]
        weight = self._weight(state[:count])[0] if self._adds_gravity else 0.0
        command = torque - estimate[0] - weight
        if before:
            most = self.torque_rate * (t - before.time)
            command = np.clip(command, before.command - most, before.command + most)
        command = np.clip(
            np.clip(command, self._lower - weight, self._upper - weight), self._lower, self._upper
        )
        self._last = _Call(t, state, control, command + weight, command, estimate, delay, pace)
        return command.copy()

    def _slowed(
        self, state: np.ndarray, step: int, share: float, pace: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the state as a policy must see it to go along the plan at a share s of its speed, and what
        to add to its control: the speeds are s v then, and the accelerations s^2 a."""
        reference, count = self._reference, self._size // 2
        planned = reference.policy.state(step, share)
        q, v = planned[:count], planned[count : self._size]
        a = (reference.policy.rise(step, share) / reference.step)[count : self._size]
        seen = state + np.concatenate([0 * q, (1 - pace) * v, (1 - pace**2) * planned[self._size :]])
        if reference.system is self._robot:
            return seen, self._inverse(q, pace * v, pace**2 * a)[0] - self._inverse(q, v, a)[0]
        return seen, (pace ** (len(state) // count) - 1) * reference.policy.controls[step]

    def _control(
        self, state: np.ndarray, time: float, step: int, share: float, load: np.ndarray
    ) -> np.ndarray:
        reference, row = self._reference, min(step, self._reference.steps)
        if self._replanner and time >= self._due - 1e-9:
            deviation = state - reference.policy.state(row, share)
            self._policy = self._replanner(
                step, deviation, load if reference.system is self.mimic.system else 0.0
            )
            self._due = time + self._period
            self.replans += self._policy is not None
            self.fallbacks += self._policy is None
        if self._policy and step - self._policy.first < len(self._policy.controls):
            return self._policy(state, step, share)
        return reference.policy(state, row, share)
