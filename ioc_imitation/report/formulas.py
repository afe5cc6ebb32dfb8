"""A feature's expression as a formula that a person can read."""

import casadi as ca

from ..costs import Feature
from ..systems.expressions import to_casadi

MOST_NODES, LONGEST = 150, 400

SUM, PRODUCT, POWER, ATOM = range(4)
# Each operation: its form, how tightly it binds, and how tightly each operand has to.
_FORMS = {
    ca.OP_ADD: ("{} + {}", SUM, (SUM, SUM)),
    ca.OP_SUB: ("{} - {}", SUM, (SUM, PRODUCT)),
    ca.OP_NEG: ("-{}", SUM, (PRODUCT,)),
    ca.OP_MUL: ("{} {}", PRODUCT, (PRODUCT, PRODUCT)),
    ca.OP_TWICE: ("2 {}", PRODUCT, (PRODUCT,)),
    ca.OP_DIV: ("({} / {})", ATOM, (PRODUCT, POWER)),
    ca.OP_SQ: ("{}^2", POWER, (ATOM,)),
    ca.OP_POW: ("{}^{}", POWER, (ATOM, ATOM)),
    ca.OP_CONSTPOW: ("{}^{}", POWER, (ATOM, ATOM)),
}


def formula_of(feature: Feature) -> tuple[str | None, set[str]]:
    """Return the formula, or None if it is long, and the names of the signals in it."""
    symbols: dict[str, ca.SX] = {}
    term = ca.SX(to_casadi(feature.expression, lambda name: symbols.setdefault(name, ca.SX.sym(name))))
    used = {symbol.name() for symbol in ca.symvar(term)}
    if ca.n_nodes(term) > MOST_NODES:
        return None, used
    text = _written(term, {})[0]
    return (text if len(text) < LONGEST else None), used


def _written(node: ca.SX, known: dict[int, tuple[str, int]]) -> tuple[str, int]:
    """Return a node's text, cut at `LONGEST` as shared nodes can double it at each level, and its binding."""
    if node.is_symbolic():
        return node.name(), ATOM
    if node.is_constant():
        return f"{float(node):.4g}", ATOM if float(node) >= 0 else SUM
    if (key := node.element_hash()) not in known:
        operation, operands = node.op(), [node.dep(index) for index in range(node.n_dep())]
        if operation == ca.OP_SUB and operands[1].is_constant() and float(operands[1]) < 0:
            operation, operands[1] = ca.OP_ADD, -operands[1]
        if operation == ca.OP_MUL and operands[1].is_constant():
            operands.reverse()
        plain = ca.print_operator(node, ["{}"] * len(operands))
        form, binding, needs = _FORMS.get(operation, (plain, ATOM, (SUM,) * len(operands)))
        parts = [_written(each, known) for each in operands]
        texts = [text if own >= need else f"({text})" for (text, own), need in zip(parts, needs, strict=True)]
        known[key] = form.format(*texts)[:LONGEST], binding
    return known[key]
