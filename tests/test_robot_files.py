import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from robot_builders import INERTIAL, LIMIT, chain, chain_urdf, limb, urdf

from ioc_imitation import InputError, Robot
from ioc_imitation.systems import system_from_dict

ARM = chain_urdf(["shoulder", "elbow"])
LOOP = '<joint name="tie" type="fixed"><parent link="{}_link"/><child link="{}_link"/></joint></robot>'


@pytest.fixture
def load(tmp_path):
    def load_text(text, name="arm.urdf", *arguments, **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return Robot.from_urdf(tmp_path / name, *arguments, **options)

    return load_text


REFUSED = {
    "not well-formed XML": ARM[:-20],
    "starts with <sdf>": "<sdf/>",
    "is floating": ARM.replace("revolute", "floating", 1),
    "is planar": ARM.replace("revolute", "planar", 1),
    "has the type 'hinge'": ARM.replace("revolute", "hinge", 1),
    "hangs on both.*closed chain": ARM.replace("</robot>", LOOP.format("base", "elbow")),
    "circle.*closed chain": ARM.replace("</robot>", LOOP.format("elbow", "base")),
    "loop_joint.*closed chain": ARM.replace("</robot>", '<loop_joint name="tie"/></robot>'),
    "2 joints are called 'shoulder'": ARM.replace('name="elbow"', 'name="shoulder"'),
    "2 links are called": ARM.replace("</robot>", '<link name="base_link"/></robot>'),
    "Nothing joins": ARM.replace("</robot>", '<link name="spare"/></robot>'),
    "'typo', which is not declared": ARM.replace('parent link="shoulder_link"', 'parent link="typo"'),
    'value="nan"': ARM.replace('value="1"', 'value="nan"'),
    "cannot be negative": ARM.replace('value="1"', 'value="-1"'),
    "with a decimal point": ARM.replace("0.2 0 0", "0,2 0 0"),
    "no direction": ARM.replace("0 1 0", "0 0 0"),
    "lower limit above": ARM.replace('lower="-7"', 'lower="8"'),
    "not valid.*mass": ARM.replace('<mass value="1"/>', ""),
    "no joint that moves": ARM.replace("revolute", "fixed"),
    "mimics 'ghost'": urdf(limb("a", "base"), limb("b", "a", extra=LIMIT + '<mimic joint="ghost"/>')),
    "limit of 100 moving joints": chain_urdf([f"j{n}" for n in range(101)]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_their_cause_and_nothing_else_is_printed(load, cause, capfd):
    with pytest.raises(InputError, match=cause):
        load(REFUSED[cause])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + ARM,
        '\n  <?xml version="1.0"?>' + ARM,
        ARM.replace('<link name="base_link"/>', "").replace("base_link", "world"),
        ARM.replace(' name="arm"', ""),
        ARM.replace(LIMIT, ""),
        ARM.replace(LIMIT, '<limit lower="-inf" upper="inf"/><dynamics D="1"/>'),
        ARM.replace("0.4 0 0", " 0.4\t0\n0 "),
        ARM.replace("<inertial>", '<visual><material/><geometry/></visual><drake:note x:y="1"/><inertial>'),
    ],
)
def test_harmless_flaws_leave_the_dynamics_as_they_are(load, text, capfd):
    point = np.linspace(0.1, 1, 6)
    assert_array_equal(load(text).rates(point, np.array(0.0)), chain().rates(point, np.array(0.0)))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"actuated": ["elbw"]}, "no joint 'elbw' to drive. Choose from: shoulder, elbow"),
        ({"actuated": []}, "No joint is driven"),
        ({"locked": {"elbw": 0}}, "no joint 'elbw' to lock"),
        ({"locked": {"elbow": 90}}, "from -7 to 7"),
        ({"locked": {"elbow": np.nan}}, "cannot be locked at nan"),
        ({"hand": "palm"}, "no link or frame 'palm'"),
    ],
)
def test_wrong_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Robot(ARM, **options)


def test_zero_limits_are_unset_and_a_mimic_joint_bounds_its_leader():
    assert np.isinf(chain(extra='<limit lower="0" upper="0" effort="0" velocity="0"/>').upper).all()
    follower = (
        '<limit lower="-1" upper="3" effort="1" velocity="4"/><mimic joint="a" multiplier="-2" offset="1"/>'
    )
    robot = Robot(urdf(limb("a", "base"), limb("b", "a", extra=follower)))
    assert_array_equal([robot.lower, robot.upper], [[-1, -2, -500], [1, 2, 500]])


def test_without_inertias_the_effort_is_acceleration_until_the_massless_joint_is_locked():
    robot = Robot(urdf(limb("arm", "base"), limb("finger", "arm", inertial="")))
    assert robot.drive == "acceleration" and "no torques to give" in robot.notes[0]
    locked = robot.replace(locked={"finger": 0})
    assert locked.drive == "effort" and not locked.notes


def test_meshes_are_resolved_where_they_exist(load, tmp_path):
    for mesh in ("packages/src/checkout/m.stl", "robot/near.stl"):
        (tmp_path / mesh).parent.mkdir(parents=True)
        (tmp_path / mesh).touch()
    (tmp_path / "packages/src/checkout/package.xml").write_text("<package><name>parts</name></package>")
    references = ["package://parts/m.stl", "near.stl", "package://absent/m.stl"]
    visuals = "".join(
        f'<visual><geometry><mesh filename="{each}"/></geometry></visual>' for each in references
    )
    robot = load(
        chain_urdf(["a"], inertial=INERTIAL + visuals),
        "robot/arm.urdf",
        package_paths=[tmp_path / "packages"],
    )
    for expected in (tmp_path / "packages/src/checkout/m.stl", tmp_path / "robot/near.stl", references[2]):
        assert f'filename="{expected}"' in robot.urdf
    assert robot.notes[0].startswith("1 of 3 meshes")


@pytest.mark.parametrize("package", ["parts", "parts-main"])
def test_a_package_whose_folder_has_another_name_is_found(load, tmp_path, package):
    for folder, name in ("src/parts-main", "parts"), ("src/arm", "arm"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "package.xml").write_text(f"<package><name>{name}</name></package>")
    (tmp_path / "src/arm/urdf/left").mkdir(parents=True)
    (mesh := tmp_path / "src/parts-main/m.stl").touch()
    visual = f'<visual><geometry><mesh filename="package://{package}/m.stl"/></geometry></visual>'
    robot = load(chain_urdf(["a"], inertial=INERTIAL + visual), "src/arm/urdf/left/arm.urdf")
    assert f'filename="{mesh}"' in robot.urdf


def xacro(body, mass):
    text = ARM.replace('value="1"', f'value="{mass}"')
    return text.replace('name="arm">', f'name="arm" xmlns:xacro="http://www.ros.org/wiki/xacro">{body}')


def test_xacro_takes_arguments_and_packages_and_then_stands_alone(load, tmp_path):
    (tmp_path / "far/parts").mkdir(parents=True)
    (tmp_path / "far/parts/sizes.yaml").write_text("masses: {link: 1.5}")
    body = (
        '<xacro:arg name="scale" default="1"/><xacro:property name="scale" value="$(arg scale)"/>'
        '<xacro:property name="sizes" value="${xacro.load_yaml(\'$(find parts)/sizes.yaml\')}"/>'
    )
    text = xacro(body, "${sizes['masses'].link * max([each for each in (scale, 0)]) * cos(2 * math.pi)}")
    with pytest.raises(InputError, match=r"'parts' was not found.*--package-path"):
        load(text, "robot/arm.xacro")
    with pytest.raises(InputError, match=r"no argument 'scal'. Its arguments are: scale"):
        load(text, "robot/arm.xacro", {"scal": "2"}, [tmp_path / "far"])
    saved = json.dumps(load(text, "robot/arm.xacro", {"scale": "2"}, [tmp_path / "far"]).to_dict())
    shutil.rmtree(tmp_path / "far")
    assert system_from_dict(json.loads(saved)).model.inertias[1].mass == 3
    assert (
        load(xacro('<xacro:arg name="m" default="2"/>', "$(eval 2 * m)"), "b.xacro").model.inertias[1].mass
        == 4
    )


@pytest.mark.parametrize(
    ("body", "mass"),
    [
        ("", "${(lambda: 1)()}"),
        ("", "${len(pi.__class__.__name__)}"),
        ("", "${len(python.vars(python.type(pi)))}"),
        ("", "${9**9**9}"),
        ("", "${unknown}"),
        ('<xacro:macro name="again"><xacro:again/></xacro:macro><xacro:again/>', "1"),
    ],
)
def test_xacro_expressions_are_no_programs(load, body, mass):
    with pytest.raises(InputError, match="xacro cannot expand it"):
        load(xacro(body, mass), "arm.xacro")


@pytest.mark.parametrize(
    "mass",
    [
        "${1.5 * python.isinstance('a', str)}",
        "${float('%d.5' % 1)}",
        "${dict(a=1.5)['a'] if 'b' not in ['a', None] and not False else 0}",
        "${float('1 1.5'.split(' ')[-1:][0])}",
        "${python.sum(map(float, ['1', '0.5']))}",
        "${degrees(radians(3)) // 1 / 2}",
    ],
)
def test_xacro_expressions_keep_their_meaning(load, mass):
    assert load(xacro("", mass), "arm.xacro").model.inertias[1].mass == 1.5


def test_xacro_before_2_0_12_works_too(load, monkeypatch):
    """A sourced ROS puts its own release first, and PyPI has none so old. It lacks `python.vars`."""
    import xacro as library

    symbols = library.create_global_symbols()
    dict.pop(symbols["python"], "vars")
    monkeypatch.setattr(library, "create_global_symbols", lambda: symbols)
    assert load(xacro("", "${python.sum([1, 0.5])}"), "arm.xacro").model.inertias[1].mass == 1.5


def test_every_public_robot_loads_or_is_refused_for_a_true_reason(data, capfd):
    joints = {
        "panda": 8,
        "baxter": 17,
        "kinova": 6,
        "ur5_robot": 6,
        "ur": 6,
        "06-flexible": 8,
        "08-macroed": 8,
    }
    joints |= {"double_pendulum": 2, "double_pendulum_continuous": 2}
    for path in [*data.glob("robots/**/*.urdf"), *data.glob("robots/**/*.xacro")]:
        name = path.name.partition(".")[0]
        if name in joints:
            robot = Robot.from_urdf(path, {"ur_type": "ur5e"} if name == "ur" else None)
            assert len(robot.joints) == joints.pop(name)
            assert (robot.drive == "acceleration") == (name == "06-flexible")
            assert (robot.lower < robot.upper).all()
        else:
            with pytest.raises(InputError, match="has no links"):
                Robot.from_urdf(path)
    assert not joints and capfd.readouterr() == ("", "")


def test_the_vendors_xacro_expands_as_the_xacro_library_itself_does(data, monkeypatch):
    import xacro as library
    from xacro import substitution_args

    package = data / "robots/xacro-ur5e/ur_description"
    path, arguments = package / "urdf/ur.urdf.xacro", {"ur_type": "ur5e", "name": "ur"}
    with pytest.raises(InputError, match="ur_type:=ur5x"):
        Robot.from_urdf(path)
    robot = Robot.from_urdf(path, arguments)
    monkeypatch.setattr(substitution_args, "_eval_find", lambda name: str(package))
    expected = Robot(library.process_file(str(path), mappings=arguments).toxml())
    point = np.linspace(-1, 1, 18)
    assert_allclose(robot.rates(point, np.array(0.0)), expected.rates(point, np.array(0.0)), rtol=1e-14)
    assert_array_equal(robot.upper, expected.upper)
