"""Learn the cost behind a robot's demonstrations, and imitate it on the true dynamics."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Public names are imported on first use, so that `--help` waits for no numerical library.
_HOMES = {
    "Demonstration": "motions",
    "InputError": "errors",
    "IocError": "errors",
    "Motion": "motions",
    "Robot": "systems",
    "SolveError": "errors",
    "System": "systems",
    "TerminalSet": "systems",
    "point_mass": "systems",
    "read_demonstration": "formats",
    "read_demonstrations": "formats",
    "read_motion": "formats",
    "write_motion": "formats",
    "inspect": "inspection",
    "show": "viewer",
    "Cost": "costs",
    "imitate": "planning",
    "Controller": "feedback",
    "Limits": "planning",
    "read_limits": "formats.joint_limits",
    "learn": "learning",
    "Estimate": "learning",
    "Task": "learning",
    "register_method": "learning",
    "Mimic": "planning",
    "Feature": "costs",
    "cost_error": "costs.error",
    "compare": "comparison",
    "lqr": "control.lqr",
    "inverse_lqr": "estimators.inverse_lqr",
    "learn_map": "maps",
    "Gridworld": "maps",
    "Cloning": "baselines.policies",
    "Dagger": "baselines.policies",
    "Detours": "planning.detours",
    "learn_many": "learning.batch",
    "learn_folder": "folders",
    "demo": "experiments.demo",
    "demo_pick": "experiments.pick_demo",
    "Skill": "skills.skill",
    "reproduce": "experiments.reproduction",
    "explain": "report",
    "joint_trajectory": "formats.joint_trajectory",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
