"""The methods by name. A method is a function `(task, *, its own options) -> Cost`."""

from collections.abc import Callable
from importlib import import_module

from ..costs import Cost
from ..errors import InputError

Method = Callable[..., Cost]

ENTRY_POINTS = "ioc_imitation.methods"

# Ours are named by module and function, and imported when they are used.
_METHODS: dict[str, Method | tuple[str, str]] = {
    "triangle": ("triangle", "triangle"),
    "triangle-sos": ("sos", "triangle_sos"),
    "hjb-sos": ("sos", "hjb_sos"),
    "bilevel": ("bilevel", "bilevel"),
    "inverse-lqr": ("inverse_lqr", "inverse_lqr"),
    "max-margin": ("max_margin", "max_margin"),
    "apprenticeship": ("apprenticeship", "apprenticeship"),
}


def register_method(name: str, method: Method) -> None:
    """Add a method for this process. A package adds one in the entry points `ioc_imitation.methods`."""
    _METHODS[name] = method


def method_names() -> list[str]:
    from importlib.metadata import entry_points

    return list(dict.fromkeys([*_METHODS, *entry_points(group=ENTRY_POINTS).names]))


def find_method(name: str) -> Method:
    if name in _METHODS:
        found = _METHODS[name]
        return (
            getattr(import_module(f".{found[0]}", __package__), found[1])
            if isinstance(found, tuple)
            else found
        )
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS, name=name):
        return entry.load()
    raise InputError(f"There is no method {name!r}. Choose from: {', '.join(method_names())}.")
