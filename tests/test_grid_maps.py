import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ioc_imitation import InputError, SolveError
from ioc_imitation.maps import Gridworld, Lattice, TracePlanner, learn_map, learn_weights
from ioc_imitation.maps.search import along, drawn_route
from ioc_imitation.maps.terrain import excess_costs, expert_routes, terrain, true_costs


def regions(seed, slip):
    """A world of 16 regions, few of which reward, with its true weights and an expert's traces."""
    rng = np.random.default_rng(seed)
    world = Gridworld(np.kron(np.eye(16).reshape(4, 4, 16), np.ones((2, 2, 1))), slip=slip, discount=0.8)
    weights = -(rng.random(16) ** 4)
    policy = world.solve(weights)
    return world, weights, [world.walk(policy, rng.integers(8, size=2), rng) for _ in range(60)]


def test_the_four_by_three_world_has_its_textbook_values():
    rewards, walls = np.zeros((3, 4)), np.zeros((3, 4), bool)
    rewards[:2, 3], walls[1, 1] = (1, -1), True
    policy = Gridworld(rewards[..., None], walls=walls, exits=rewards != 0, slip=0.2).solve([-1.0])
    known = [[0.64, 0.74, 0.85, 1], [0.57, 0, 0.57, -1], [0.49, 0.43, 0.48, 0.28]]
    assert_allclose(-policy.values * ~walls, known, atol=0.006)
    assert policy.actions[2].tolist() == [0, 3, 0, 3]


def test_expected_features_are_those_of_sampled_walks():
    world, weights, traces = regions(0, 0.3)
    samples = [TracePlanner(world, [trace]).experts[0] for trace in traces]
    planner = TracePlanner(world, traces)
    plans = planner.plan(weights)
    assert (np.abs(plans.features - planner.experts) < 3 * np.std(samples, 0) / np.sqrt(len(traces))).all()
    assert plans.features[0] @ weights == pytest.approx(planner.starts @ plans.policy.values.ravel())
    assert plans.losses[0] == 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("form", "epsilon"), [("max-margin", 1e-3), ("projection", 0.05)])
def test_apprenticeship_matches_features_and_so_any_reward(seed, form, epsilon):
    world, weights, traces = regions(seed, 0.0)
    planner = TracePlanner(world, traces)
    found = learn_weights(planner, "apprenticeship", form=form, epsilon=epsilon, rounds=400)
    assert found.converged and np.linalg.norm(found.mismatch) <= epsilon * (1 + 1e-6)
    visits = found.shares @ [world.visits(each.policy, planner.starts) for each in found.policies]
    for reward in [weights, np.sign(found.mismatch), *np.random.default_rng(seed).uniform(-1, 1, (20, 16))]:
        assert abs((visits @ world.features - planner.experts[0]) @ reward) <= found.bound + 1e-12
    assert found.draw(np.random.default_rng(0)) in found.policies


@pytest.mark.parametrize("seed", range(3))
def test_max_margin_on_a_slippery_gridworld(seed):
    world, weights, traces = regions(seed, 0.2)
    planner = TracePlanner(world, traces)
    found = learn_weights(planner, rounds=300)
    assert found.converged
    for rival in [*found.rivals, planner.plan(found.weights, augmented=True)]:
        assert (rival.features - planner.experts) @ found.weights >= rival.losses - found.slacks - 1e-9
    learned, best = (planner.plan(each).features[0] @ weights for each in (found.weights, weights))
    assert learned == pytest.approx(best, rel=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_routes_cost_what_plain_relaxation_finds(seed):
    rng = np.random.default_rng(seed)
    costs, walls = rng.random((7, 9)) * (rng.random((7, 9)) > 0.2), rng.random((7, 9)) < 0.15
    walls[0] = walls[:, -1] = False
    distance, cells = np.full(costs.shape, np.inf), list(map(tuple, np.argwhere(~walls)))
    distance[0, 0] = 0
    moves = [(a, b) for a in cells for b in cells if max(abs(a[0] - b[0]), abs(a[1] - b[1])) == 1]
    for a, b in moves * 30:
        if not walls[a[0], b[1]] and not walls[b[0], a[1]]:
            step = np.hypot(a[0] - b[0], a[1] - b[1]) * (costs[a] + costs[b]) / 2
            distance[b] = min(distance[b], distance[a] + step)
    assert along(Lattice(walls).route(costs, (0, 0), (6, 8)), costs) == pytest.approx(distance[6, 8])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("method", ["max-margin", "apprenticeship"])
def test_routes_on_an_unseen_map_are_within_two_percent(method, seed):
    rng = np.random.default_rng(seed)
    *seen, unseen = (terrain(64, rng) for _ in range(3))
    # The features' units and offsets must not matter.
    units, offsets = np.array([1, 1e3, -1, 1e-2, 1]), np.array([0, 5, 0, -3, 0])
    paths, best = [expert_routes(each, 6, rng) for each in seen], expert_routes(unseen, 8, rng)
    learned = learn_map([each * units + offsets for each in seen], paths, method=method)
    for route in best:
        planned = learned.route(unseen * units + offsets, route[0], route[-1])
        assert along(planned, true_costs(unseen)) <= 1.02 * along(route, true_costs(unseen))


def test_paths_may_be_strokes_between_a_few_points():
    assert drawn_route("It", [(0, 0), (2, 2), (2, 2), (2, 4)], np.zeros((5, 5), bool)).tolist() == [
        [0, 0],
        [1, 1],
        [2, 2],
        [2, 3],
        [2, 4],
    ]
    rng = np.random.default_rng(2)
    seen, unseen = terrain(128, rng), terrain(128, rng)
    learned = learn_map(seen, [[*route[:-1:4], route[-1]] for route in expert_routes(seen, 8, rng)])
    assert excess_costs(learned, unseen, expert_routes(unseen, 8, rng)).mean() < 0.02


def test_bad_maps_and_paths_are_refused():
    features, walls = np.random.default_rng(0).random((6, 6, 2)), np.zeros((6, 6), bool)
    walls[3] = True
    for paths, message in [
        ([[(0, 0), (0, 6)]], "leaves the map"),
        ([[(0, 0), (5, 0)]], "meets a wall"),
        ([[(0, 0), (0, 0)]], "ends where it starts"),
        ([], "no path"),
    ]:
        with pytest.raises(InputError, match=message):
            learn_map(features, paths, walls=walls)
    with pytest.raises(InputError, match="NaN"):
        learn_map(features * np.nan, [[(0, 0), (2, 2)]])
    learned = learn_map(features, [[(0, 0), (2, 5)]], walls=walls)
    assert (learned.costs(100 * features - 50) > 0).all()
    with pytest.raises(SolveError, match="No route"):
        learned.route(features, (0, 0), (5, 5), walls)


def test_the_script_draws_its_picture(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["search_a_map.py", "--size", "64", "-o", str(tmp_path / "map.png")])
    runpy.run_path(str(Path(__file__).parents[1] / "scripts/search_a_map.py"))
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    assert "more than the cheapest" in capsys.readouterr().out
