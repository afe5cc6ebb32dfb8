"""What `ros2 topic echo --csv` prints for a JointState: no header, and the message's fields in order."""

import re
from collections.abc import Iterator

import numpy as np

from ..errors import InputError
from ..systems import System
from .clocks import two_part_seconds
from .messages import KINDS, Messages
from .options import ReadOptions
from .samples import Log
from .text import is_number, text_lines

_START = re.compile(r"\d+,\d{1,9},[^,]*,([^,]+),")  # seconds, nanoseconds, the frame and the first name
_CHATTER = re.compile(r"\s*$|A message was lost!!!|\s+total count")


def _messages(text: str) -> Iterator[tuple[int, str]]:
    return (
        (line, row.strip()) for line, row in enumerate(text_lines(text, ","), 1) if not _CHATTER.match(row)
    )


def is_echo(text: str) -> bool:
    """Say whether a file starts as such an echo does. Refuse what the same command prints without --csv."""
    _, first = next(_messages(text), (0, ""))
    if first == "header:":
        raise InputError(
            "It is a ROS message in YAML, which is not read. Give a bag, or the output of "
            "`ros2 topic echo --csv` or `rostopic echo -p`."
        )
    found = _START.match(first)
    return found is not None and not is_number(found[1])


def _fields(cells: list[str]) -> tuple[list[str], list[list[float]]]:
    """Split names from positions, velocities and efforts. An empty array leaves one empty cell."""
    count = next((index for index, cell in enumerate(cells) if not cell or is_number(cell)), len(cells))
    fields, start = [], count
    for _ in KINDS:
        size = count if cells[start] else 0
        fields.append([float(cell) for cell in cells[start : start + size]])
        start += size or 1
    if start != len(cells):
        raise ValueError("the numbers do not fit the names")
    return cells[:count], fields


def echo_log(text: str, system: System, options: ReadOptions) -> Log:
    messages, lines, stamps = Messages(system, options, options.position), [], []
    for line, row in _messages(text):
        cells = row.split(",")
        try:
            names, fields = _fields(cells[3:])
            stamps.append((float(cells[0]), float(cells[1])))
        except (ValueError, IndexError) as error:
            raise InputError(
                f"Line {line} is no whole JointState as `ros2 topic echo --csv` prints it. Mend or remove "
                "it; if this is another table, start it with the columns' names."
            ) from error
        messages.add(names, *fields)
        lines.append(line)

    def place(row: int) -> str:
        return f"line {lines[row]}"

    origins = {"time": ["header.stamp"]} | {kind: [kind] for kind in KINDS}
    return messages.log(two_part_seconds(list(np.transpose(stamps)), place), origins, place)
