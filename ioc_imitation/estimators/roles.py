"""What each weight is, as far as a prior needs to know."""

from dataclasses import dataclass

import numpy as np

from ..costs import Features
from ..systems.scaling import kinds


@dataclass(frozen=True, eq=False)
class Roles:
    """Masks and maps over the P weights of some features.

    Attributes:
        positive: weights of squares and of users' own features, which may not be negative.
        effort: the positive weights on controls, which must also stay clear of zero.
        coupling, linear: weights of n_a n_b and of n_a.
        groups: for positive weights, a number shared by those of one kind at one time; -1 elsewhere.
        anchors: shape (P, P). For a coupling or a linear weight, exp(anchors @ log w) is the geometric
            mean of the weights of its factors' squares.
        blocks: index matrices into w of the coupled blocks of W, which must be positive semidefinite.
        curve: the linear weights that are a spline's coefficients.
        kinks: rows of the differences between the three outer coefficients at each end of a spline reference.
            Beside a pinned end these hardly move the motion, and left alone they run to hundreds of spreads.
    """

    positive: np.ndarray
    effort: np.ndarray
    coupling: np.ndarray
    linear: np.ndarray
    groups: np.ndarray
    anchors: np.ndarray
    blocks: list[np.ndarray]
    curve: np.ndarray
    kinks: np.ndarray

    @classmethod
    def of(cls, features: Features) -> "Roles":
        system, members, owners = features.system, features.members, features.owners
        places = {
            (each.terminal, each.factors): part for each, part in zip(members, features.slices, strict=True)
        }
        linear = np.array([len(each.factors) == 1 for each in members])[owners]
        coupling = np.array([len(set(each.factors)) == 2 for each in members])[owners]
        positive = ~linear & ~coupling
        names = list(dict.fromkeys(name for each in members for name in each.factors))
        kind = dict(zip(names, kinds(system, names), strict=True))
        labels = [
            str((each.terminal, kind[each.factors[0]]) if each.factors else index)
            for index, each in enumerate(members)
        ]
        moments = np.concatenate([np.arange(each.basis.size) for each in members])
        groups = np.where(
            positive, np.unique(labels, return_inverse=True)[1][owners] * features.size + moments, -1
        )
        efforts = [
            bool(each.factors)
            and (each.factors[0] in system.control_names or each.factors[0].endswith("effort"))
            for each in members
        ]
        anchors = np.zeros((features.size, features.size))
        coupled: dict[int, dict[str, None]] = {}
        for each, part in zip(members, features.slices, strict=True):
            for name in each.factors if not positive[part.start] else ():
                square = places[each.terminal, (name, name)]
                anchors[part, square] += 1 / len(each.factors) / (square.stop - square.start)
                if coupling[part.start]:
                    coupled.setdefault(kind[name], {})[name] = None
        blocks = [
            np.array(
                [[(places.get((False, (a, b))) or places[False, (b, a)]).start for a in block] for b in block]
            )
            for block in coupled.values()
        ]
        curve = linear & np.array([each.basis.degree == 3 for each in members])[owners]
        curves = [part for part in features.slices if curve[part.start]]
        outer = np.array(
            [[part.start, part.start + 1, part.stop - 3, part.stop - 2] for part in curves], int
        ).ravel()
        kinks = np.diff(np.eye(features.size), axis=0)[outer]
        return cls(
            positive,
            positive & np.array(efforts)[owners],
            coupling,
            linear,
            groups,
            anchors,
            blocks,
            curve,
            kinks,
        )

    def convex(self, weights: np.ndarray) -> bool:
        return all(np.linalg.eigvalsh(weights[block])[0] > 0 for block in self.blocks)
