"""What was read from a robot and its recordings, and whether they agree."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

import numpy as np

from .demonstrations.checks import FEWEST_SAMPLES, Finding, examine
from .demonstrations.efforts import effort_residuals
from .demonstrations.groups import largest_group
from .demonstrations.matching import match
from .demonstrations.repeats import Cut, cut
from .errors import InputError
from .formats import Recording, read_recordings
from .motions import Demonstration
from .systems import Robot, System


@dataclass(frozen=True)
class RecordingSummary:
    """One recording as it was read.

    Attributes:
        ranges: the lowest and highest position of each of `joints`.
        rate: the typical number of samples a second, which gaps do not lower.
        rest: the seconds of rest that `learn` trims from the start and from the end.
        motions: the start and the end of each motion that `learn` takes, in seconds from the first sample.
        columns: for the time and each kind of value, the columns or the topic that it came from.
        unexplained: by joint, the RMS of the recorded effort that the model does not explain.
        gripper: its name, with its lowest and highest value.
        episode: its file or folder and its number there, if that holds episodes.
    """

    source: str
    joints: tuple[str, ...]
    ranges: dict[str, tuple[float, float]]
    samples: int
    rate: float
    duration: float
    rest: tuple[float, float]
    motions: tuple[tuple[float, float], ...]
    columns: dict[str, list[str]]
    unexplained: dict[str, float]
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]
    gripper: tuple[str, float, float] | None = None
    objects: tuple[str, ...] = ()
    episode: tuple[str, int] | None = None

    @property
    def remarks(self) -> list[str]:
        findings = (f"{'problem' if each.fatal else 'warning'}: {each.text}" for each in self.findings)
        return [*(f"note: {note}" for note in self.notes), *findings]

    def __str__(self) -> str:
        joints = [["joint", "lowest", "highest", "unexplained effort (RMS)" * bool(self.unexplained)]] + [
            [
                joint,
                f"{low:.4g}",
                f"{high:.4g}",
                f"{self.unexplained[joint]:.2g}" if joint in self.unexplained else "",
            ]
            for joint, (low, high) in self.ranges.items()
        ]
        rest = "  `learn` trims {:.3g} s of rest from the start and {:.3g} s from the end".format(*self.rest)
        spans = ", ".join(f"{start:.3g} to {end:.3g} s" for start, end in self.motions)
        lines = [
            f"Recording {self.source}",
            f"  {self.samples:,} samples at {self.rate:.4g} Hz over {self.duration:.4g} s",
            *[rest] * any(self.rest),
            *[f"  `learn` splits it into {len(self.motions)} repeats: {spans}"] * (len(self.motions) > 1),
            *_table([[kind, ", ".join(names)] for kind, names in self.columns.items()]),
            *(_table(joints) if self.ranges else ["  the hand's poses, and no joints"]),
            *(
                ["  the gripper, {}, goes from {:.4g} to {:.4g}".format(*self.gripper)]
                if self.gripper
                else []
            ),
            *[f"  objects: {', '.join(self.objects)}"] * bool(self.objects),
            *(f"  {remark}" for remark in self.remarks),
        ]
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class Inspection:
    """What `inspect` found. `print` it, or take `to_dict()` for JSON.

    Attributes:
        notes: what `learn` would do to fit the recordings to the system, such as locking joints.
        odd: which demonstrations are unlike the others.
        mismatch: why it cannot, if so.
    """

    system: System
    recordings: tuple[RecordingSummary, ...]
    notes: tuple[str, ...] = ()
    mismatch: str | None = None
    odd: tuple[str, ...] = ()

    @property
    def usable(self) -> bool:
        """Whether `learn` would accept these recordings."""
        return self.mismatch is None and not any(f.fatal for each in self.recordings for f in each.findings)

    def to_dict(self) -> dict[str, Any]:
        return {
            "robot": _describe(self.system),
            "recordings": [asdict(each) for each in self.recordings],
            "notes": list(self.notes),
            "odd": list(self.odd),
            "mismatch": self.mismatch,
            "usable": self.usable,
        }

    def __str__(self) -> str:
        about = _describe(self.system)
        rows = about.get("joints") or about["states"] + about["controls"]
        cells = [[_cell(value) for value in row.values()] for row in rows]
        lines = [f"Robot {about['name']}", *_table([[key.replace("_", " ") for key in rows[0]], *cells])]
        if isinstance(self.system, Robot):
            lines.append(f"  driven by {about['drive']}; the hand is {about['hand']}")
            lines += [f"  {joint} follows {leader}" for joint, leader in about["mimics"].items()]
            lines += [f"  {joint} is locked at {at:g}" for joint, at in about["locked"].items()]
            lines += [f"  note: {note}" for note in about["notes"]]
        parts = ["\n".join(lines)]
        for source, group in groupby(self.recordings, lambda each: each.episode and each.episode[0]):
            first, *others = group
            parts += [str(first), *([_episodes(source, others)] if source and others else map(str, others))]
        if self.recordings:
            verdict = "Nothing was found that would spoil a result."
            if not self.usable:
                verdict = "`learn` would stop at the problems above."
            elif self.odd or any(each.findings for each in self.recordings):
                verdict = "`learn` would go on, with the warnings above."
            problem = [f"problem: {self.mismatch}"] * (self.mismatch is not None)
            said = [*(f"note: {note}" for note in self.notes), *(f"warning: {each}" for each in self.odd)]
            parts.append("\n".join([*said, *problem, verdict]))
        return "\n\n".join(parts)


def _episodes(source: str, summaries: list[RecordingSummary]) -> str:
    """List episodes, one a line."""
    rows = [["episode", "samples", "s", "rest at the ends (s)", "gripper"]]
    for each in summaries:
        number = str(each.episode and each.episode[1])
        gripper = "{1:.3g} to {2:.3g}".format(*each.gripper) if each.gripper else "-"
        rows.append(
            [number, str(each.samples), f"{each.duration:.4g}", "{:.2g}, {:.2g}".format(*each.rest), gripper]
        )
    header, *table = _table(rows)
    lines = [f"The other {len(summaries)} episodes of {source}", header]
    for line, each in zip(table, summaries, strict=True):
        lines += [line, *(f"    {remark}" for remark in each.remarks)]
    return "\n".join(lines)


def inspect(system: System, recordings: Sequence[Any] = (), **options: Any) -> Inspection:
    """Read recordings and run the checks of `learn` on them, reporting where `learn` would raise.

    Args:
        recordings: each a `Demonstration`, or anything that `read_demonstrations` reads with `options`.
    """
    if isinstance(recordings, str | os.PathLike | Demonstration):
        recordings = [recordings]
    given = [Recording(each, {}) for each in recordings if isinstance(each, Demonstration)]
    sources = [each for each in recordings if not isinstance(each, Demonstration)]
    if options and not sources:
        raise InputError(
            f"There is no recording for --{next(iter(options)).replace('_', '-')} to act on. Give one."
        )
    read = given + read_recordings(sources, system, **options)
    findings: list[list[Finding]] = [[] for _ in read]
    unexplained: list[dict[str, float]] = [{} for _ in read]
    cuts: list[list[Cut]] = [[] for _ in read]
    notes: list[str] = []
    mismatch = None
    if any(each.demonstration.hand is None for each in read):  # hand poses alone meet the robot in `learn`
        try:
            matched, demonstrations, notes = match(system, [each.demonstration for each in read])
            checked, findings = examine(matched, demonstrations)
            cuts = [
                [] if any(finding.fatal for finding in found) else cut(each, system)[0]
                for each, found in zip(checked, findings, strict=True)
            ]
            unexplained = [_unexplained_efforts(matched, each) for each in demonstrations]
        except InputError as error:
            mismatch = str(error)
    summaries = (_summary(system, *parts) for parts in zip(read, findings, unexplained, cuts, strict=True))
    odd = largest_group([each.motion() for own in cuts for each in own])[1]
    return Inspection(system, tuple(summaries), tuple(notes), mismatch, tuple(odd))


def _unexplained_efforts(system: System, demonstration: Demonstration) -> dict[str, float]:
    if not isinstance(system, Robot) or system.drive != "effort":
        return {}
    if demonstration.controls is None or len(demonstration.time) < FEWEST_SAMPLES:
        return {}
    return dict(zip(system.joints, effort_residuals(system, demonstration)[0].tolist(), strict=True))


def _summary(
    system: System,
    recording: Recording,
    findings: list[Finding],
    unexplained: dict[str, float],
    cuts: list[Cut],
) -> RecordingSummary:
    read = recording.demonstration
    time, positions, steps = read.time, read.positions, np.diff(read.time)
    joints = read.names or system.position_names[: positions.shape[1]]
    motions = tuple((float(time[each.first] - time[0]), float(time[each.last] - time[0])) for each in cuts)
    ranges = zip(joints, positions.min(axis=0).tolist(), positions.max(axis=0).tolist(), strict=False)
    return RecordingSummary(
        read.source,
        joints,
        {joint: (low, high) for joint, low, high in ranges},
        len(time),
        float(1 / steps[steps <= 10 * np.median(steps)].mean()),
        read.duration,
        (motions[0][0], read.duration - motions[-1][1]) if motions else (0.0, 0.0),
        motions,
        recording.origins,
        unexplained,
        read.notes,
        tuple(findings),
        None
        if read.gripper is None
        else (read.gripper_name, float(read.gripper.min()), float(read.gripper.max())),
        tuple(read.objects),
        recording.episode,
    )


def _describe(system: System) -> dict[str, Any]:
    def bound(value: float) -> float | None:
        return float(value) if np.isfinite(value) else None

    rows = [
        {"name": name, "unit": unit, "lower": bound(low), "upper": bound(high)}
        for name, unit, low, high in zip(system.names, system.units, system.lower, system.upper, strict=True)
    ]
    if not isinstance(system, Robot):
        return {
            "name": system.name,
            "states": rows[: system.state_size],
            "controls": rows[system.state_size :],
        }
    joints = [
        rows[index]
        | {
            "name": joint,
            "speed_limit": rows[len(system.joints) + index]["upper"],
            "effort_limit": bound(system.effort_limits[index]),
            "driven": joint in system.actuated,
        }
        for index, joint in enumerate(system.joints)
    ]
    fields = ("drive", "hand", "mimics", "locked", "notes")
    return {"name": system.name, "joints": joints} | {field: getattr(system, field) for field in fields}


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.4g}" if isinstance(value, float) else value or "-"


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
