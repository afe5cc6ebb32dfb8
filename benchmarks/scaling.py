"""`learn` on robots and costs drawn at random, as the joints, the demonstrations and the steps grow."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from .experts import measure_learning, random_arm, random_cost
from .measuring import Row, data_folder
from .tables import table

SIZES = ((1, 50), (10, 50), (100, 50), (1, 100), (1, 500), (1, 1000))
"""Demonstrations and steps."""

LEARNING = {
    "weight_error": "weight error",
    "imitation_error": "imitation error (rad)",
    "new_start_error": "from a new start (rad)",
}


def run(
    joints: Sequence[int] = (2, 4, 7), sizes: Sequence[tuple[int, int]] = SIZES, seed: int = 0
) -> Iterator[Row]:
    """Yield a row for each robot and size. The UR5 and the whole command get the first two sizes."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plan = [(random_arm(folder, count, seed), sizes) for count in joints]
        if data := data_folder():
            plan.append((random_cost("UR5", data / "robots/urdf/ur5_robot.urdf", 6, seed), sizes[:2]))
        for expert, own in plan:
            rows: dict[tuple[float, float], Row] = {}
            for count, steps in own:
                row = measure_learning(expert, folder, count, steps, "Python")
                if (count, steps) in sizes[:2]:
                    whole = measure_learning(expert, folder, count, steps, "command")
                    row |= {f"command_{key}": whole.get(key) for key in ("seconds", "peak_mb", *LEARNING)}
                    row.setdefault("failure", whole.get("failure"))
                rows[count, steps] = row
                yield row | growth(row, rows.get((count / 10, steps)) or rows.get((count, steps / 10)) or {})


def growth(large: Row, small: Row) -> Row:
    """Return the factors on time and on peak memory."""
    if "seconds" not in large or "seconds" not in small:
        return {}
    return {
        "time_factor": large["seconds"] / small["seconds"],
        "memory_factor": large["peak_mb"] / small["peak_mb"],
    }


def markdown(rows: Sequence[Row]) -> str:
    return table(
        rows,
        {key: key for key in ("robot", "demonstrations", "steps")}
        | {
            "command_seconds": "command (s)",
            "command_peak_mb": "its MB",
            "seconds": "Python (s)",
            "peak_mb": "its MB",
        }
        | {"time_factor": "time over a tenth's", "memory_factor": "memory over a tenth's", "family": "family"}
        | LEARNING,
    )
