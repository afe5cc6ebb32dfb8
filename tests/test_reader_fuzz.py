"""Damaged files give an InputError or a sound result, never another exception or a warning."""

import random
import re
from contextlib import suppress

import numpy as np
import pytest
from robot_builders import LIMIT, limb, urdf
from test_bags_and_arrays import ARM, SOURCES
from test_real_recordings import TABLES
from test_text_tables import SAME

from ioc_imitation import InputError, Robot, inspect, read_demonstration

pytestmark = pytest.mark.filterwarnings("error")

PIECES = [
    *',;\t"\n\r #%[](){}<>/.-:_e0\0',
    "nan",
    "inf",
    "1e999",
    "1e300",
    "-1",
    "time",
    "q1",
    "elbow",
    "²",
    "9" * 30,
    "",
]
ROUNDS = 40


def damaged(content, generator):
    for _ in range(generator.choice([1, 1, 2, 5])):
        start = generator.randrange(len(content) + 1)
        end = start + generator.choice([0, 1, 1, 4, 40, 10**6])
        piece = generator.choice(
            [generator.choice(PIECES).encode(), generator.randbytes(2), content[start:end] * 2]
        )
        content = content[:start] + piece + content[end:]
    return content


@pytest.mark.parametrize("form", SAME | TABLES)
def test_damaged_tables(tmp_path, form):
    generator = random.Random(form)
    for _ in range(ROUNDS):
        (tmp_path / "log.csv").write_bytes(damaged((SAME | TABLES)[form].encode(), generator))
        with suppress(InputError):
            assert np.isfinite(inspect(ARM, tmp_path / "log.csv").recordings[0].rate)


def test_a_damaged_cell_changes_no_other_sample(tmp_path):
    generator, path = random.Random(0), SOURCES["csv"](tmp_path)
    lines, true = path.read_text().splitlines(), read_demonstration(path, ARM)
    for _ in range(10 * ROUNDS):
        row = generator.randrange(1, len(lines))
        cells = lines[row].split(",")
        cells[generator.randrange(1, len(cells))] = generator.choice(PIECES)
        path.write_text("\n".join([*lines[:row], ",".join(cells), *lines[row + 1 :]]))
        with suppress(InputError):
            read = read_demonstration(path, ARM)
            others = np.delete(np.arange(len(true.time)), row - 1)
            assert np.array_equal(read.time[others], true.time[others])
            assert np.array_equal(read.positions[others], true.positions[others])


@pytest.mark.parametrize(
    "form", ["ros 1", "sqlite3 file", "mcap file", "npz with names", "npy", "mat", "mat struct"]
)
def test_damaged_binary_files(tmp_path, form):
    generator, path = random.Random(form), SOURCES[form](tmp_path)
    content, refused = path.read_bytes(), 0
    for _ in range(6 if form.startswith("mat") else ROUNDS):  # each .mat file takes a process
        path.write_bytes(damaged(content, generator))
        try:
            assert np.isfinite(read_demonstration(path, ARM).positions).all()
        except InputError:
            refused += 1
    assert refused


def test_a_mat_file_that_crashes_its_reader_is_refused(tmp_path, capfd):
    """SciPy looks an element's type up in a table without checking it."""
    path = SOURCES["mat"](tmp_path)
    doubles = b"time" + (9).to_bytes(4, "little")
    path.write_bytes(path.read_bytes().replace(doubles, b"time" + (8).to_bytes(4, "little")))
    with pytest.raises(InputError, match=r"no readable \.mat file"):
        read_demonstration(path, ARM)
    assert capfd.readouterr() == ("", "")


def test_damaged_robots(tmp_path, capfd):
    generator = random.Random(0)
    text = urdf(
        limb("a", "base"),
        limb("b", "a", "continuous", '<dynamics damping="1"/>'),
        limb("c", "a", "prismatic", LIMIT + '<mimic joint="a" multiplier="2"/>'),
    )
    spans = [found.span() for found in re.finditer(r'(?<==")[^"]*|<\w+ [^<>]*/>| \w+="[^"]*"', text)]
    for _ in range(10 * ROUNDS):
        (start, end), other = generator.choice(spans), generator.choice(spans)
        piece = generator.choice([generator.choice(PIECES), text[slice(*other)], ""])
        (tmp_path / "arm.urdf").write_text(text[:start] + piece + text[end:])
        with suppress(InputError):
            robot = Robot.from_urdf(tmp_path / "arm.urdf")
            assert np.isfinite(robot.rates(np.full(len(robot.names), 0.3), np.array(0.0))).all()
    assert capfd.readouterr() == ("", "")
