import numpy as np
import pytest
from numpy.testing import assert_allclose
from robot_builders import chain
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ioc_imitation import InputError, read_demonstration

ARM, TIME, HALF = chain(), np.arange(51) / 25, np.sqrt(0.5)


@pytest.fixture(scope="module", params=["take.bag", "take"])
def bag(request, tmp_path_factory):
    """The base is 1 m along the room's x. A camera, 2 m up and turned 90°, sees a cup slide along x."""
    path = tmp_path_factory.mktemp("bags") / request.param
    old = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE)
    if old:
        store.register(
            get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
        )

    def new(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    def header(time, frame):
        return new(
            "std_msgs/Header",
            *[0] * old,
            new("builtin_interfaces/Time", *divmod(round(1e9 * (100 + time)), 10**9)),
            frame,
        )

    def tf(time, parent, child, at, turn=(0, 0, 0, 1)):
        placement = new(
            "geometry_msgs/Transform",
            new("geometry_msgs/Vector3", *at),
            new("geometry_msgs/Quaternion", *turn),
        )
        return new(
            "tf2_msgs/TFMessage",
            [new("geometry_msgs/TransformStamped", header(time, parent), child, placement)],
        )

    def pose(time, frame, at):
        placement = new(
            "geometry_msgs/Pose", new("geometry_msgs/Point", *at), new("geometry_msgs/Quaternion", 0, 0, 0, 1)
        )
        return new("geometry_msgs/PoseStamped", header(time, frame), placement)

    messages = [
        (0, "/tf_static", tf(-100, "room", "base_link", (1, 0, 0))),
        (0, "/tf_static", tf(-100, "room", "camera", (0, 0, 2), (0, 0, HALF, HALF))),
    ]
    for row, time in enumerate(TIME):
        state = header(time, ""), list(ARM.joints), np.array([1 + time, 1.0]), np.zeros(0), np.zeros(0)
        messages.append((time, "/joint_states", new("sensor_msgs/JointState", *state)))
        if row % 5 == 0:
            messages.append((time, "/tf", tf(time, "camera", "cup", (time, 0, 0), (0, 0, 0, (-1) ** row))))
            messages.append(
                (time, "/box/pose", pose(time + 7, "base_link", (0.3, time, 0)))
            )  # its clock is off
            messages.append((time, "/lost/pose", pose(time, "elsewhere", (0, 0, 0))))
    with rosbag1.Writer(path) if old else rosbag2.Writer(path, version=8) as writer:
        kinds = {topic: message.__msgtype__ for _, topic, message in messages}
        connections = {
            topic: writer.add_connection(topic, kind, typestore=store) for topic, kind in kinds.items()
        }
        for time, topic, message in messages:
            raw = (store.serialize_ros1 if old else store.serialize_cdr)(message, kinds[topic])
            writer.write(connections[topic], round(1e9 * (100 + time)), raw)
    return path


def test_objects_are_brought_into_the_frame_of_the_base(bag):
    objects = read_demonstration(bag, ARM, object=["cup", "box=/box/pose"]).objects
    slide = np.outer(TIME, [0, 1, 0, 0, 0, 0, 0])
    assert_allclose(objects["cup"], slide + np.array([-1, 0, 2, 0, 0, HALF, HALF]), atol=1e-9)
    assert_allclose(objects["box"], slide + np.array([0.3, 0, 0, 0, 0, 0, 1]), atol=1e-9)


def test_a_topic_of_poses_may_be_the_hand(bag):
    read = read_demonstration(bag, ARM, object="hand=/box/pose")
    assert read.names == () and not read.objects
    assert_allclose(np.c_[read.time, read.hand[:, 1]], np.c_[TIME, TIME][::5], atol=1e-9)


def test_an_object_that_cannot_be_placed_is_refused(bag):
    for given, cause in (
        ("mug", "'mug'. Give --object one of: .*cup, box/pose"),
        ("a=/lost/pose", "'elsewhere'"),
    ):
        with pytest.raises(InputError, match=cause):
            read_demonstration(bag, ARM, object=given)
