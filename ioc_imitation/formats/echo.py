"""What `ros2 topic echo --csv` prints for a JointState: no header, and the message's fields in order."""

import re

import numpy as np

from ..errors import InputError
from ..systems import System
from .clocks import two_part_seconds
from .messages import KINDS, Messages
from .options import ReadOptions
from .samples import Log
from .text import is_number, number, split_rows

_START = re.compile(
    r"\d+(\.0)?\n\d{1,9}(\.0)?\n.*\n(.+)\n"
)  # seconds, nanoseconds, the frame, the first name
_CHATTER = re.compile(r"A message was lost!!!|\s*total count")


def echo_start(text: str) -> tuple[str, int] | None:
    """Return the separator and the lines before the first message, if the text is such an echo.

    What the same command prints without --csv is refused.
    """
    if re.match(r"\s*header:[\r\n]", text):
        raise InputError(
            "It is a ROS message in YAML, which is not read. Give a bag, or the output of "
            "`ros2 topic echo --csv` or `rostopic echo -p`."
        )
    for separator in ",;\t":
        line, cells = next((row for row in split_rows(text, separator, most=20) if len(row[1]) > 4), (0, []))
        if (found := _START.match("\n".join(cells))) and not is_number(found[3]):
            return separator, line - 1
    return None


def _fields(cells: list[str]) -> tuple[list[str], list[list[float]]]:
    """Split names from positions, velocities and efforts. An empty array leaves one empty cell."""
    count = next((index for index, cell in enumerate(cells) if not cell or is_number(cell)), len(cells))
    fields, start = [], count
    for _ in KINDS:
        size = count if cells[start] else 0
        fields.append([number(cell) for cell in cells[start : start + size]])
        start += size or 1
    if start > len(cells) or any(cells[start:]):
        raise ValueError("the numbers do not fit the names")
    return cells[:count], fields


def echo_log(text: str, start: tuple[str, int], system: System, options: ReadOptions) -> Log:
    messages, lines, stamps = Messages(system, options, options.position), [], []
    for line, cells in split_rows(text, *start):
        if _CHATTER.match("".join(cells[:2])):
            continue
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
