"""Which moves of a gripper are grasps and releases."""

import numpy as np
import pytest

from ioc_imitation.motions import resample
from ioc_imitation.skills import frames
from ioc_imitation.skills.events import find_events
from ioc_imitation.skills.recordings import Take

# The hand is down at the object from 3 to 5 s, and down at the bin from 8 to 10 s.
PATH = [(0, 0.2, 0, 0.3), (1, 0.25, 0, 0.3), (2.5, 0.4, 0.1, 0.1), (3, 0.4, 0.1, 0.02), (5, 0.4, 0.1, 0.02)]
PATH += [(6, 0.4, 0.1, 0.15), (7, 0.4, -0.2, 0.15), (8, 0.4, -0.2, 0.05), (10, 0.4, -0.2, 0.05)]
PATH += [(11, 0.4, -0.2, 0.2), (13, 0.2, 0, 0.3)]
TIME = np.arange(0, 13, 1 / 30)


def take(first, *moves, noise=0.0, source="take"):
    """Each move is its time and the value that it reaches 0.2 s later."""
    levels = [first, *(value for _, value in moves)]
    knots = np.ravel([(time, time + 0.2) for time, _ in moves]), np.repeat(levels, 2)[1:-1]
    gripper = np.interp(TIME, *knots) + np.random.default_rng(0).normal(0, noise, len(TIME))
    points = resample(np.array(PATH)[:, 0], np.array(PATH)[:, 1:], TIME)
    return Take(source, TIME, frames.pose(points, np.eye(3)), np.zeros((len(TIME), 0)), gripper, {})


@pytest.mark.parametrize(
    ("first", "moves", "held"),
    [
        pytest.param(1, [(4, 0), (9, 1)], 0, id="0 and 1"),
        pytest.param(0, [(4, 0.8), (9, 0)], 0.8, id="closes upwards"),
        pytest.param(
            1, [(1.5, 40), (4, 15), (9, 35), (11.5, 0)], 15, id="opens on the way, closes on nothing"
        ),
        pytest.param(1, [(0.1, 40), (4, 15), (9, 35), (9.6, 0)], 15, id="closes again at once"),
        pytest.param(0, [(2.6, 1), (4, 0), (9, 1), (12, 0)], 0, id="opens above the object"),
        pytest.param(40, [(3.1, 10), (3.5, 40), (4, 15), (9, 40)], 15, id="tries twice"),
        pytest.param(40, [(4, 15), (8.1, 25), (8.5, 15), (9, 40)], 15, id="loosens its grip"),
        pytest.param(40, [(1.2, 0), (2, 40), (4, 15), (9, 40)], 15, id="flaps on the way"),
        pytest.param(0, [(1.5, 40), (4, 15), (9, 40), (10.9, 20)], 15, id="half closes on the way home"),
        pytest.param(0, [(1.5, 45), (4, 12), (9, 20), (11, 0)], 12, id="opens only a little"),
    ],
)
@pytest.mark.parametrize("noise", [0, 0.003])
def test_one_grasp_and_one_release_are_found(first, moves, held, noise):
    stroke = np.ptp([first, *(value for _, value in moves)])
    _, [events], _ = find_events([take(first, *moves, noise=noise * stroke)], None)
    assert [each.kind for each in events] == ["grasp", "release"]
    assert [each.time for each in events] == pytest.approx([4.15, 9.05], abs=0.1)
    assert events[0].after == pytest.approx(held, abs=0.02 * stroke)


def test_an_object_may_be_held_from_the_start_or_to_the_end():
    for given, kind in ((take(0, (9, 1)), "release"), (take(0, (1.5, 1), (4, 0.4)), "grasp")):
        assert [each.kind for each in find_events([given], None)[1][0]] == [kind]


def test_a_recording_with_other_events_is_named_and_left_out():
    usual, odd = take(1, (4, 0), (9, 1)), take(1, (4, 0), source="dropped.csv")
    kept, _, notes = find_events([odd, usual, usual], None)
    assert kept == [usual, usual]
    assert notes == ["dropped.csv has grasp, where the others have grasp, release. It was left out."]
