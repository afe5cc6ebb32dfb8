"""ROS 2 nodes that record demonstrations and imitate them. Only `nodes` imports rclpy."""

import os
import sys

from ..errors import InputError, IocError


def _run(node: str) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        try:
            from . import nodes
        except ModuleNotFoundError as error:
            raise InputError(
                f"This is a ROS 2 node, and {error.name} cannot be imported. Source ROS 2's setup.bash, and "
                "use the Python that it was built for."
            ) from error
        nodes.spin(getattr(nodes, node))
    except IocError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return 130
    return 0


def imitate_node() -> int:
    return _run("ImitateNode")


def record_node() -> int:
    return _run("RecordNode")
