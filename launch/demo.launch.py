"""Learn and imitate the bundled 2-link arm, then play expert and mimic in the browser.

ros2 launch ioc_imitation demo.launch.py out:=demo show:=true
"""

from launch.actions import DeclareLaunchArgument, ExecuteProcess
from launch.conditions import IfCondition
from launch.events.process import ProcessExited
from launch.substitutions import LaunchConfiguration
from launch_ros.substitutions import ExecutableInPackage

from launch import LaunchContext, LaunchDescription


def generate_launch_description() -> LaunchDescription:
    # A plain process, since launch_ros would give a node --ros-args, which the command does not take.
    command = ExecutableInPackage(executable="ioc-imitation", package="ioc_imitation")
    out = LaunchConfiguration("out")

    def show(event: ProcessExited, _: LaunchContext) -> list[ExecuteProcess] | None:
        if event.returncode != 0:
            return None
        arguments = ["show", "two-link", [out, "/expert.csv"], [out, "/mimic.csv"]]
        wanted = IfCondition(LaunchConfiguration("show"))
        return [ExecuteProcess(cmd=[command, *arguments], output="screen", condition=wanted)]

    return LaunchDescription(
        [
            DeclareLaunchArgument("out", default_value="demo", description="The folder to write to"),
            DeclareLaunchArgument("show", default_value="true", description="Whether to play the result"),
            ExecuteProcess(cmd=[command, "demo", "--out", out], output="screen", on_exit=show),
        ]
    )
