"""Plan by a learned cost on /imitate/plan, and move the robot on /imitate/execute.

ros2 launch ioc_imitation imitate.launch.py cost:=cost.json controller:=joint_trajectory_controller
"""

from ioc_imitation.ros.launching import describe_node
from ioc_imitation.ros.settings import ImitateSettings
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    return describe_node("ioc-imitation-imitate-node", ImitateSettings)
