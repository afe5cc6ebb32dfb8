"""Learn a cost from recorded demonstrations, and write it with its report and a trajectory for ROS 2.

Run as `python scripts/learn_and_explain.py ROBOT.urdf RECORDING...`. Without arguments it takes four
motions of a 2-link arm from the folder that IOC_IMITATION_DATA names.
"""

import argparse
import os
from pathlib import Path

from ioc_imitation import IocError, Robot, explain, imitate, learn, read_demonstration, write_motion

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="*", type=Path, metavar="ROBOT RECORDING")
parser.add_argument("--out", type=Path, default="explained", metavar="DIR")
arguments = parser.parse_args()

files = arguments.files
if not files and "IOC_IMITATION_DATA" in os.environ:
    folder = Path(os.environ["IOC_IMITATION_DATA"], "arm-known-cost")
    files = [folder / "arm.urdf", *(folder / f"demo{number}.csv" for number in range(1, 5))]
if len(files) < 2:
    parser.error("Give a robot and its recordings, or set IOC_IMITATION_DATA.")

try:
    robot = Robot.from_urdf(files[0])
    estimate = learn(robot, [read_demonstration(path, robot) for path in files[1:]])
    cost = estimate.cost
    cost.save(arguments.out / "cost.json")
    explain(cost, arguments.out / "report.html")
    print(f"Imitated to {estimate.imitation_error:.2g} RMS. Open {arguments.out / 'report.html'}.")

    # Positions alone are a state at rest, which is where a trajectory controller starts and ends.
    start, goal = (state[: cost.system.position_count] for state in (cost.start, cost.goal))
    mimic = imitate(cost, start, goal)
    write_motion(arguments.out / "plan.yaml", mimic.system, mimic)
    print(f"Wrote {arguments.out / 'plan.yaml'}.")
except IocError as error:
    parser.exit(error.exit_status, f"error: {error}\n")
