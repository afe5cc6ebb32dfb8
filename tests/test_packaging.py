"""The set-up scripts, the ROS 2 manifest and the demo's launch file. Real installs are checked in .ci/."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock
from xml.etree import ElementTree

import pytest

import ioc_imitation
from ioc_imitation.cli import build_parser

ROOT = Path(__file__).parents[1]

# Stands in for Python: it logs each `-m MODULE ...`, and makes a virtual environment of itself.
PYTHON = """#!/bin/sh
case $1 in --version) echo "Python $VERSION"; exit ;; -c) [ "$VERSION" = 3.11 ]; exit ;; esac
shift
echo "$*" >>"$LOG"
case $1 in
venv) mkdir -p "$2/bin" && cp "$0" "$2/bin/python" && touch "$2/bin/pip" ;;
pip) exit "$PIP_STATUS" ;;
esac
"""


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "a checkout"
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    for name in ("setup.py", "constraints.txt"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def run(checkout, tmp_path):
    python, log = tmp_path / "python", tmp_path / "log"
    python.write_text(PYTHON)
    python.chmod(0o755)

    def script(name, *arguments, version="3.11", pip_status=0):
        log.write_text("")
        settings = {"PYTHON": str(python), "LOG": str(log), "VERSION": version, "PIP_STATUS": str(pip_status)}
        command = [checkout / "scripts" / name, *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
        )
        calls = log.read_text().splitlines()
        return SimpleNamespace(
            status=done.returncode,
            error=done.stderr,
            calls=calls,
            modules=[each.split()[0] for each in calls],
        )

    return script


def test_scripts_install_only_when_the_requirements_change(run, checkout):
    assert run("demo").modules == ["venv", "pip", "ioc_imitation"]
    assert run("demo", "--out", "here").calls == ["ioc_imitation demo --out here"]
    assert run("test").calls[0].endswith(".[test]")
    assert run("test", "-k", "scene").calls == ["pytest -n 2 -k scene"]
    assert run("demo").modules == ["ioc_imitation"]
    (checkout / "constraints.txt").write_text("numpy==2.0\n")
    assert run("demo").modules == ["pip", "ioc_imitation"]
    assert run("test").modules == ["pip", "pytest"]


def test_a_failed_install_is_tried_again(run):
    failed = run("demo", pip_status=1)
    assert (failed.status, failed.modules) == (2, ["venv", "pip"])
    assert run("demo").modules == ["pip", "ioc_imitation"]


def test_an_old_python_is_named(run, checkout):
    refused = run("demo", version="3.9")
    assert refused.status == 2
    assert "3.10 or newer, and found Python 3.9" in refused.error
    assert not (checkout / ".venv").exists()


def test_the_manifest_has_the_version_of_the_package():
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == ioc_imitation.__version__


def test_the_launch_file_runs_real_commands(monkeypatch):
    """ROS 2's launch is not on PyPI, so its classes are replaced by ones that keep their arguments."""
    ros = Mock(
        LaunchDescription=list,
        DeclareLaunchArgument=lambda name, default_value, description: (name, default_value),
        LaunchConfiguration=lambda name: f"<{name}>",
        IfCondition=str,
        ExecuteProcess=SimpleNamespace,
        ExecutableInPackage=lambda executable, package: f"{package}/{executable}",
        LaunchContext=object,
        ProcessExited=object,
    )
    for module in ("", ".actions", ".conditions", ".events.process", ".substitutions", "_ros.substitutions"):
        monkeypatch.setitem(sys.modules, f"launch{module}", ros)
    *declared, demo = runpy.run_path(ROOT / "launch" / "demo.launch.py")["generate_launch_description"]()
    assert dict(declared) == {"out": "demo", "show": "true"}
    assert demo.on_exit(SimpleNamespace(returncode=3), None) is None
    [show] = demo.on_exit(SimpleNamespace(returncode=0), None)
    assert demo.cmd[0] == show.cmd[0] == "ioc_imitation/ioc-imitation"
    shown = build_parser().parse_args(["".join(part) for part in show.cmd[1:]])
    assert (shown.trajectories, show.condition) == (["<out>/expert.csv", "<out>/mimic.csv"], "<show>")
    assert str(build_parser().parse_args(demo.cmd[1:]).out) == "<out>"
