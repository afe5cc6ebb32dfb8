"""CasADi functions evaluated at many points at once.

CasADi's interpreter pays for each operation at each point. For many points it is several times faster
to walk its list of operations once, with NumPy doing each one for all the points.
"""

import math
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
    in `matrices`. A `precision` of `np.float32` makes many points twice as quick, to six digits.
    """

    def __init__(
        self,
        inputs: Sequence[ca.SX],
        outputs: Sequence[ca.SX],
        matrices: Sequence[int] = (),
        precision: type = np.float64,
    ) -> None:
        self._precision = precision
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
        results = [np.zeros((len(inputs), math.prod(shape))) for shape, _ in self._layouts]
        many = len(inputs) >= MANY_POINTS and self._tape
        size = math.ceil(len(inputs) / math.ceil(len(inputs) / _CHUNK)) if many else len(inputs)
        for start in range(0, len(inputs), size) if size and self._output_width else ():
            rows, first = slice(start, start + size), 0
            nonzeros = (self._play if many else self._interpret)(inputs[rows])
            for dense, (_, places) in zip(results, self._layouts, strict=True):
                dense[rows, places] = nonzeros[:, first : first + len(places)]
                first += len(places)
        return [
            dense.reshape(*leading, *shape) for dense, (shape, _) in zip(results, self._layouts, strict=True)
        ]

    def _interpret(self, inputs: np.ndarray) -> np.ndarray:
        outputs = np.empty((len(inputs), self._output_width))
        if len(inputs) not in self._mapped:
            self._mapped[len(inputs)] = self._function.map(len(inputs))
        buffer, run = self._mapped[len(inputs)].buffer()
        buffer.set_arg(0, inputs.data)
        buffer.set_res(0, outputs.data)
        run()
        return outputs

    @cached_property
    def _tape(self) -> tuple[list[tuple[_Operation, int, int, int]], list[np.ndarray]] | None:
        """Return (operation, source, source, target) over the slots (work, inputs, outputs, constants).

        It is None if NumPy lacks one of the operations.
        """
        function = self._function
        steps: list[tuple[_Operation, int, int, int]] = []
        constants: list[np.ndarray] = []
        inputs = function.sz_w()
        outputs = inputs + sum(self._widths)
        held: dict[int, int] = {}  # an input or a constant is read where it is, not copied to a work slot
        for step in range(function.n_instructions()):
            code, sources, target = (
                function.instruction_id(step),
                function.instruction_input(step),
                function.instruction_output(step),
            )
            if code == ca.OP_INPUT:
                held[target[0]] = inputs + sources[1]
            elif code == ca.OP_OUTPUT:
                steps.append((_copy, held[sources[0]], 0, outputs + target[1]))
            elif code == ca.OP_CONST:
                held[target[0]] = outputs + self._output_width + len(constants)
                constants.append(np.array(function.instruction_constant(step), self._precision))
            elif code in _OPERATIONS:
                steps.append((_OPERATIONS[code], held[sources[0]], held[sources[-1]], target[0]))
                held[target[0]] = target[0]
            else:
                return None
        return steps, constants

    def _play(self, inputs: np.ndarray) -> np.ndarray:
        assert self._tape is not None
        steps, constants = self._tape
        work, results = (
            np.empty((count, len(inputs)), self._precision)
            for count in (self._function.sz_w(), self._output_width)
        )
        with np.errstate(all="ignore"):
            slots: list[Any] = [*work, *np.array(inputs.T, self._precision, order="C"), *results, *constants]
            for operation, one, other, target in steps:
                operation(slots[one], slots[other], slots[target])
        return results.T
