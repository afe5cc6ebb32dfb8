"""Learn the 2-link arm's cost, then follow its optimum with an arm that is 20% heavier than the model.

The loop runs at 250 Hz, each torque acts one cycle late, and velocities are differences of positions.
"""

import numpy as np
import pinocchio as pin

from ioc_imitation import Controller, Demonstration, SolveError, learn
from ioc_imitation.experiments.experts import arm_expert
from ioc_imitation.systems import BUILTIN_SYSTEMS

arm = BUILTIN_SYSTEMS["two-link"]()
cost = learn(arm, Demonstration.from_motion(arm_expert(arm), 2), steps=100).cost
controller = Controller(cost, gravity="included", rate=250, latency=0.004)
plan = controller.mimic

heavier = arm.model.copy()
for body in heavier.inertias:
    body.mass *= 1.2
data, period = heavier.createData(), 0.004


def replay(state: np.ndarray, time: float) -> np.ndarray:
    return plan.controls[np.searchsorted(plan.time, time + 1e-9) - 1]


for name, policy in (("open loop", replay), ("closed loop", controller)):
    q, v = np.split(plan.states[0], 2)
    earlier, acting = q, np.zeros(2)
    for time in np.arange(0, plan.duration, period):
        try:
            torque = policy(np.append(q, (q - earlier) / period), time)
        except SolveError as error:  # the loop diverges; on a real arm, apply the brakes here
            raise SystemExit(str(error)) from None
        a = pin.aba(heavier, data, q, v, acting)
        earlier, q, v, acting = q, q + period * v + period**2 / 2 * a, v + period * a, torque
    print(f"{name}: ends {np.abs(q - cost.goal[:2]).max():.4f} rad from the goal")
