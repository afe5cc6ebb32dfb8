"""Record demonstrations from /joint_states, between calls of /record/start and /record/stop.

ros2 launch ioc_imitation record.launch.py folder:=demonstrations
"""

from ioc_imitation.ros.launching import describe_node
from ioc_imitation.ros.settings import RecordSettings
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    return describe_node("ioc-imitation-record-node", RecordSettings)
