"""What `learn` prints: the verdict, the cost in a few lines, and notes. The rest is in `--json`."""

import textwrap
from collections import defaultdict
from typing import Any

import numpy as np

from ..costs import Cost
from ..costs.words import kind_of, listed, phrase, terms
from .evidence import Evidence
from .verdict import Verdict, open_weights, verdict

WIDTH = 120

MOST_ALONE, MOST_LINES = 8, 12
"""A cost of up to so many terms has a line for each; a longer one has a line for each kind of term."""


def summarise(cost: Cost, evidence: Evidence) -> str:
    parts = [
        verdict_lines(verdict(cost, evidence)),
        _path(cost) if evidence.family == "path" else _terms(cost, evidence),
        [_filled(line, 2) for line in (*_remarks(evidence), *evidence.lines, *evidence.notes)],
    ]
    return "\n\n".join(filter(None, map("\n".join, parts)))


def verdict_lines(sentences: Verdict) -> list[str]:
    indent = max(map(len, sentences)) + 2
    return [_filled(f"{heading + ':':{indent}}{text}", indent) for heading, text in sentences.items()]


def _terms(cost: Cost, evidence: Evidence) -> list[str]:
    every, loose = terms(cost), open_weights(cost, evidence) or set()
    groups: dict[object, list[dict[str, Any]]] = defaultdict(list)
    for term in every:
        kind = kind_of(cost, term)
        alone = len(every) <= MOST_ALONE or kind == "other"
        groups[term["name"] if alone else (kind, term["unit"], term["name"] in loose)].append(term)
    rows = [(*_row(each), "?" if each[0]["name"] in loose else " ") for each in groups.values()][:MOST_LINES]
    width = max(len(weights) for weights, _, _ in rows)
    return [
        f"The cost ({evidence.family or evidence.method}), with relative weights:",
        *(_filled(f"  {weights:>{width}} {mark} {text}", width + 5) for weights, text, mark in rows),
        *[f"  and {len(groups) - len(rows)} more, which --json lists"] * (len(groups) > len(rows)),
    ]


def _row(group: list[dict[str, Any]]) -> tuple[str, str]:
    """Return the weight, or the range of weights, of terms that are alike, and what they are paid for."""
    first, weights = group[0], [term["weight"] for term in group]
    varies = any(np.ptp(term["weight_range"]) > 1e-3 * abs(term["weight"]) for term in group)
    if len(group) == 1:
        more = "; the weight varies from {:.3g} to {:.3g}".format(*first["weight_range"])
        return f"{first['weight']:.4g}", phrase(first) + more * varies
    names = [term["signal"] or term["name"] for term in group]
    shown = listed(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} alike"
    offset = any(np.any(np.round(term["reference"] or 0, 4)) for term in group)
    text = f"squares of {'final ' * first['terminal']}{shown}" if first["signal"] else shown
    text += ", about their references" * offset + "; the weights vary in time" * varies
    return " to ".join(dict.fromkeys(f"{each:.3g}" for each in (min(weights), max(weights)))), text


def _path(cost: Cost) -> list[str]:
    names = cost.system.position_names
    width = max(map(len, names))
    return [
        f"The path, over {cost.duration:.3g} s:",
        f"  {'':{width}}     from       to    least     most",
        *(
            f"  {name:{width}}{''.join(f'{value:9.3f}' for value in term['reference'])} {term['unit']}"
            for name, term in zip(names, terms(cost), strict=False)
        ),
    ]


def _remarks(evidence: Evidence) -> list[str]:
    lines = []
    if ":" in (evidence.family or ""):
        lines.append("The reference is no path: it anchors a spring, and can lie far from the motion.")
    if not evidence.minima:
        lines.append("Leave out --family for a cost that imitates the demonstrations.")
    return lines


def _filled(line: str, indent: int) -> str:
    return textwrap.fill(line, WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False)
