"""Ritz's quick fit with parameters of the body among the unknowns.

Torques are linear in them, so each has an expansion of its own, which is added to that of the torques.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..costs import Features
from ..costs.families import Family
from .prior import GOAL, Prior
from .ritz import Linearisation, Optimum, Ritz


class RitzWithBody(Ritz):
    """The unknowns are the family's weights and then the parameters, in units of `sizes`.

    Args:
        shares: the efforts' expansion for a unit of each parameter: values (D, T, n, B), and so on.
        doubts: the parameters' standard deviations beforehand.
    """

    def __init__(
        self,
        along: Linearisation,
        family: Family,
        features: Features,
        shares: list[np.ndarray],
        doubts: np.ndarray,
    ) -> None:
        scales, count = along.scales(family), len(doubts)
        super().__init__(along, family, features, scales, None)
        efforts, self.sizes = family.signals(along.robot)[2], doubts / GOAL
        self._rows = [self.names.index(name) for name in efforts]
        factors = self.sizes / np.array([scales[name][1] for name in efforts])[:, None]
        self._changes = [np.moveaxis(np.moveaxis(each, (2, 3), (-2, -1)) * factors, -2, 2) for each in shares]
        self._nominal = [each[:, :, self._rows] for each in (self._values, self._slopes, self._bends)]
        # To the prior they are references without an anchor.
        roles, more = self.prior.roles, (0, count)
        masks: dict[str, Any] = {
            name: np.pad(getattr(roles, name), more) for name in ("positive", "effort", "coupling", "curve")
        }
        self.prior = Prior(
            replace(
                roles,
                linear=np.pad(roles.linear, more, constant_values=True),
                groups=np.pad(roles.groups, more, constant_values=-1),
                anchors=np.pad(roles.anchors, more),
                kinks=np.pad(roles.kinks, ((0, 0), more)),
                **masks,
            )
        )
        self._of_joints = np.pad(self._of_joints, more)

    def _optimum(self, weights: np.ndarray, ends: np.ndarray) -> Optimum | None:
        self._weights, body = np.split(weights, [self._features.size])
        for own, nominal, change in zip(
            (self._values, self._slopes, self._bends), self._nominal, self._changes, strict=True
        ):
            own[:, :, self._rows] = nominal + change @ body
        self._offsets = self._values - np.matvec(
            self._slopes, self._along.points.reshape(*self._values.shape[:2], -1)
        )
        return super()._optimum(self._weights, ends)

    def _gradients(self, points: np.ndarray) -> np.ndarray:
        """A term w n^2 / 2 has the gradient w n dn, and a parameter changes both n and dn.

        The descent linearises where it last solved, so the expansions are those of this body.
        """
        values, slopes, _ = self._changes
        own = [np.flatnonzero((self._first == row) & (self._second == row)) for row in self._rows]
        weights = np.stack([2 * self._shares[:, each] @ self._weights[each] for each in own], 1)
        efforts = (self._offsets + np.matvec(self._slopes, points))[:, :, self._rows]
        moved = points - self._along.points.reshape(points.shape)
        values = values + np.vecmat(moved[:, :, None], slopes)
        further = self._slopes[:, :, self._rows].mT @ (weights[..., None] * values)
        further += np.einsum("dtj,dtjzb->dtzb", weights * efforts, slopes)
        return np.concatenate([super()._gradients(points), further], -1)
