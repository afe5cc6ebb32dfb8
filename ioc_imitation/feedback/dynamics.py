"""The torques of a robot, in the parts that feedback treats differently."""

from typing import Any

import casadi as ca
import numpy as np

from ..systems import Robot


class Dynamics:
    """tau = M(q) a + C(q, v) v + g(q) + friction(v), for all joints.

    Friction, damping included, is the part of tau that is odd in v.

    Args:
        friction: whether the torques must overcome it; not so if the robot does that itself.
        rotors: inertia to add to each joint.

    Attributes:
        torques: tau(q, v, a, sliding), with the friction of the velocities `sliding`. Cancelling that of a
            measured velocity, which is late, would be negative damping.
        planned: the URDF's own tau(q, v, a), with which plans are made.
        gravity, mass: g(q) and M(q).
    """

    def __init__(self, robot: Robot, *, friction: bool, rotors: np.ndarray) -> None:
        tau = robot.inverse_dynamics
        q, v, a = tau.sx_in()
        sliding = ca.SX.sym("sliding", v.numel())
        odd = ca.Function("friction", [v], [(tau(0, v, 0) - tau(0, -v, 0)) / 2])
        frictionless = tau(q, v, a) - odd(v) + ca.SX(rotors) * a
        self.torques = _Compiled.of([q, v, a, sliding], frictionless + float(friction) * odd(sliding))
        self.planned = _Compiled.of([q, v, a], tau(q, v, a))
        self.gravity = _Compiled.of([q], tau(q, 0, 0))
        self._mass = _Compiled.of([q], robot.mass_and_bias(q, 0)[0] + np.diag(rotors))

    def mass(self, q: np.ndarray) -> np.ndarray:
        return self._mass(q).reshape(len(q), -1)


class _Compiled:
    """A CasADi function of one point, on buffers that are kept: making them takes longer than the call."""

    def __init__(self, function: ca.Function) -> None:
        self._function = function
        self._input, self._output = np.empty(function.nnz_in(0)), np.empty(function.nnz_out(0))
        self._buffer, self._run = function.buffer()
        self._buffer.set_arg(0, self._input.data)
        self._buffer.set_res(0, self._output.data)

    @classmethod
    def of(cls, inputs: list[ca.SX], output: ca.SX) -> "_Compiled":
        return cls(ca.Function("compiled", [ca.vertcat(*inputs)], [ca.densify(output)], {"cse": True}))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Compiled, (self._function,)

    def __call__(self, *arguments: np.ndarray) -> np.ndarray:
        np.concatenate(arguments, out=self._input)
        self._run()
        return self._output.copy()
