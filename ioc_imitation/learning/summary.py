"""What was learned and how far to trust it, for a person."""

import textwrap

from ..costs import Cost
from ..costs.words import phrase, terms

MOST_TERMS, MOST_DEMONSTRATIONS = 40, 15


def summarise(cost: Cost) -> str:
    evidence, method = cost.evidence, cost.evidence["method"]
    unit = cost.system.position_unit or "units"
    lines = [f"The cost ({method.get('family', method['name'])}), a second and up to scale:", ""]
    every, undetermined = terms(cost), set(method.get("undetermined", ()))
    shown = (
        every
        if len(every) <= MOST_TERMS
        else sorted(every, key=lambda term: -abs(term["weight"]))[:MOST_TERMS]
    )
    for term in shown:
        least, most = term["weight_range"]
        varies = f"; the weight varies from {least:.3g} to {most:.3g}" * (most - least > 1e-3 * abs(most))
        lines.append(
            f"  {term['weight']:>10.4g} {'?' if term['name'] in undetermined else ' '} {phrase(term)}{varies}"
        )
    if len(shown) < len(every):
        lines.append(f"  and {len(every) - len(shown)} smaller terms")
    lines += ["", f"Errors of position, in {unit}, on {cost.steps} {cost.integrator} steps:", ""]
    rows = [
        (each["source"], each["projection_error"], each["imitation_error"], bound)
        for each, bound in zip(
            evidence["demonstrations"], method.get("bounds") or [None] * len(cost.demonstrations), strict=True
        )
    ]
    worst = sorted(rows, key=lambda row: -row[2])[:MOST_DEMONSTRATIONS]
    width = max(len(row[0]) for row in rows)
    lines.append(f"  {'':{width}}  projection (RMS)  imitation (RMS)  bound (largest)")
    for source, distance, error, bound in (row for row in rows if row in worst):
        lines.append(
            f"  {source:{width}}  {distance:>16.2g}  {error:>15.2g}  "
            f"{'none' if bound is None else f'{bound:.2g}':>15}"
        )
    if len(worst) < len(rows):
        lines.append(f"  and {len(rows) - len(worst)} that are imitated better")
    lines += [
        "",
        f"Measured imitation error: {evidence['imitation_error']:.2g} {unit} RMS, "
        "re-solved on the true dynamics.",
    ]
    lines += [
        textwrap.fill(line, 100, subsequent_indent="  ")
        for line in (*method.get("lines", ()), *evidence["notes"])
    ]
    return "\n".join(lines)
