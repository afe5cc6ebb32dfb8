"""The sections on motions: expert against mimic, and what mattered when."""

from collections import defaultdict

import numpy as np

from ..costs.words import PHASES, unit_weight
from ..motions import Motion
from ..systems import Robot
from ..viewer import JointTube, scene_html
from .formulas import formula_of
from .markup import Html, bullets, join, note, number, tag
from .plots import EXPERT, MIMIC, TUBE, Curve, grid, legend, plot, several
from .study import Study
from .words import KINDS, kind_of, per_square, typeset

MOST_PLOTTED = 6
"""Pairs of expert and mimic in one plot; more could not be told apart."""

NO_MOTION = "There is no optimal motion to show."


def imitation_section(study: Study) -> Html:
    cost, system = study.cost, study.cost.system
    failures = bullets(
        f"No optimum was found for {study.label(n)}: {why}" for n, why in study.failures.items()
    )
    if not study.mimics:
        return join(tag("p", NO_MOTION, " The cost has no start of its own." * (not failures)), failures)
    first, count = min(study.mimics), system.position_count
    distances = {n: study.distances(n, mimic) for n, mimic in study.mimics.items() if cost.demonstrations}
    if cost.demonstrations:
        worst = sorted(study.mimics, key=lambda index: (index != first, -distances[index].max()))
        shown, total = sorted(worst[:MOST_PLOTTED]), len(cost.demonstrations)
        opening = (
            "Each mimic is the optimum of the cost, solved anew for a demonstration's task. The expert is "
            "the recording, projected onto the model."
            + f" The scene plays {study.label(first)}." * (total > 1)
            + f" The plots show it and {len(shown) - 1} of the worst imitated, out of {total}."
            * (len(shown) < total)
        )
    else:
        shown, opening = [first], "This cost has no demonstrations. Here is the optimum of its own task."

    def figures(columns: range) -> list[Html]:
        drawn = []
        for column in columns:
            curves = [
                Curve(*_series(cost.demonstrations[index], column), EXPERT, "broad", label=study.label(index))
                for index in shown
                if cost.demonstrations
            ]
            curves += [Curve(*_series(study.mimics[index], column), MIMIC) for index in shown]
            drawn.append(plot(system.names[column], typeset(system.units[column]), curves))
        return drawn

    apart = [
        Curve(study.mimics[index].time, distances[index], "#5b6673", label=study.label(index))
        for index in shown
        if cost.demonstrations
    ]
    rates = figures(range(count, system.state_size))
    return join(
        tag("p", opening),
        failures,
        tag("iframe", srcdoc=_scene(study, first), sandbox="allow-scripts", title="The motions in 3D"),
        legend([("expert", EXPERT, "broad"), ("mimic", MIMIC, "")]) if apart else None,
        grid(figures(range(count)) + ([plot("distance between them", study.unit, apart)] if apart else [])),
        tag("h3", "Controls"),
        grid(figures(range(system.state_size, len(system.names)))),
        tag("details", tag("summary", "Velocities"), grid(rates)) if rates else None,
    )


def _series(motion: Motion, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one coordinate of z over time; a held control is drawn at the middle of its step."""
    time, size = motion.time - motion.time[0], motion.states.shape[1]
    if column < size:
        return time, motion.states[:, column]
    middles = np.r_[0, (time[:-1] + time[1:]) / 2, time[-1]]
    return middles, np.pad(motion.controls[:, column - size], 1, "edge")


def _scene(study: Study, index: int) -> str:
    system, props = study.cost.system, []
    if (tube := study.tube) is not None:
        count = system.position_count
        spreads = 2 * tube.level * tube.detours.covariances[:, :count, :count]
        props = [JointTube(tube.detours.states[:, :count], spreads, "detour tube")]
    experts = {"expert": study.cost.demonstrations[index]} if study.cost.demonstrations else {}
    return scene_html(system, experts | {"mimic": study.mimics[index]}, props=props)


def timing_section(study: Study) -> Html:
    return join(_weights_over_time(study), tag("h3", "The detour tube"), _tube(study))


def _weights_over_time(study: Study) -> Html:
    cost = study.cost
    parts = {
        feature.name: (feature, part)
        for feature, part in zip(cost.features, cost.compiled.slices, strict=True)
    }
    groups: dict[tuple[str, str], dict[str, np.ndarray]] = defaultdict(dict)
    for term in study.terms:
        least, most = term["weight_range"]
        if most - least > 1e-3 * max(abs(most), abs(least)) and not term["terminal"]:
            feature, part = parts[term["name"]]
            shape = feature.basis(PHASES) @ cost.weights[part]
            curve = least + (most - least) * (shape - shape.min()) / np.ptp(shape)
            kind = kind_of(cost, term)
            groups[kind, term["unit"]][(term["signal"] or term["name"]).removesuffix(f".{kind}")] = curve
    if not groups:
        timed = [name for name, (feature, _) in parts.items() if "phase" in formula_of(feature)[1]]
        but = f", but time enters the formula of {', '.join(timed)}" * bool(timed)
        return tag(
            "p", f"No weight changes over time{but}. The dynamics and the ends make some moments matter more."
        )
    return join(
        tag("p", "These weights change over time; any others are constant."),
        grid(
            several(
                f"weight on {kind}" if kind in ("position", "hand") else f"weight for {KINDS[kind]}",
                per_square(unit),
                cost.duration * PHASES,
                series,
            )
            for (kind, unit), series in groups.items()
        ),
    )


def _tube(study: Study) -> Html:
    if (tube := study.tube) is None:
        why = "The optimum is not strict: to second order, some detour from it costs nothing."
        return tag("p", why if study.mimics else NO_MOTION)
    system, time, states = study.cost.system, tube.detours.time, tube.detours.states
    names = system.names[: system.position_count]
    figures = [
        plot(
            name,
            system.units[column],
            [
                Curve(time, states[:, column], TUBE, radius=tube.radii[:, column]),
                Curve(time, states[:, column], MIMIC),
            ],
        )
        for column, name in enumerate(names)
    ]
    radii: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for name, unit, radius in zip(names, system.units, tube.radii.T, strict=False):
        radii[unit][name.removesuffix(".position")] = radius
    return join(
        tag(
            "p",
            f"How far a position can be pushed off the mimic of {study.label(min(study.mimics))}, at any "
            f"one moment, for an extra cost of {number(tube.level / unit_weight(study.cost), 2)} by the "
            "weights above. The tube is narrow where a deviation is expensive, and closes at a fixed end. "
            "The scene draws it " + ("around the hand's path." if isinstance(system, Robot) else "too."),
        ),
        tag("p", _narrowings(time, np.linalg.norm(tube.radii, axis=1))),
        grid([several("radius of the tube", unit, time, own) for unit, own in radii.items()] + figures),
        note(
            "The tube is a second-order estimate, and widens with the square root of the extra cost.",
            " It rests partly on weights that the prior decided." * bool(study.evidence.undetermined),
        ),
    )


def _narrowings(time: np.ndarray, radii: np.ndarray) -> str:
    """Say when the tube is widest, and when it is most pinched between two wider parts."""
    around = np.minimum(np.maximum.accumulate(radii), np.maximum.accumulate(radii[::-1])[::-1])
    depths = (around - radii) / radii.max()
    widest = f"It is widest at {number(time[radii.argmax()], 2)} s"
    if depths.max() < 0.15:
        return f"{widest}, and has no waist: no moment on the way matters much more than its neighbours."
    return f"{widest} and most pinched at {number(time[depths.argmax()], 2)} s, where precision matters most."
