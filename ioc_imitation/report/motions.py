"""The sections on motions: demonstrations against mimics, and what a detour costs."""

from collections import defaultdict

import numpy as np

from ..costs.words import KINDS, PHASES, kind_of, listed
from ..motions import Motion
from ..systems import Robot
from ..viewer import JointTube
from ..viewer.scene import takes_html
from .formulas import formula_of
from .markup import Html, bullets, frame, join, note, number, tag
from .plots import MIMIC, PALETTE, TUBE, Curve, grid, legend, plot, several
from .spread import narrow_places
from .study import Study
from .words import per_square, typeset

NO_MOTION = "There is no optimal motion to show."


def imitation_section(study: Study) -> Html:
    cost, system = study.cost, study.cost.system
    failures = bullets(
        f"No optimum was found for {study.label(n)}: {why}" for n, why in study.failures.items()
    )
    if not study.mimics:
        return join(tag("p", NO_MOTION, " The cost has no start of its own." * (not failures)), failures)
    first, count, total = min(study.mimics), system.position_count, len(cost.demonstrations)
    gaps = {index: study.gaps(index, mimic) for index, mimic in study.mimics.items() if total}
    worst = sorted(gaps, key=lambda index: (index != first, -np.mean(gaps[index] ** 2)))
    colors = dict(zip(sorted(worst[: len(PALETTE)]), PALETTE, strict=False))
    opening = (
        "A mimic is the optimum of the cost between a demonstration's start and goal. It is solved for, and "
        "never played back."
        + f" The plots show the first and {len(colors) - 1} of the worst imitated, out of {total}."
        * (len(colors) < total)
        if total
        else "This cost has no demonstrations. Here is the optimum of its own task."
    )

    def figures(columns: range) -> list[Html]:
        drawn = []
        for column in columns:
            curves = [
                Curve(*_series(cost.demonstrations[index], column), color, "broad", label=study.label(index))
                for index, color in colors.items()
            ]
            curves += [
                Curve(*_series(study.mimics[index], column), color, label=f"mimic of {study.label(index)}")
                for index, color in (colors or {first: MIMIC}).items()
            ]
            drawn.append(plot(system.names[column], typeset(system.units[column]), curves))
        return drawn

    errors = [
        plot(
            "error, RMS over the " + ("joints" if isinstance(system, Robot) else "positions"),
            unit,
            [
                Curve(study.mimics[n].time, _rms(gaps[n][:, columns], 1), color, label=study.label(n))
                for n, color in colors.items()
            ],
            from_zero=True,
        )
        for unit, columns in system.positions_by_unit.items()
        if colors
    ]
    key = legend((study.label(index), color, "broad") for index, color in colors.items())
    rates = figures(range(count, system.state_size))
    return join(
        tag("p", opening),
        failures,
        frame(_scene(study), "The motions in 3D"),
        [note("Broad lines are demonstrations, and thin ones their mimics."), key] if colors else None,
        grid(errors + figures(range(count))),
        tag("details", tag("summary", "Velocities"), grid(rates)) if rates else None,
        tag(
            "details", tag("summary", "Controls"), grid(figures(range(system.state_size, len(system.names))))
        ),
    )


def _rms(values: np.ndarray, axis: int) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis))


def _series(motion: Motion, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one coordinate of z over time; a held control is drawn at the middle of its step."""
    time, size = motion.time - motion.time[0], motion.states.shape[1]
    if column < size:
        return time, motion.states[:, column]
    middles = np.r_[0, (time[:-1] + time[1:]) / 2, time[-1]]
    return middles, np.pad(motion.controls[:, column - size], 1, "edge")


def _scene(study: Study) -> str:
    system, shown, props = study.cost.system, study.cost.demonstrations, []
    if (tube := study.tube) is not None and study.loose == set():
        count = system.position_count
        spreads = 2 * tube.level * tube.detours.covariances[:, :count, :count]
        props = [JointTube(tube.detours.states[:, :count], spreads, "detour tube")]
    takes = {
        study.label(index): ({"demonstration": shown[index]} if shown else {}) | {"mimic": mimic}
        for index, mimic in study.mimics.items()
    }
    return takes_html(system, takes, props=props)


def detour_section(study: Study) -> Html:
    return join(_tube(study), None if study.is_path else _weights_over_time(study))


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
        return note(f"No weight changes over time{but}.")
    return join(
        tag("p", f"These weights change over time{study.caveat}. Any others are constant."),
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
    step, column = np.unravel_index(tube.radii.argmax(), tube.radii.shape)
    detour = f"{names[column]} by {number(tube.radii.max())} {system.units[column]}".strip()
    pinches = [f"{number(time[n], 2)} s" for n in narrow_places(np.linalg.norm(tube.radii, axis=1))]
    price = (
        f"In the mimic of {study.label(min(study.mimics))}, moving {detour} at {number(time[step])} s adds "
        f"at least {number(tube.level)} to the total cost{study.caveat}."
    )
    if study.is_path:  # its tube is alike throughout
        return tag("p", price)
    return join(
        tag(
            "p",
            price,
            f" It is held most tightly at {listed(pinches)}{study.caveat}." * bool(pinches),
        ),
        note(
            "The tube shows how far each position can go at each moment for that price, if the others may "
            "follow. It is a second-order estimate, on the scale of the prices that imitate prints."
        ),
        grid(several("radius of the tube", unit, time, own) for unit, own in radii.items()),
        tag("details", tag("summary", "The tube around each position"), grid(figures)),
    )
