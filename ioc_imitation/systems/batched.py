"""CasADi functions evaluated at many points at once, on NumPy's memory."""

from collections.abc import Sequence

import casadi as ca
import numpy as np


class Batched:
    """A function of vectors, called with arrays whose leading axes count the points.

    An output of shape (r, c) comes back as (..., r, c), and a column as (..., r) unless it is listed
    in `matrices`.
    """

    def __init__(
        self, inputs: Sequence[ca.SX], outputs: Sequence[ca.SX], matrices: Sequence[int] = ()
    ) -> None:
        self._function = ca.Function("batched", list(inputs), list(outputs), {"cse": True})
        self._layouts = []
        for index in range(len(outputs)):
            sparsity = self._function.sparsity_out(index)
            rows, columns = sparsity.get_triplet()
            shape = sparsity.shape if index in matrices else (sparsity.numel(),)
            self._layouts.append((shape, np.array(rows, int) * sparsity.size2() + np.array(columns, int)))
        self._mapped: dict[int, ca.Function] = {}

    def __call__(self, *arguments: np.ndarray) -> list[np.ndarray]:
        leading = arguments[0].shape[:-1]
        count = int(np.prod(leading))
        if count not in self._mapped:
            self._mapped[count] = self._function.map(count)
        buffer, run = self._mapped[count].buffer()
        # The buffer keeps bare pointers, so these arrays must outlive the call.
        inputs = [np.empty((*leading, self._function.nnz_in(index))) for index in range(len(arguments))]
        nonzeros = [np.empty((count, len(places))) for _, places in self._layouts]
        for index, array in enumerate(inputs):
            array[...] = arguments[index]
            buffer.set_arg(index, array.data)
        for index, array in enumerate(nonzeros):
            buffer.set_res(index, array.data)
        run()
        results = []
        for (shape, places), values in zip(self._layouts, nonzeros, strict=True):
            dense = np.zeros((count, int(np.prod(shape))))
            dense[:, places] = values
            results.append(dense.reshape(*leading, *shape))
        return results
