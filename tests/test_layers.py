"""Imports run one way: a module uses only its own package and those of earlier layers."""

import ast
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "ioc_imitation"
LAYERS = [
    "errors",
    "process",
    "files motions parallel",
    "outputs",
    "systems",
    "costs",
    "control",
    "collision",
    "planning",
    "feedback",
    "demonstrations",
    "estimators",
    "learning maps",
    "skills",
    "formats viewer baselines",
    "inspection report folders",
    "comparison",
    "experiments",
    "cli ros",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def test_no_module_imports_from_a_later_layer():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        if parts[1].startswith("__"):
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                target = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1])).split(".")
                if len(target) > 1 and target[1] != parts[1] and LEVEL[target[1]] >= LEVEL[parts[1]]:
                    upward.append(f"{'.'.join(parts)} imports {'.'.join(target)}")
    assert upward == []
