"""Every method and baseline behind one interface: fit, then predict."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..baselines.interface import Imitator, Prediction
from ..baselines.policies import Cloning, Dagger, Expert
from ..baselines.primitives import DMP, LeastJerk, ProMP, ShiftedMean
from ..errors import InputError
from ..learning import learn
from ..learning.methods import Method, find_method, method_names, register_method
from ..learning.options import takes
from ..motions import Demonstration
from ..planning import imitate
from ..systems import System

Maker = Callable[[], Imitator]

_PRIMITIVES: dict[str, Maker] = {
    "dmp": DMP,
    "promp": ProMP,
    "shifted-mean": ShiftedMean,
    "least-jerk": LeastJerk,
}
_NEEDS = {
    "cloning": "sklearn",
    "dagger": "sklearn",
    "dmp": "movement_primitives",
    "promp": "movement_primitives",
}


class ByCost:
    """Learn a cost, and predict by solving for it. `options` go to `learn`."""

    def __init__(self, system: System, name: str, method: Method, **options: Any) -> None:
        register_method(name, method)  # this may be another process than the one that knew it
        self.system, self._name, self._options = system, name, options

    def fit(self, demonstrations: Sequence[Demonstration]) -> "ByCost":
        self.cost = learn(self.system, demonstrations, method=self._name, jobs=1, **self._options).cost
        return self

    def predict(self, start: np.ndarray, goal: np.ndarray, duration: float) -> Prediction:
        # Learning locks a joint that its demonstrations never move; that joint stays where it starts.
        own, count = self.cost.system, self.system.position_count
        columns = [self.system.position_names.index(name) for name in own.position_names]
        ends = [np.reshape(each, (-1, count))[:, columns].ravel() for each in (start, goal)]
        first, last = (each.clip(own.lower[: len(each)], own.upper[: len(each)]) for each in ends)
        chooses = getattr(own, "goal_planes", ())
        mimic = imitate(self.cost, first, None if chooses else last, duration=duration)
        positions = np.tile(np.asarray(start, float)[:count], (len(mimic.time), 1))
        positions[:, columns] = mimic.states[:, : len(columns)]
        return mimic.time, positions


def default_names(expert: Expert | None) -> tuple[list[str], list[str]]:
    """Return the contenders that can run here, and those whose library is missing."""
    baselines = ["cloning", *["dagger"] * (expert is not None), *_PRIMITIVES]
    missing = [name for name in baselines if name in _NEEDS and find_spec(_NEEDS[name]) is None]
    return [*method_names(), *(name for name in baselines if name not in missing)], missing


def contender(
    name: str,
    system: System,
    *,
    expert: Expert | None = None,
    free_end: bool = False,
    align: bool = False,
    steps: int | None = None,
    integrator: str | None = None,
    given: Mapping[str, Any] | None = None,
    **options: Any,
) -> Maker:
    """Return what makes the named imitator, with the `options` that it takes. It can be pickled.

    `given` holds the keywords of `learn` on the body and its constraints.
    """
    grid: dict[str, Any] = {"steps": steps, "integrator": integrator}
    if name in method_names():
        own = {option: value for option, value in options.items() if takes(name, option)} | dict(given or {})
        return partial(ByCost, system, name, find_method(name), free_end=free_end, align=align, **grid, **own)
    if name in _PRIMITIVES:
        return _PRIMITIVES[name]
    if name == "cloning":
        return partial(Cloning, system, **grid)
    if name == "dagger":
        if expert is None:
            raise InputError("DAgger needs an expert to ask. Give one, as with --expert cost.json.")
        return partial(Dagger, system, expert, **grid)
    names = [*method_names(), "cloning", "dagger", *_PRIMITIVES]
    raise InputError(f"There is no method {name!r}. Choose from: {', '.join(names)}.")
