"""Play recordings and written motions together in the browser.

ros2 launch ioc_imitation view.launch.py robot:=arm.urdf trajectories:="demonstrations/*.csv mimic.mcap"
"""

import shlex
from glob import glob

from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.substitutions import ExecutableInPackage

from launch import LaunchContext, LaunchDescription


def show(context: LaunchContext) -> list[ExecuteProcess]:
    robot, patterns = (LaunchConfiguration(name).perform(context) for name in ("robot", "trajectories"))
    paths = [path for pattern in shlex.split(patterns) for path in sorted(glob(pattern)) or [pattern]]
    command = ExecutableInPackage(executable="ioc-imitation", package="ioc_imitation")
    return [ExecuteProcess(cmd=[command, "show", robot, *paths], output="screen")]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("robot", description="A URDF or xacro file, or a built-in system"),
            DeclareLaunchArgument(
                "trajectories",
                default_value="demonstrations/*.csv",
                description="Files or patterns, with spaces between them",
            ),
            OpaqueFunction(function=show),
        ]
    )
