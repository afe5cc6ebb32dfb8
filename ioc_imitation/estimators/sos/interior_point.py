"""Large programs, by QICS's interior-point method with our own solution of its linear systems.

The presolved program is QICS's dual: minimise h' z such that G' z + A' y = -c, with z in the cone.
z holds the positive and the negative part of l, and then the Gram matrices.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import qics
from qics._stepper.kktsolver import KKTSolver, blk_hess_prod_ip
from scipy import linalg, sparse

from ...errors import SolveError
from .presolve import Reduced, presolve
from .program import Answer, Program
from .schur import ChainFactor, GramBlock, cholesky

PATIENCE = 4
"""Iterations without a better point, after which one that is near optimal is taken."""


class StructuredSystem(KKTSolver):
    """Solves  K dx + A' dy = r,  -A dx = r_y  for K = G' H G, which QICS would form and factor whole."""

    def __init__(self, model: Any, reduced: Reduced) -> None:
        super().__init__(model)
        self.ir_settings["maxiter"] = 3
        self._rows, self._scales = (
            reduced.stages,
            model.c_scale,
        )  # QICS has rescaled G; K is formed without that
        self._free = self._scales * model.A_T_dense
        self._stages: list[list[tuple[GramBlock, Any]]] = [[] for _ in reduced.stages]
        for block, cone, entries in zip(reduced.blocks, model.cones[1:], model.cone_idxs[1:], strict=True):
            to_rows = (
                reduced.on_certificates[reduced.stages[block.stage], block.span] @ block.square.multiplication
            )
            part = GramBlock(block.square, block.face, to_rows / model.h_scale[entries.start, 0])
            self._stages[block.stage].append((part, cone))

    def _stage_matrices(self) -> Iterator[np.ndarray]:
        for rows, blocks in zip(self._rows, self._stages, strict=True):
            matrix = np.zeros((rows.stop - rows.start,) * 2)
            for block, cone in blocks:
                if not cone.nt_aux_updated:
                    cone.nt_aux()
                block.add_to(matrix, cone.W_inv)
            yield matrix

    def update_lhs(self, model: Any, point: Any, mu: float) -> None:
        self.mu, self.pnt = mu, point
        signs = (point.z.vecs[0] / point.s.vecs[0] / model.h_scale[model.cone_idxs[0]] ** 2).reshape(2, -1)
        self.__dict__.pop("_factor", None)  # free the last one first
        self._factor = ChainFactor(self._stage_matrices(), signs.sum(0), self._rows)
        self._whitened = self._factor.forward(self._free)
        self._free_factor = cholesky(self._whitened.T @ self._whitened)
        self.solve_sys_3(self.c_xyz, self.cbh)
        self.solve_sys_3_ir(self.c_xyz, self.cbh)

    def solve_sys_3(self, d: Any, r: Any, rs: Any = None) -> Any:
        model = self.model
        blk_hess_prod_ip(d.z, r.z, model)
        if rs is not None:
            d.z.vec += rs.vec
        whitened = self._factor.forward(self._scales * (r.x - model.G_T @ d.z.vec))
        d.y[:] = linalg.cho_solve(
            (self._free_factor, True), r.y + self._whitened.T @ whitened, check_finite=False
        )
        d.x[:] = self._scales * self._factor.backward(whitened - self._whitened @ d.y)
        self.work2.vec[:] = model.G @ d.x
        d.z.vec += blk_hess_prod_ip(self.work1, self.work2, model).vec
        return d


class BestIterateSolver(qics.Solver):
    """Stops once rounding has ended the progress, and returns the best iterate."""

    def step_and_check(self) -> bool:
        if super().step_and_check():
            return True
        best = max(self.gap_best, self.x_feas_best, self.y_feas_best, self.z_feas_best)
        if best < self.tol_near * self.tol_feas and self.iter > self.best_iter + PATIENCE:
            self.exit_status = "slow_progress"
            return True
        return False

    def retrieve_best_data(self) -> None:
        # QICS 1.1 rebinds this vector, which leaves its views, and so the result, at the last iterate.
        self.point.vec[:] = self.point_best.vec
        super().retrieve_best_data()


def solve_by_schur_complement(program: Program, *, structured: bool = True) -> Answer:
    """Solve a program. Without `structured`, QICS solves its linear systems itself, as a check on ours."""
    reduced, size = presolve(program), program.cost_size
    expansion = reduced.expansion()
    rows = sparse.hstack([reduced.on_cost, -reduced.on_cost, reduced.on_certificates @ expansion])
    prices = np.concatenate([np.full(2 * size, program.regularization), reduced.means @ expansion])
    cones = [qics.cones.PosSemidefinite(block.face.shape[1]) for block in reduced.blocks]
    model = qics.Model(
        c=-reduced.targets[:, None],
        A=reduced.on_free.T.copy(),
        b=np.zeros((reduced.on_free.shape[1], 1)),
        G=sparse.csr_matrix(rows.T),
        h=prices[:, None],
        cones=[qics.cones.NonNegOrthant(2 * size), *cones],
    )
    solver = BestIterateSolver(model, verbose=0, max_time=np.inf)
    if structured:
        solver.stepper.kktsolver = StructuredSystem(model, reduced)
    try:
        with np.errstate(all="ignore"):
            result = solver.solve()
    except np.linalg.LinAlgError as error:
        raise SolveError("QICS stopped on a numerical error") from error
    if result["sol_status"] not in ("optimal", "near_optimal"):
        raise SolveError(f"QICS ended with the status {result['sol_status']} ({result['exit_status']})")
    entries = result["z_opt"].vec.ravel()
    cost, certificates = entries[:size] - entries[size : 2 * size], expansion @ entries[2 * size :]
    grams = [
        [np.zeros((square.size,) * 2) for square in each.inequality.squares] for each in program.conditions
    ]
    for block, (gram,) in zip(reduced.blocks, result["z_opt"].mats[1:], strict=True):
        grams[block.condition][block.index] = block.face @ gram @ block.face.T
    return Answer(
        reduced.unknowns(cost, result["y_opt"].ravel(), certificates),
        grams,
        result["sol_status"].replace("_", " "),
        result["num_iter"],
    )
