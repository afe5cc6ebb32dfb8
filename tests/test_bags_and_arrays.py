import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from robot_builders import chain, swing, write_bag
from scipy.io import savemat

from ioc_imitation import Demonstration, InputError, point_mass, read_demonstration, write_motion

ARM = chain()
NAMES = list(ARM.joints)
MOTION = swing(ARM)
TRUE = Demonstration.from_motion(MOTION, 2)
T, Q, V, U = TRUE.time, TRUE.positions, TRUE.velocities, TRUE.controls
TICKS = np.round(T * 1e9).astype(int)
STAMPS = 1_700_000_000 * 10**9 + TICKS


def fields(row, order=(0, 1)):
    order = list(order)
    return {
        "name": [NAMES[i] for i in order],
        "position": Q[row, order],
        "velocity": V[row, order],
        "effort": U[row, order],
    }


def states(topic="/joint_states"):
    """The joints swap places in every message, and each message arrives late by its own amount."""
    return [
        (topic, stamp + 1000 * (row % 7), fields(row, (row % 2, 1 - row % 2)) | {"stamp": stamp})
        for row, stamp in enumerate(STAMPS)
    ]


PLAN = {"name": NAMES, "stamp": 0, "points": [(tick, fields(row)) for row, tick in enumerate(TICKS)]}


def saved(path, save, *arguments, **arrays):
    save(path, *arguments, **arrays)
    return path


COLUMNS = dict(zip(["q1", "q2", "dq1", "dq2", "tau1", "tau2"], np.c_[Q, V, U].T, strict=True))
SOURCES = {
    "csv": lambda at: saved(at / "m.csv", write_motion, ARM, MOTION),
    "ros 1": lambda at: write_bag(at / "m.bag", states()),
    "sqlite3": lambda at: write_bag(at / "bag", states()),
    "sqlite3 file": lambda at: next(write_bag(at / "bag", states()).glob("*.db3")),
    "mcap": lambda at: write_bag(at / "mcap", states()),
    "mcap file": lambda at: next(write_bag(at / "mcap", states()).glob("*.mcap")),
    "trajectory": lambda at: write_bag(at / "bag", [("/plan", 5, PLAN), ("/plan", 9, PLAN)]),
    "ros 1 trajectory": lambda at: write_bag(at / "m.bag", [("/plan", 5, PLAN)]),
    "set-points": lambda at: write_bag(
        at / "bag", [("/set", s, PLAN | {"points": [(10, fields(r))]}) for r, s in enumerate(STAMPS)]
    ),
    "unset stamps": lambda at: write_bag(
        at / "bag", [("/js", s, fields(r) | {"stamp": 0}) for r, s in enumerate(STAMPS)]
    ),
    "a joint a message": lambda at: write_bag(
        at / "bag", [("/js", s, fields(r, [j])) for r, s in enumerate(STAMPS) for j in (0, 1)]
    ),
    "npz": lambda at: saved(at / "m.npz", np.savez, t=T, q=Q, qd=V, tau=MOTION.controls),
    "npz with names": lambda at: saved(
        at / "m.npz",
        np.savez,
        time=STAMPS,
        positions=Q[:, ::-1],
        velocities=V[:, ::-1],
        efforts=U[:, ::-1],
        joint_names=NAMES[::-1],
    ),
    "npy": lambda at: saved(at / "m.npy", np.save, np.c_[T, Q, V, U]),
    "mat": lambda at: saved(at / "m.mat", savemat, {"time": T, "q": Q.T, "v": V.T, "torque": U.T, "mass": 3}),
    "mat struct": lambda at: saved(
        at / "m.mat", savemat, {"log": {"t": T, "q": Q, "dq": V, "u": U, "names": NAMES}}, do_compression=True
    ),
    "array": lambda at: np.c_[T, Q, V, U],
    "mapping": lambda at: {"time": list(T)} | COLUMNS,
    "frame": lambda at: pd.DataFrame({"stamp": STAMPS} | COLUMNS),
    "dated frame": lambda at: pd.DataFrame(COLUMNS, index=pd.to_datetime(STAMPS)),
    "zoned frame": lambda at: pd.DataFrame({"time": pd.to_datetime(STAMPS, utc=True)} | COLUMNS),
}


@pytest.mark.parametrize("form", SOURCES)
def test_one_motion_in_every_format_is_the_same_demonstration(tmp_path, form):
    read = read_demonstration(SOURCES[form](tmp_path), ARM)
    assert read.names == ARM.joints
    assert_allclose(read.time, T, rtol=0, atol=1e-12)
    assert_array_equal(np.c_[read.positions, read.velocities, read.controls], np.c_[Q, V, U])


def test_joints_on_different_clocks_are_interpolated(tmp_path):
    messages = [("/js", STAMPS[r], fields(r, [j])) for r in range(len(T)) for j in (0, 1) if j == 0 or r % 2]
    read = read_demonstration(write_bag(tmp_path / "bag", messages), ARM)
    chord = 0.05**2 * 1.3**2 / 2  # its error is h^2 |q''| / 8, and three times that half a step beyond it
    assert_allclose(read.positions[1:-1], Q[1:-1], atol=chord)
    assert_allclose(read.positions, Q, atol=3 * chord)
    assert "interpolated" in read.notes[0]


def test_a_message_with_nan_is_a_gap(tmp_path):
    messages = states()
    messages[20][2]["position"] = [np.nan, np.nan]
    read = read_demonstration(write_bag(tmp_path / "bag", messages), ARM)
    assert_array_equal(read.positions, np.delete(Q, 20, axis=0))
    assert "message 21" in read.notes[0]


def test_unset_efforts_are_absent(tmp_path):
    messages = [(topic, at, each | {"effort": [np.nan] * 2, "velocity": []}) for topic, at, each in states()]
    read = read_demonstration(write_bag(tmp_path / "bag", messages), ARM)
    assert read.controls is None and read.velocities is None


def test_topics_are_chosen_by_their_joints_or_by_the_user(tmp_path):
    other = [("/gripper", STAMPS[0], {"name": ["finger"], "position": [0]})]
    assert len(read_demonstration(write_bag(tmp_path / "one", other + states()), ARM).time) == len(T)
    bag = write_bag(tmp_path / "two", states("/measured") + states("/desired")[:5])
    with pytest.raises(InputError, match=r"/measured, /desired. Choose one, as in --topic"):
        read_demonstration(bag, ARM)
    assert len(read_demonstration(bag, ARM, topic="desired").time) == 5
    with pytest.raises(InputError, match="no joint topic /typo"):
        read_demonstration(bag, ARM, topic="/typo")


@pytest.mark.parametrize(
    ("cause", "messages"),
    [
        ("backwards at message 42", [*states(), ("/joint_states", STAMPS[-1] + 10**6, states()[3][2])]),
        ("several trajectories", [("/plan", 1, PLAN), ("/plan", 2, PLAN | {"points": PLAN["points"][:9]})]),
        ("robot's joints are shoulder, elbow", [("/js", 1, {"name": ["wheel"], "position": [0]})]),
    ],
)
def test_bad_bags_are_refused(tmp_path, cause, messages):
    with pytest.raises(InputError, match=cause):
        read_demonstration(write_bag(tmp_path / "bag", messages), ARM)


def test_arrays_take_a_clock_or_a_step_and_matrices_go_by_name():
    for time in (T, 0.05):
        assert_allclose(read_demonstration(Q, ARM, time=time).time, T)
    both = {"t": T, "q_meas": Q, "q_des": 2 * Q}
    with pytest.raises(InputError, match="positions could be"):
        read_demonstration(both, ARM)
    for more in ({}, {"joint_names": NAMES}):
        assert_array_equal(read_demonstration(both | more, ARM, position="q_des").positions, 2 * Q)
    with pytest.raises(InputError, match="does not fit"):
        read_demonstration(Q, ARM)
    with pytest.raises(InputError, match="has 30 samples, but the clock has 41"):
        read_demonstration({"t": T, "q": Q[:30]}, ARM)
    for source in (np.c_[T, Q, U], {"t": T, "x": Q, "u": U}):
        read = read_demonstration(source, point_mass())
        assert_array_equal(np.c_[read.positions, read.controls], np.c_[Q, U])


def test_nothing_is_unpickled(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "loaded").touch, ()

    np.savez(tmp_path / "m.npz", t=T, q=np.array([Marker()]))
    np.save(tmp_path / "m.npy", np.array([Marker()]))
    for name in ("m.npz", "m.npy"):
        with pytest.raises(InputError, match="never loaded"):
            read_demonstration(tmp_path / name, ARM)
    assert not (tmp_path / "loaded").exists()
