"""Users' formulas, such as `(hand.z - 0.3)^2`, as expressions. They are parsed, never run."""

import ast
import math

from ..errors import InputError
from ..systems.expressions import Expression

_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"}
MAX_LENGTH = 2000


def parse_formula(text: str) -> Expression:
    """Read arithmetic on signals. A name with odd characters goes in quotes, and `rate(a)` is da/dt."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"A formula is longer than {MAX_LENGTH} characters. Write it as a Python function.")
    try:
        return _expression(ast.parse(text.strip().replace("^", "**"), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, OverflowError) as error:
        raise InputError(
            f"{text!r} is not a formula. Write arithmetic on signals, as in (hand.z - 0.3)^2."
        ) from error


def _expression(node: ast.expr) -> Expression:
    match node:
        case ast.Constant(str(name)):
            return name
        case ast.Constant(int(value) | float(value)):
            return float(value)
        case ast.Name("pi"):
            return math.pi
        case ast.Name() | ast.Attribute():
            return ast.unparse(node)
        case ast.UnaryOp(ast.USub(), operand):
            return ["neg", _expression(operand)]
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return [_OPERATORS[type(operator)], _expression(left), _expression(right)]
        case ast.Call(ast.Name("rate"), [argument], []) if isinstance(name := _expression(argument), str):
            return f"{name}'"
        case ast.Call(ast.Name(function), arguments, []):
            return [function, *map(_expression, arguments)]
    raise ValueError(ast.dump(node))
