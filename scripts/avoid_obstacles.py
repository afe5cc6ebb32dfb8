"""Learn the 2-link arm's cost, then imitate it past obstacles and a via-point. Writes obstacles.html."""

from pathlib import Path

from ioc_imitation import Demonstration, Limits, imitate, learn
from ioc_imitation.experiments.experts import arm_expert
from ioc_imitation.systems import BUILTIN_SYSTEMS
from ioc_imitation.viewer.mimics import mimic_html

arm = BUILTIN_SYSTEMS["two-link"]()
cost = learn(arm, Demonstration.from_motion(arm_expert(arm), 2), steps=100).cost
mimic = imitate(
    cost,
    via=[(0.5, [-0.9, 1.2])],
    limits=Limits(velocity=5.5),
    spheres=[((2.6, -0.7, 0), 0.2)],
    boxes=[((1.9, -1.2, 0), (0.3, 0.3, 0.3))],
    floor=-0.25,
)
print(mimic)
Path("obstacles.html").write_text(mimic_html(cost, mimic), encoding="utf-8")
