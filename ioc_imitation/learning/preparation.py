"""From what the user gave to demonstrations of one motion each, whose columns are the system's."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from ..demonstrations.checks import check
from ..demonstrations.groups import largest_group
from ..demonstrations.matching import match
from ..demonstrations.repeats import Cut, agreed, cut
from ..errors import InputError
from ..motions import Demonstration, Motion
from ..systems import Robot, System
from .body.declared import from_controls
from .body.findings import Change, Finding
from .body.torques import from_torques

Recordings = Demonstration | Motion | Sequence[Demonstration | Motion]


@dataclass(frozen=True, eq=False)
class Prepared:
    """The system that the demonstrations move, those of its largest group without rest, and notes on them."""

    system: System
    demonstrations: tuple[Demonstration, ...]
    notes: list[str]
    body: dict[str, Change]


def prepare(
    system: System, demonstrations: Recordings, *, free_end: bool = False, fixed_body: bool = True
) -> Prepared:
    """Match, check, trim and split recordings, and leave out those that go another way."""
    given = [demonstrations] if isinstance(demonstrations, Demonstration | Motion) else list(demonstrations)
    if not given or not all(isinstance(each, Demonstration | Motion) for each in given):
        raise InputError("Give one demonstration or more, as `read_demonstration` or `imitate` returns them.")
    recordings = [
        Demonstration.from_motion(each, system.position_count, f"motion {number}")
        if isinstance(each, Motion)
        else each
        for number, each in enumerate(given, 1)
    ]
    notes = [
        *getattr(system, "notes", ()),
        *(f"{each.source}: {note}" for each in recordings for note in each.notes),
    ]
    system, recordings, matched = match(system, recordings)
    body, recordings, found = _checked(system, recordings, fixed_body=fixed_body)
    system, notes = body.system, [*notes, *matched, *found, *body.notes]
    # The notes go into cost.json, which is passed around: a file's name belongs there, its folder does not.
    for source in {each.source for each in recordings}:
        notes = [note.replace(source, PurePath(source).name) for note in notes]
    cuts: list[Cut] = []
    for each in recordings:
        named = replace(each, source=PurePath(each.source).name)
        own, said = cut(named, system, keep_end=free_end)
        cuts, notes = cuts + own, notes + said
    cuts = agreed(cuts)
    motions, rests = tuple(each.motion() for each in cuts), np.array([each.rests for each in cuts])
    if trimmed := int(rests.any(1).sum()):
        longest = max(max(each.rests) * motion.duration for each, motion in zip(cuts, motions, strict=True))
        notes.append(
            f"Rest of up to {longest:.2g} s was trimmed from the ends of {trimmed} of {len(cuts)} "
            "motions. A --window keeps it."
        )
    kept, left_out = largest_group(motions) if isinstance(system, Robot) else (range(len(motions)), [])
    return Prepared(system, tuple(motions[index] for index in kept), notes + left_out, body.changes)


def _checked(
    system: System, recordings: Sequence[Demonstration], *, fixed_body: bool
) -> tuple[Finding, list[Demonstration], list[str]]:
    """Check the recordings against the body that their torques show, if most of those agree with one."""
    sound, found = check(system, recordings)
    if fixed_body:
        return Finding(system), sound, found
    body = (
        from_torques(system, recordings) if isinstance(system, Robot) else from_controls(system, recordings)
    )
    if body.changes:
        with suppress(InputError):
            again, said = check(body.system, recordings)
            recorded, kept = (sum(each.controls is not None for each in own) for own in (recordings, again))
            if 2 * kept > recorded:
                return body, again, said
    return Finding(system) if body.changes else body, sound, found
