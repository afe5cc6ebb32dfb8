"""Small robots and motions for the tests of reading."""

import numpy as np

from ioc_imitation import Motion, Robot

INERTIAL = (
    '<inertial><origin xyz="0.2 0 0"/><mass value="1"/>'
    '<inertia ixx="0.01" iyy="0.02" izz="0.02" ixy="0" ixz="0" iyz="0"/></inertial>'
)
LIMIT = '<limit lower="-7" upper="7" effort="500" velocity="50"/>'


def limb(name, parent, kind="revolute", extra=LIMIT, inertial=INERTIAL):
    """A joint and the link after it, which is called `<name>_link`."""
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}_link"/><child link="{name}_link"/>'
        f'<origin xyz="0.4 0 0"/><axis xyz="0 1 0"/>{extra}</joint><link name="{name}_link">{inertial}</link>'
    )


def urdf(*parts):
    return f'<robot name="arm"><link name="base_link"/>{"".join(parts)}</robot>'


def chain_urdf(names, **options):
    return urdf(
        *(limb(name, parent, **options) for name, parent in zip(names, ["base", *names], strict=False))
    )


def chain(names=("shoulder", "elbow"), **options):
    return Robot(chain_urdf(names, **options))


def swing(robot, steps=40, step=0.05):
    """A smooth motion in closed form, with the efforts that it needs in the middle of each step."""
    time = step * np.arange(steps + 1)
    pace = 1 + 0.3 * np.arange(len(robot.joints))

    def at(t):
        angle = np.outer(t, pace) + pace
        return np.sin(angle), pace * np.cos(angle), -(pace**2) * np.sin(angle)

    middle = at(time[:-1] + step / 2)
    controls = robot.efforts(*middle) @ robot.selection if robot.drive == "effort" else middle[2]
    return Motion(time, np.hstack(at(time)[:2]), controls)


def write_bag(path, messages):
    """Write (topic, time of receipt in ns, fields) as JointState or, given `points`, as JointTrajectory."""
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    old = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE)
    types = store.types

    def clock(kind, nanoseconds):
        return types[f"builtin_interfaces/msg/{kind}"](*divmod(int(nanoseconds), 10**9))

    def arrays(fields, *names):
        return [np.array(fields.get(name, ()), float) for name in names]

    plugin = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3
    with rosbag1.Writer(path) if old else rosbag2.Writer(path, version=8, storage_plugin=plugin) as writer:
        connections = {}
        for topic, received, fields in messages:
            header = types["std_msgs/msg/Header"](
                *[0] * old, clock("Time", fields.get("stamp", received)), ""
            )
            if "points" in fields:
                kind = "trajectory_msgs/msg/JointTrajectory"
                points = [
                    types[f"{kind}Point"](
                        *arrays(point, "position", "velocity", "none", "effort"), clock("Duration", at)
                    )
                    for at, point in fields["points"]
                ]
                message = types[kind](header, fields["name"], points)
            else:
                kind = "sensor_msgs/msg/JointState"
                message = types[kind](
                    header, fields["name"], *arrays(fields, "position", "velocity", "effort")
                )
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            raw = (store.serialize_ros1 if old else store.serialize_cdr)(message, kind)
            writer.write(connections[topic], int(received), raw)
    return path
