"""A spoiled recording is mended with a note, or refused. It never passes as clean."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from robot_builders import chain, limb, urdf, write_bag

from ioc_imitation import InputError, Robot, inspect, read_demonstration, read_demonstrations
from ioc_imitation.cli import main
from ioc_imitation.formats import text

ARM = chain()
DUAL = Robot(urdf(limb("l1", "base"), limb("l2", "l1"), limb("r1", "base"), limb("r2", "r1")))
EPOCH = 1_700_000_000 * 10**9


def reach(time):
    phase = np.clip(np.asarray(time) / 4, 0, 1)[:, None]
    return np.array([0.8, 0.6]) + np.array([-1.3, 0.7]) * phase**2 * (3 - 2 * phase)


def sampled(rate, noise=0.0, seed=0):
    time = np.arange(4 * rate + 1) / rate
    return time, reach(time) + noise * np.random.default_rng(seed).normal(size=(len(time), 2))


@pytest.fixture
def csv(tmp_path):
    def save(time, positions, **more):
        columns = {"time": time, "shoulder": positions[:, 0], "elbow": positions[:, 1]} | more
        pd.DataFrame(columns).to_csv(tmp_path / "log.csv", index=False)
        return tmp_path / "log.csv"

    return save


def assert_kept(read, time, positions, kept):
    assert_allclose(read.time, time[kept] - time[kept][0], atol=1e-9)
    assert_allclose(read.positions, positions[kept], atol=1e-12)


@pytest.mark.parametrize("rate", [5, 30, 1000])
@pytest.mark.parametrize("share", [0.001, 0.1, 0.6])
@pytest.mark.parametrize("where", [0, 0.5, 1])
def test_rows_of_zeros_are_dropped_and_named(csv, rate, share, where):
    time, positions = sampled(rate, 1e-4)
    count = 1 + int(share * len(time))
    start = int(where * (len(time) - count))
    positions[start : start + count] = 0
    read = read_demonstration(csv(time, positions, gripper=time), ARM)
    assert_kept(read, time, positions, positions.any(axis=1))
    assert_allclose(read.gripper, time[positions.any(axis=1)])
    assert f": line {start + 2}" in read.notes[0] and read.notes[0].endswith(f"line {start + count + 1}.")


def test_a_buffers_unused_rows_have_no_time_either(csv):
    time, positions = sampled(100)
    padded = [np.concatenate([0 * each[:3], each, 0 * each]) for each in (1.7e12 + 1000 * time, positions)]
    assert_kept(read_demonstration(csv(*padded), ARM), time, positions, slice(None))


@pytest.mark.parametrize("rate", [10, 100, 1000])
@pytest.mark.parametrize(
    "rows", [[0], [-1], [17], [9, 10, 11], [5, 14, 15, 30], range(4), [0, 1, -2, -1], [0, 20], range(8, 20)]
)
def test_a_leap_is_dropped(csv, rate, rows):
    time, positions = sampled(rate, 1e-4)
    spoiled = positions.copy()
    spoiled[rows, 1] -= min(80 / rate, 4.2)
    read = read_demonstration(csv(time, spoiled), ARM)
    assert_kept(read, time, positions, np.delete(np.arange(len(time)), rows))
    assert "no robot could have made" in read.notes[0]


def test_a_slow_arms_spike_is_dropped_and_a_loggers_stall_is_not(csv):
    slow = chain(extra='<limit lower="-3" upper="3" effort="500" velocity="2"/>')
    time, positions = sampled(30)
    positions[40, 0] += 0.3
    positions[80:, 1] += 0.3
    assert_kept(read_demonstration(csv(time, positions), slow), time, positions, np.arange(121) != 40)


def test_a_stale_pose_at_both_ends_is_dropped_however_long(csv):
    time, positions = sampled(100)
    positions[:150] = positions[-150:] = [2, -1]
    assert_kept(read_demonstration(csv(time, positions), ARM), time, positions, slice(150, -150))


def test_a_leap_from_which_the_motion_goes_on_is_refused_outside_a_window(csv):
    time, positions = sampled(100)
    positions[250:, 0] += 0.8
    with pytest.raises(InputError, match=r"shoulder leaps by 0\.8 at line 252"):
        read_demonstration(csv(time, positions), ARM)
    assert_kept(
        read_demonstration(csv(time, positions), ARM, window=(2.5, None)), time, positions, slice(250, None)
    )


@pytest.mark.parametrize("seed", range(40))
def test_sound_recordings_lose_no_sample(seed):
    """Among them are motions from and to zero, coarse encoders, repeated values, bursts and degrees."""
    random = np.random.default_rng(seed)
    time, positions = sampled(int(random.choice([5, 30, 200, 1000])))
    start, pace = random.choice([0, 1.5]), random.choice([1, 3])
    positions = reach(pace * (time - start))
    positions = (positions - random.choice([0, 1]) * positions[random.choice([0, -1])]) * random.choice(
        [1, 2, 57.3]
    )
    positions += random.choice([0, 0, 1e-4, 1e-2]) * random.normal(size=positions.shape)
    positions = np.round(positions, random.choice([2, 3, 12]))
    hold = max(1, len(time) // 120) if random.random() < 0.3 else 1
    positions = positions[np.arange(len(time)) // hold * hold]
    if random.random() < 0.3:
        time = time[np.arange(len(time)) // 3 * 3] + 1e-5 * (np.arange(len(time)) % 3)
    assert_array_equal(read_demonstration({"t": time, "q": positions}, ARM).positions, positions)


def test_a_few_empty_cells_and_rows_are_bridged(csv):
    time, positions = sampled(100)
    spoiled, clock = positions.copy(), time.copy()
    spoiled[[0, 50, 51]], spoiled[200, 1], spoiled[300, 0], clock[100] = np.nan, np.nan, np.inf, np.nan
    read = read_demonstration(csv(clock, spoiled), ARM)
    assert_allclose(read.positions, reach(read.time + 0.01), atol=1e-4)
    assert (
        len(read.time) == 397 and "line 2, line 52 to line 53, line 102, line 202, line 302" in read.notes[0]
    )
    spoiled[150:300, 1] = np.nan
    with pytest.raises(InputError, match="no sample of elbow from"):
        read_demonstration(csv(clock, spoiled), ARM)


def test_plotjuggler_3_17_leaves_other_topics_cells_empty(tmp_path):
    time, positions = sampled(50)
    arm = pd.DataFrame(
        {
            "time": time,
            "/joint_states/shoulder/position": positions[:, 0],
            "/joint_states/elbow/position": positions[:, 1],
        }
    )
    other = pd.DataFrame({"time": time + 0.004, "/wrench/force/x": 1.0})
    pd.concat([arm, other]).sort_values("time").to_csv(tmp_path / "pj.csv", index=False)
    assert_kept(read_demonstration(tmp_path / "pj.csv", ARM), time, positions, slice(None))


@pytest.mark.parametrize("spoil", ["", "\n", "# paused\n", "1.505,,\n"])
def test_a_long_table_reads_as_a_short_one_does(csv, monkeypatch, spoil):
    time, positions = sampled(100)
    positions[300] = 0
    lines = (path := csv(time, positions)).read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:152], spoil, *lines[152:]]))
    short = read_demonstration(path, ARM)
    monkeypatch.setattr(text, "_LONG", 500)
    long = read_demonstration(path, ARM)
    assert_array_equal(np.c_[long.time, long.positions], np.c_[short.time, short.positions])
    assert long.notes[-1] == short.notes[-1] and f"line {302 + bool(spoil)}." in long.notes[-1]


def published(topic, names, time, positions, skew=0.0):
    stamps = EPOCH + np.round(1e9 * np.asarray(time)).astype(int)
    return [
        (
            topic,
            at + 1_000_000,
            {"name": names, "position": q, "stamp": 0 if skew is None else at + round(1e9 * skew)},
        )
        for at, q in zip(stamps, positions, strict=True)
    ]


@pytest.fixture
def bag(tmp_path):
    return lambda *streams: write_bag(
        tmp_path / "bag", sorted(itertools.chain(*streams), key=lambda each: each[1])
    )


TIME, Q = sampled(50)
LEFT = published("/left", ["l1", "l2"], TIME, Q)


@pytest.mark.parametrize("topic", ["/left", "/right"])
@pytest.mark.parametrize(
    ("skew", "said"), [(0, "interpolated"), (0.4, "0.4 s ahead"), (-3600, "3600 s behind"), (None, "not set")]
)
def test_two_arms_are_merged_and_a_skewed_clock_is_mended(bag, topic, skew, said):
    late = TIME[:-1:2] + 0.007
    read = read_demonstration(bag(LEFT, published(topic, ["r2", "r1"], late, reach(late), skew)), DUAL)
    assert_allclose(np.c_[read.time, read.positions], np.c_[TIME, Q, Q[:, ::-1]], atol=1e-3)
    assert said in read.notes[0]


def test_each_topic_that_is_given_is_read(bag):
    path = bag(
        LEFT, published("/right", ["r1", "r2"], TIME, Q), published("/goal", ["r1", "r2"], TIME, 2 * Q)
    )
    with pytest.raises(InputError, match="Choose one"):
        read_demonstration(path, DUAL)
    assert_array_equal(read_demonstration(path, DUAL, topic=["/left", "goal"]).positions, np.c_[Q, 2 * Q])


def test_a_late_joint_is_held_if_it_rests(bag):
    paths = reach(4 * (TIME - 2))
    path = bag(
        LEFT,
        published("/r1", ["r1"], TIME[95:160], paths[95:160, :1]),
        published("/r2", ["r2"], [3.0], [[0.3]]),
    )
    assert_allclose(read_demonstration(path, DUAL).positions, np.c_[Q, paths[:, 0], 0 * TIME + 0.3])


def test_a_joint_that_moves_while_it_is_silent_is_refused(bag):
    path = bag(LEFT, published("/right", ["r1", "r2"], TIME[100:], Q[100:]))
    with pytest.raises(InputError, match=r"first 2 s have no sample of r., r..*--window 2:4"):
        read_demonstration(path, DUAL)
    assert_allclose(read_demonstration(path, DUAL, window=(2, 4)).positions, np.c_[Q, Q][100:])


def test_a_gripper_that_publishes_only_changes_does_not_drift(bag):
    read = read_demonstration(bag(LEFT, published("/hand", ["gripper"], [0.5, 2.01], [[1], [0]])), DUAL)
    assert (read.gripper[TIME < 1.85] == 1).all() and (read.gripper[TIME > 2.01] == 0).all()


@pytest.mark.parametrize("options", [{}, {"position": "ur_{joint}"}, {"position": "ur_shoulder,ur_elbow"}])
def test_prefixed_names(bag, options):
    path = bag(published("/js", ["ur_elbow", "ur_shoulder"], TIME, Q[:, ::-1]))
    assert_array_equal(read_demonstration(path, ARM, **options).positions, Q)
    with pytest.raises(InputError, match="does not find"):
        read_demonstration(path, ARM, position="left_{joint}")


def test_a_reindexed_bag(bag):
    metadata = bag(LEFT) / "metadata.yaml"
    assert "storage_identifier: sqlite3" in metadata.read_text()
    metadata.write_text(metadata.read_text().replace("storage_identifier: sqlite3", 'storage_identifier: ""'))
    assert_array_equal(read_demonstration(metadata.parent, DUAL).positions, Q)


def test_an_option_is_used_or_refused(bag, csv, capsys):
    table, recorded = csv(TIME, Q), bag(published("/js", ["shoulder", "elbow"], TIME, Q))
    for source, options in [
        (table, {"topic": "/js"}),
        (table, {"episodes": "0"}),
        (table, {"object": "cup"}),
        (table, {"rate": 20}),
        (recorded, {"time": "t"}),
        (recorded, {"time_unit": "ms"}),
        (recorded, {"rate": 50}),
        ({"t": TIME, "q [rad]": Q}, {"angle_unit": "deg"}),
    ]:
        with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
            read_demonstration(source, ARM, **options)
    assert len(read_demonstrations([table, recorded], ARM, topic="/js", rate=50)) == 2
    assert main(["inspect", "two-link", "--window", "0:1", str(table), "--json", str(recorded)]) == 0
    assert capsys.readouterr().out.count('"samples": 51') == 2
    with pytest.raises(SystemExit):
        main(["inspect", "two-link", str(table), "--window", "0:1", "--window", "2:3"])
    assert "--window: is given twice" in capsys.readouterr().err


def test_radians_are_believed_once_they_are_stated():
    screw = {"t": TIME, "q": np.c_[8 * np.pi * TIME / 4, Q[:, 1]]}
    spinner = chain(kind="continuous", extra="")
    assert not inspect(spinner, [screw]).usable and inspect(spinner, [screw], angle_unit="rad").usable
    (finding,) = inspect(ARM, [{"t": TIME, "q": 60 * Q}]).recordings[0].findings
    assert "--angle-unit deg, normalised or rad" in finding.text
