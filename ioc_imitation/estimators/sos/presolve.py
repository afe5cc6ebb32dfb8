"""The program with fewer unknowns and the same optimum.

Let p be the coefficients of all the certificates. The epsilons become means of p. Each reverse value
function is replaced by its triangle's certificate, less v. The terminal condition is solved for v. A
certificate that must vanish at a point loses the Gram matrices' directions that do not, without which
the program has no interior point. What remains is

    minimise   means . p + regularization |l|_1
    such that  on_cost l + on_free y + on_certificates p = targets,

in which the stages share only l and the few free unknowns y.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from .program import Program, vanishing_rows
from .putinar import Square


@dataclass(frozen=True, eq=False)
class Block:
    """Square `index` of a condition, with the Gram matrix face Q face'. `span` is the condition's p."""

    stage: int
    condition: int
    index: int
    span: slice
    square: Square
    face: sparse.csr_array


@dataclass(frozen=True, eq=False)
class Reduced:
    """The rows of each stage lie together. The first of them hold l times the identity, and no others hold l.

    Attributes:
        stages: the rows of each stage.
        lifting: the map from (l, the other unknowns that stay, p) to the program's unknowns.
        free_basis: the map from y to those other unknowns.
    """

    on_cost: sparse.csr_array
    on_free: np.ndarray
    on_certificates: sparse.csr_array
    targets: np.ndarray
    means: np.ndarray
    stages: list[slice]
    blocks: list[Block]
    lifting: sparse.csr_array
    free_basis: np.ndarray

    def expansion(self) -> sparse.csr_array:
        """Return the map from the entries of every block's Q to p."""
        places = sparse.eye_array(len(self.means), format="csc")
        parts = [
            places[:, each.span]
            @ each.square.multiplication
            @ each.square.gathering
            @ sparse.kron(each.face, each.face, "csr")
            for each in self.blocks
        ]
        return sparse.hstack(parts, format="csr")

    def unknowns(self, cost: np.ndarray, free: np.ndarray, certificates: np.ndarray) -> np.ndarray:
        return self.lifting @ np.concatenate([cost, self.free_basis @ free, certificates])


def slices(sizes: list[int]) -> list[slice]:
    """Lay parts of these sizes end to end."""
    return [slice(int(end) - size, int(end)) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def _face(square: Square, evaluations: sparse.csr_array) -> sparse.csr_array:
    """Return a sparse basis of the polynomials in m that are zero at those of some points where g > 0."""
    # At a point the term is g m' Q m, and the first row of g m m' is g m.
    values = (evaluations @ square.multiplication).toarray()[:, square.products[0]]
    values = values[values[:, 0] > 1e-9]
    if not len(values):
        return sparse.eye_array(square.size, format="csr")
    triangle, order = linalg.qr(values / values[:, :1], mode="r", pivoting=True)
    count = int(np.sum(np.abs(triangle.diagonal()) > 1e-9))
    pivots = -linalg.solve_triangular(triangle[:count, :count], triangle[:count, count:])
    return sparse.csr_array(np.vstack([pivots, np.eye(square.size - count)])[np.argsort(order)])


def presolve(program: Program) -> Reduced:
    size, cost_size = program.size, program.cost_size
    spans = slices([len(each.inequality.rows) for each in program.conditions])
    width = size + spans[-1].stop  # rows act on (unknowns, p)
    certificates = sparse.eye_array(spans[-1].stop, width, k=size, format="csr")
    substitution, places = sparse.eye_array(width, format="csr"), iter(spans)
    stays = np.ones(width, bool)
    blocks, targets, labels, at_points = [], [], [], []
    for number, stage in enumerate(program.stages):
        rows = []
        for condition in stage.conditions:
            inequality, own = condition.inequality, certificates[next(places)]
            identity = inequality.polynomial.matrix(inequality.rows, width) - own
            if condition.defines is not None:
                # Its coefficients appear once each, in the first rows: those rows solve for them.
                solved = condition.defines.unknowns
                substitution -= sparse.eye_array(width, format="csc")[:, solved] @ identity[: len(solved)]
                stays[solved], identity = False, identity[len(solved) :]
            rows.append((identity, 0.0))
            if condition.normalised:
                rows.append((sparse.csr_array(own.sum(0)[None]), 1.0))
        first_zero = len(rows)
        rows += [(zero.matrix(vanishing_rows(zero), width), 0.0) for zero in stage.zeros]
        for index, (block, target) in enumerate(rows):
            blocks.append(block)
            targets += [target] * block.shape[0]
            labels += [number] * block.shape[0]
            at_points += [index >= first_zero] * block.shape[0]
    substitution = substitution[:, stays]
    matrix, kept = sparse.vstack(blocks, format="csr") @ substitution, int(stays[:size].sum())

    free, on_certificates = matrix[:, cost_size:kept].toarray(), matrix[:, kept:]
    stay = abs(on_certificates).sum(1) > 0  # the others bind v alone
    admitted = linalg.null_space(free[~stay])
    free = free @ admitted
    # Lines (h) and (j) now set a triangle's certificate at a point: to 0, or to v there.
    roots = stay & np.array(at_points) & (np.abs(free).sum(1) < 1e-10)
    owners = [(number, each) for number, stage in enumerate(program.stages) for each in stage.conditions]
    squares = []
    for place, ((number, condition), span) in enumerate(zip(owners, spans, strict=True)):
        evaluations = on_certificates[roots][:, span]
        for index, square in enumerate(condition.inequality.squares):
            squares.append(Block(number, place, index, span, square, _face(square, evaluations)))
    stay &= ~roots
    left, singular, right = linalg.svd(free[stay], full_matrices=False)
    seen = singular > 1e-10 * singular.max(initial=0)  # a conserved quantity, as v, changes no row
    return Reduced(
        matrix[stay][:, :cost_size],
        left[:, seen],
        on_certificates[stay],
        np.array(targets)[stay],
        np.concatenate([each.means for each in program.conditions]),
        slices(np.bincount(np.array(labels)[stay]).tolist()),
        [block for block in squares if block.face.shape[1]],
        substitution[:size],
        admitted @ right[seen].T / singular[seen],
    )
