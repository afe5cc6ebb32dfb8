"""What the package declares, as installed in the running interpreter.

dependencies.py check       fail if the source imports a library that is not declared
dependencies.py lend DIR    fill DIR with links to the core dependencies, theirs, and nothing else
"""

import ast
import sys
from importlib.metadata import distribution, packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PACKAGE = "ioc_imitation"
USERS_EXTRAS = ["dask", "baselines"]

# These install outside site-packages proper, where the metadata does not find them.
PROVIDERS = {"pinocchio": ["pin"], "coal": ["coal"]}


def requirements(name: str, extra: str = "") -> list[Requirement]:
    declared = map(Requirement, distribution(name).requires or [])
    return [each for each in declared if not each.marker or each.marker.evaluate({"extra": extra})]


def check() -> None:
    """Modules import core dependencies alone, and their functions may also import users' extras."""
    providers = {**packages_distributions(), **PROVIDERS}
    core, optional = (
        {canonicalize_name(each.name) for extra in extras for each in requirements(PACKAGE, extra)}
        for extras in ([""], USERS_EXTRAS)
    )
    faults = []
    # The ROS nodes import what package.xml declares.
    for path in sorted(set(Path(PACKAGE).rglob("*.py")) - set(Path(PACKAGE, "ros").rglob("*.py"))):
        module = ast.parse(path.read_bytes())
        for node in ast.walk(module):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom) and not node.level:
                names = [str(node.module)]
            for name in {name.partition(".")[0] for name in names} - {PACKAGE, *sys.stdlib_module_names}:
                allowed = core if node in module.body else optional
                if allowed.isdisjoint(map(canonicalize_name, providers.get(name, []))):
                    faults.append(f"{path}:{node.lineno} imports {name}, which setup.py does not require")
    sys.exit("\n".join(faults) or None)


def lend(folder: Path) -> None:
    folder.mkdir()
    waiting, seen = requirements(PACKAGE), set()
    while waiting:
        requirement = waiting.pop()
        if requirement in seen:
            continue
        seen.add(requirement)
        for extra in ("", *requirement.extras):
            waiting += requirements(requirement.name, extra)
        installed = distribution(requirement.name)
        for entry in {file.parts[0] for file in installed.files or []} - {"..", "__pycache__"}:
            if not (folder / entry).is_symlink():
                (folder / entry).symlink_to(str(installed.locate_file(entry)))


if __name__ == "__main__":
    check() if sys.argv[1] == "check" else lend(Path(sys.argv[2]))
