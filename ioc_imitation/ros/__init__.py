"""ROS 2 nodes that record demonstrations and imitate them. Only `nodes` imports rclpy."""

from ..errors import InputError
from ..process import exit_status


def _spin(node: str) -> None:
    try:
        from . import nodes
    except ModuleNotFoundError as error:
        raise InputError(
            f"This is a ROS 2 node, and {error.name} cannot be imported. Source ROS 2's setup.bash, and "
            "use the Python that it was built for."
        ) from error
    nodes.spin(getattr(nodes, node))


def imitate_node() -> int:
    return exit_status(lambda: _spin("ImitateNode"))


def record_node() -> int:
    return exit_status(lambda: _spin("RecordNode"))
