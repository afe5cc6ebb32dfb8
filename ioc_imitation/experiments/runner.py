"""Running trials: in parallel, with progress, and each stored as it ends so that a later run resumes."""

import hashlib
import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import SolveError
from ..files import write_text
from ..parallel import Workers

Outcome = dict[str, Any]
"""What a trial returned, or {"failure": why}; and "cpu", the seconds that all of it took."""


class Trial:
    """A call of a function in `trials`. The default method has no degree or regularization to vary."""

    def __init__(self, function: Callable[..., Outcome], method: str, **arguments: Any) -> None:
        unused = ("degree", "regularization") if method == "triangle" else ()
        self.function = function
        self.arguments = {"method": method} | {key: arguments[key] for key in arguments if key not in unused}
        digest = hashlib.sha256(
            json.dumps([__version__, self.arguments], sort_keys=True).encode()
        ).hexdigest()
        self.name = f"{function.__name__}.{method}.{digest[:16]}"


def attempt(trial: Trial) -> Outcome:
    began = time.process_time()
    try:
        outcome = trial.function(**trial.arguments)
    except SolveError as error:
        outcome = {"failure": str(error)}
    return outcome | {"cpu": time.process_time() - began}


@dataclass(frozen=True)
class Runner:
    folder: Path
    workers: Workers
    progress: bool = True

    def stored(self, name: str) -> Outcome | None:
        try:
            return json.loads((self.folder / f"{name}.json").read_bytes())["outcome"]
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def run(self, label: str, trials: Sequence[Trial]) -> dict[str, Outcome]:
        """Return the outcome of each trial by its name."""
        named = {trial.name: trial for trial in trials}
        done = {name: outcome for name in named if (outcome := self.stored(name)) is not None}
        waiting = [trial for name, trial in named.items() if name not in done]
        if waiting:
            self._report(label, len(done), len(named))
        width = self.workers.width
        for first in range(0, len(waiting), width):
            batch = waiting[first : first + width]
            for trial, outcome in zip(batch, self.workers.map(attempt, batch), strict=True):
                stored = {"arguments": trial.arguments, "outcome": outcome}
                write_text(self.folder / f"{trial.name}.json", json.dumps(stored))
                done[trial.name] = outcome
                self._report(label, len(done), len(named))
        return done

    def _report(self, label: str, done: int, total: int) -> None:
        live = sys.stderr.isatty()
        if self.progress and (live or done % -(-total // 20) == 0 or done == total):
            print(
                f"{label}: {done} of {total} trials",
                end="\r" if live and done < total else "\n",
                file=sys.stderr,
            )
