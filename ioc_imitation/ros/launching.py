"""The launch description of one node, with each of its parameters as a launch argument."""

from launch.actions import DeclareLaunchArgument
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription  # type: ignore[attr-defined]  # mypy finds the folder launch/

from .settings import Settings


def describe_node(executable: str, settings: type[Settings]) -> LaunchDescription:
    declared = settings.declared()
    # The nodes read text, so launch need not guess a type from it.
    parameters = {name: ParameterValue(LaunchConfiguration(name), value_type=str) for name, _, _ in declared}
    parameters["use_sim_time"] = ParameterValue(LaunchConfiguration("use_sim_time"), value_type=bool)
    declared.append(("use_sim_time", "false", "Whether to use a simulator's /clock"))
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=str(default), description=description)
                for name, default, description in declared
            ),
            Node(package="ioc_imitation", executable=executable, parameters=[parameters], output="screen"),
        ]
    )
