"""The command line's failures, and `cost.json` as a file."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from arms import chain, chain_urdf, reaching
from numpy.testing import assert_array_equal

from ioc_imitation import Cost, InputError, imitate, write_motion
from ioc_imitation.cli import main
from ioc_imitation.files import replacing


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A robot, a recording, and the cost learned from them."""
    folder, arm = tmp_path_factory.mktemp("private-folder"), chain(2, effort=12)
    (folder / "arm.urdf").write_text(chain_urdf(2, effort=12))
    truth = reaching(arm, [0.5, -0.4], [8, 5, 0.6, 0.4, 0.05, 0.1], steps=60)
    write_motion(folder / "take.csv", arm, imitate(truth, [0, 0.3], [0.5, -0.4]))
    assert (
        main(["learn", str(folder / "arm.urdf"), str(folder / "take.csv"), "-o", str(folder / "cost.json")])
        == 0
    )
    return folder


def fails(capsys, status, message, *arguments, output):
    """The command fails, and leaves its earlier output as it was."""
    folder = next(Path(each).parent for each in map(str, arguments) if "private-folder" in each)
    earlier = (folder / ("cost.json" if arguments[0] == "learn" else "take.csv")).read_text()
    output.write_text(earlier)
    assert main([*map(str, arguments), "-o", str(output)]) == status
    captured = capsys.readouterr()
    assert message in captured.err
    assert captured.out == ""
    assert output.read_text() == earlier


def edited(folder, tmp_path, edit):
    rows = [line.split(",") for line in (folder / "take.csv").read_text().splitlines()]
    (tmp_path / "bad.csv").write_text("\n".join(",".join(row) for row in edit(rows)))
    return tmp_path / "bad.csv"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: [[row[0], row[1], row[3], row[5]] for row in rows], "joint2"),
        (
            lambda rows: [*rows[:20], [rows[20][0], "oops", *rows[20][2:]], *rows[21:]],
            "Line 21 has 'oops'",
        ),
        (lambda rows: [*rows[:40], *rows[10:]], "backwards"),
        (lambda rows: rows[:1], "bad.csv"),
    ],
    ids=["missing joint", "no number", "backwards clock", "empty"],
)
def test_a_bad_recording_is_named_and_nothing_is_lost(folder, tmp_path, capsys, edit, message):
    fails(
        capsys,
        2,
        message,
        "learn",
        folder / "arm.urdf",
        edited(folder, tmp_path, edit),
        output=tmp_path / "out.json",
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "magic"], "Choose from: triangle"),
        (["--family", "cubic"], "Choose from: constant"),
        (["--degree", "4"], "degree"),
        (["--steps", "1"], "from 2 to"),
        (["--features", "torque", "--family", "constant"], "Leave out"),
        (["--solver", "guess"], "structured"),
    ],
)
def test_a_bad_option_is_named(folder, tmp_path, capsys, options, message):
    fails(
        capsys,
        2,
        message,
        "learn",
        folder / "arm.urdf",
        folder / "take.csv",
        *options,
        output=tmp_path / "out.json",
    )


def test_missing_files_and_unreachable_goals(folder, tmp_path, capsys):
    out = tmp_path / "out.csv"
    fails(capsys, 2, "gone.csv", "learn", folder / "arm.urdf", tmp_path / "gone.csv", output=out)
    fails(capsys, 2, "gone.json", "imitate", folder / "gone.json", output=out)
    fails(capsys, 2, "outside its limits", "imitate", folder / "cost.json", "--goal=50,0", output=out)
    fails(
        capsys,
        3,
        "longer duration",
        "imitate",
        folder / "cost.json",
        "--goal=3,3",
        "--duration",
        "0.1",
        output=out,
    )


def test_an_input_is_never_overwritten(folder, capsys):
    before = (folder / "take.csv").read_text()
    assert (
        main(["learn", str(folder / "arm.urdf"), str(folder / "take.csv"), "-o", str(folder / "take.csv")])
        == 2
    )
    assert "also an input" in capsys.readouterr().err
    assert (folder / "take.csv").read_text() == before


def test_a_write_that_fails_half_way_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "file") as scratch:
        scratch.write_text("ne")
        raise KeyboardInterrupt
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("file", "old")]


def test_a_cost_file_stands_alone_and_names_no_folder(folder, tmp_path):
    cost = Cost.load(folder / "cost.json")
    cost.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (folder / "cost.json").read_text()
    assert "private-folder" not in (folder / "cost.json").read_text()
    assert_array_equal(imitate(Cost.load(tmp_path / "again.json")).states, imitate(cost).states)


def test_the_first_format_version_still_opens():
    """The file is as version 1 was written; every later release must read it alike."""
    cost = Cost.load(Path(__file__).parent / "version_1/written.json")
    assert cost([0.5], [2.0], 1.0) == pytest.approx(3 * (0.5 - 1) ** 2 + 2.0**2)
    assert imitate(cost).states[[0, -1], 0] == pytest.approx([0, 1])


def test_a_damaged_cost_file_gets_a_message(folder, tmp_path):
    text, rng = (folder / "cost.json").read_text(), np.random.default_rng(0)
    document, path = json.loads(text), tmp_path / "cost.json"
    for damaged, message in [
        (text[:500], "damaged"),
        ("[]", "no cost file"),
        (json.dumps(document | {"version": 99}), "Upgrade"),
        ("[" * 10**5, "damaged"),
    ]:
        path.write_text(damaged)
        with pytest.raises(InputError, match=message):
            Cost.load(path)
    refused = 0
    for _ in range(150):
        parent = changed = copy.deepcopy(document)
        while True:
            key = (
                list(parent)[rng.integers(len(parent))]
                if isinstance(parent, dict)
                else rng.integers(len(parent))
            )
            if not (isinstance(parent[key], dict | list) and parent[key]) or rng.random() < 0.25:
                break
            parent = parent[key]
        parent[key] = [None, "os.system", [], {}, -1, float("nan"), ["eval", 1]][rng.integers(7)]
        path.write_text(json.dumps(changed))
        try:
            cost = Cost.load(path)
        except InputError:
            refused += 1
        else:
            assert np.isfinite(cost(np.zeros(4), np.zeros(2)))
    assert refused > 75


def test_help_loads_no_numerical_library():
    code = (
        "import sys; from ioc_imitation.cli import build_parser; build_parser(); sys.exit('numpy' in "
        "sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
