"""CasADi functions evaluated at many points at once.

CasADi's interpreter pays for each operation at each point. For many points it is several times faster
to walk its list of operations once, with NumPy doing each one for all the points.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

MANY_POINTS = 96
_CHUNK = 3000  # points whose intermediate values still fit the cache

_Operation = Callable[[Any, Any, np.ndarray], Any]


def _unary(function: np.ufunc) -> _Operation:
    return lambda value, _, out: function(value, out)


_OPERATIONS: dict[int, _Operation] = {
    ca.OP_ADD: np.add,
    ca.OP_SUB: np.subtract,
    ca.OP_MUL: np.multiply,
    ca.OP_DIV: np.divide,
    ca.OP_SQ: np.multiply,
    ca.OP_TWICE: np.add,
    ca.OP_NEG: _unary(np.negative),
    ca.OP_INV: _unary(np.reciprocal),
    ca.OP_SQRT: _unary(np.sqrt),
    ca.OP_SIN: _unary(np.sin),
    ca.OP_COS: _unary(np.cos),
    ca.OP_TANH: _unary(np.tanh),
}


def _copy(value: Any, _: Any, out: np.ndarray) -> None:
    out[...] = value


class Batched:
    """A function of vectors, called with arrays whose leading axes count the points.

    An output of shape (r, c) comes back as (..., r, c), and a column as (..., r) unless it is listed
    in `matrices`.
    """

    def __init__(
        self, inputs: Sequence[ca.SX], outputs: Sequence[ca.SX], matrices: Sequence[int] = ()
    ) -> None:
        self._widths = [each.numel() for each in inputs]
        self._layouts = []
        for index, output in enumerate(outputs):
            rows, columns = output.sparsity().get_triplet()
            shape = output.shape if index in matrices else (output.numel(),)
            self._layouts.append((shape, np.array(rows, int) * output.size2() + np.array(columns, int)))
        nonzeros = ca.vertcat(ca.SX(0, 1), *(ca.vec(each.nz[:]) for each in outputs if each.nnz()))
        self._function = ca.Function("batched", [ca.vertcat(*inputs)], [nonzeros], {"cse": True})
        self._output_width = nonzeros.numel()
        self._mapped: dict[int, ca.Function] = {}

    def __call__(self, *arguments: np.ndarray) -> list[np.ndarray]:
        leading = arguments[0].shape[:-1]
        inputs, first = np.empty((*leading, sum(self._widths))), 0
        for argument, width in zip(arguments, self._widths, strict=True):
            inputs[..., first : first + width] = argument
            first += width
        inputs = inputs.reshape(-1, first)
        nonzeros = np.empty((len(inputs), self._output_width))
        if len(inputs) >= MANY_POINTS and self._tape:
            for first in range(0, len(inputs), _CHUNK):
                self._play(inputs[first : first + _CHUNK], nonzeros[first : first + _CHUNK])
        elif nonzeros.size:
            self._interpret(inputs, nonzeros)
        results, first = [], 0
        for shape, places in self._layouts:
            dense = np.zeros((*leading, *shape))
            dense.reshape(len(inputs), dense.size // max(len(inputs), 1))[:, places] = nonzeros[
                :, first : first + len(places)
            ]
            results.append(dense)
            first += len(places)
        return results

    def _interpret(self, inputs: np.ndarray, outputs: np.ndarray) -> None:
        if len(inputs) not in self._mapped:
            self._mapped[len(inputs)] = self._function.map(len(inputs))
        buffer, run = self._mapped[len(inputs)].buffer()
        buffer.set_arg(0, inputs.data)
        buffer.set_res(0, outputs.data)
        run()

    @cached_property
    def _tape(self) -> tuple[list[tuple[_Operation, int, int, int]], list[float]] | None:
        """Return (operation, source, source, target) over the slots (work, inputs, outputs, constants).

        It is None if NumPy lacks one of the operations.
        """
        function = self._function
        steps: list[tuple[_Operation, int, int, int]] = []
        constants: list[float] = []
        inputs = function.sz_w()
        outputs = inputs + sum(self._widths)
        for step in range(function.n_instructions()):
            code, sources, target = (
                function.instruction_id(step),
                function.instruction_input(step),
                function.instruction_output(step),
            )
            if code == ca.OP_INPUT:
                steps.append((_copy, inputs + sources[1], 0, target[0]))
            elif code == ca.OP_OUTPUT:
                steps.append((_copy, sources[0], 0, outputs + target[1]))
            elif code == ca.OP_CONST:
                steps.append((_copy, outputs + self._output_width + len(constants), 0, target[0]))
                constants.append(function.instruction_constant(step))
            elif code in _OPERATIONS:
                steps.append((_OPERATIONS[code], sources[0], sources[-1], target[0]))
            else:
                return None
        return steps, constants

    def _play(self, inputs: np.ndarray, outputs: np.ndarray) -> None:
        assert self._tape is not None
        steps, constants = self._tape
        results = np.empty(outputs.shape[::-1])
        slots: list[Any] = [*np.empty((self._function.sz_w(), len(inputs))), *inputs.T, *results, *constants]
        with np.errstate(all="ignore"):
            for operation, one, other, target in steps:
                operation(slots[one], slots[other], slots[target])
        outputs[...] = results.T
