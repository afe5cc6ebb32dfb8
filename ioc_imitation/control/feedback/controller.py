"""The controller that a robot's loop calls."""

from dataclasses import dataclass
from typing import Any, Literal

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ...costs import Cost
from ...errors import InputError, SolveError
from ...systems import Robot
from ...systems.batched import Batched
from ..imitation import Mimic, imitate
from .reference import Policy, Reference
from .replanning import Replanner

OBSERVER_BANDWIDTH = 80.0
"""In rad/s."""

RISE_TIME = 0.1
"""By default a torque may go from zero to its limit in this many seconds, or faster if the plan does."""

LONGEST_GAP = 0.1
"""Seconds between calls beyond which nothing is inferred from the change of state."""


@dataclass(frozen=True, eq=False)
class _Call:
    """One call. `control` is that of the cost's own system, and `torque` includes gravity."""

    time: float
    state: np.ndarray
    control: np.ndarray
    torque: np.ndarray
    command: np.ndarray
    disturbance: np.ndarray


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
        self._bandwidth = observer if self._robot and self._robot.actuated == self._robot.joints else 0.0
        self._compile()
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
        return self._last.disturbance.copy() if self._last else np.zeros(len(self._lower))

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
        if not reference.holds and t > self.mimic.duration + 1e-9:
            raise SolveError(
                f"The plan ended at {self.mimic.duration:g} s where {self.mimic.system.name} cannot be held. "
                "Hand over to another controller by then, or plan to a goal at rest."
            )
        if self._last and t < self._last.time:
            self.reset()
        if self._last and t > self._last.time:  # a second call for one time takes the place of the first
            self._before = self._last
        before, place = self._before, t / reference.step
        step = int(place + 1e-9) if reference.holds else min(int(place + 1e-9), reference.steps - 1)
        share, count = place - step, self._size // 2
        disturbance = self._estimate(state, t, before)
        if reference.system.state_size > self._size:  # the acceleration of a chain of three is ours to keep
            acceleration = reference.policy.state(min(step, reference.steps), share)[self._size :]
            if before and t - before.time < LONGEST_GAP:
                acceleration = before.state[self._size :] + (t - before.time) * before.control
            state = np.concatenate([state, acceleration])
        control = self._control(state, t, step, share, disturbance)
        torque = state[self._size :] if len(state) > self._size else control
        if self._robot and reference.system.names != self._robot.names:
            torque = self._inverse(state[:count], state[count : self._size], torque)[0]
        weight = self._weight(state[:count])[0] if self._adds_gravity else 0.0
        command = torque - disturbance - weight
        if before:
            most = self.torque_rate * (t - before.time)
            command = np.clip(command, before.command - most, before.command + most)
        command = np.clip(
            np.clip(command, self._lower - weight, self._upper - weight), self._lower, self._upper
        )
        self._last = _Call(t, state, control, command + weight, command, disturbance)
        return command.copy()

    def _estimate(self, state: np.ndarray, time: float, before: _Call | None) -> np.ndarray:
        """Filter tau(q, v, dv/dt) less the torque that was applied: a wrong mass, friction or a push."""
        if not (before and self._bandwidth):
            return np.zeros(len(self._lower))
        passed, earlier = time - before.time, before.state[: self._size]
        if passed > LONGEST_GAP:
            return before.disturbance
        count, middle = self._size // 2, (state + earlier) / 2
        explained = self._inverse(middle[:count], middle[count:], (state - earlier)[count:] / passed)[0]
        share = min(-np.expm1(-self._bandwidth * passed), 0.4)
        return before.disturbance + share * (explained - before.torque - before.disturbance)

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
