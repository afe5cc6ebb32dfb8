"""Formulas as plain data, so that a file can hold them and loading it runs no code.

An expression is a number, a name, or a list `[operation, argument, ...]`, as in
`["mul", 0.5, ["sq", "elbow.effort"]]`. `["let", [[name, expression], ...], body]` names shared parts.
"""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import casadi as ca

from ..errors import InputError

Expression = Any
"""A number, a name or a nested list."""

# name: (CasADi's code, number of arguments or None for any, function)
_OPERATIONS: dict[str, tuple[int, int | None, Callable[..., ca.SX]]] = {
    "add": (ca.OP_ADD, None, lambda *terms: functools.reduce(operator.add, terms)),
    "mul": (ca.OP_MUL, None, lambda *factors: functools.reduce(operator.mul, factors)),
    "sub": (ca.OP_SUB, 2, operator.sub),
    "div": (ca.OP_DIV, 2, operator.truediv),
    "pow": (ca.OP_POW, 2, operator.pow),
    "neg": (ca.OP_NEG, 1, operator.neg),
    "sq": (ca.OP_SQ, 1, lambda value: value * value),
    "twice": (ca.OP_TWICE, 1, lambda value: 2 * value),
    "inv": (ca.OP_INV, 1, lambda value: 1 / value),
    "abs": (ca.OP_FABS, 1, ca.fabs),
    "min": (ca.OP_FMIN, 2, ca.fmin),
    "max": (ca.OP_FMAX, 2, ca.fmax),
    "less": (ca.OP_LT, 2, operator.lt),
    "at_most": (ca.OP_LE, 2, operator.le),
    "equal": (ca.OP_EQ, 2, operator.eq),
    "unequal": (ca.OP_NE, 2, operator.ne),
    "copysign": (ca.OP_COPYSIGN, 2, ca.copysign),
    **{
        name: (getattr(ca, f"OP_{name.upper()}"), 1, getattr(ca, name))
        for name in ("asinh", "acosh", "atanh", "ceil")
    },
    "not": (ca.OP_NOT, 1, ca.logic_not),
    "and": (ca.OP_AND, 2, ca.logic_and),
    "or": (ca.OP_OR, 2, ca.logic_or),
    "when": (ca.OP_IF_ELSE_ZERO, 2, lambda condition, value: ca.if_else(condition, value, 0)),
    **{
        name: (getattr(ca, f"OP_{name.upper()}"), 2, getattr(ca, name)) for name in ("atan2", "hypot", "fmod")
    },
    **{
        name: (getattr(ca, f"OP_{name.upper()}"), 1, getattr(ca, name))
        for name in (
            *("sqrt", "exp", "log", "log1p", "expm1", "erf", "sign", "floor"),
            *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
        )
    },
}
_NAMES = {code: name for name, (code, _, _) in _OPERATIONS.items()} | {ca.OP_CONSTPOW: "pow"}


def to_casadi(expression: Expression, lookup: Callable[[str], ca.SX]) -> ca.SX:
    """Build an expression, taking the value of each name from `lookup`."""
    match expression:
        case str():
            return lookup(expression)
        case int() | float():
            return ca.SX(float(expression))
        case ["let", bindings, body]:
            shared: dict[str, ca.SX] = {}

            def inner(name: str) -> ca.SX:
                return shared[name] if name in shared else lookup(name)

            for name, part in bindings:
                shared[name] = to_casadi(part, inner)
            return to_casadi(body, inner)
        case [str(name), *arguments] if name in _OPERATIONS and arguments:
            _, count, function = _OPERATIONS[name]
            if count in (None, len(arguments)):
                return function(*(to_casadi(argument, lookup) for argument in arguments))
    raise InputError(
        f"{str(expression)[:60]} is not a formula. The operations are: {', '.join(_OPERATIONS)}."
    )


def from_casadi(value: ca.SX, symbols: Mapping[str, ca.SX]) -> Expression:
    """Write down a scalar CasADi expression of the named scalar symbols."""
    names = list(symbols)
    try:
        function = ca.Function("formula", [ca.vertcat(*symbols.values())], [ca.densify(ca.SX(value))])
    except RuntimeError as error:
        raise InputError(
            "A formula uses symbols of its own. Use only the arguments that it is given."
        ) from error
    registers: dict[int, Expression] = {}
    bindings: list[list[Expression]] = []
    for step in range(function.n_instructions()):
        code = function.instruction_id(step)
        sources, target = function.instruction_input(step), function.instruction_output(step)[0]
        if code == ca.OP_OUTPUT:
            result = registers[sources[0]]
        elif code == ca.OP_INPUT:
            registers[target] = names[sources[1]]
        elif code == ca.OP_CONST:
            registers[target] = function.instruction_constant(step)
        elif code in _NAMES:
            bindings.append([f"#{len(bindings)}", [_NAMES[code], *(registers[source] for source in sources)]])
            registers[target] = bindings[-1][0]
        else:
            raise InputError(
                f"A formula uses an operation that cannot be saved. Use: {', '.join(_OPERATIONS)}."
            )
    return ["let", bindings, result] if bindings else result
