"""Which methods take which options."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

from ..errors import InputError
from .methods import find_method, method_names


def takes(method: str, option: str) -> bool:
    parameters = inspect.signature(find_method(method)).parameters
    return option in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def check_options(methods: Collection[str], options: Mapping[str, Any]) -> None:
    """Refuse an option that none of these methods takes, naming those that do. None is no option."""
    for option, value in options.items():
        if value is not None and not any(takes(method, option) for method in methods):
            others = " or ".join(method for method in method_names() if takes(method, option))
            if not others:
                raise InputError(f"No method has the option {option}. Leave it out.")
            flag = {"effort": "minimise"}.get(option, option.replace("_", "-"))
            raise InputError(
                f"--{flag} (`{option}`) is an option of {others} only. Choose such a method, or leave it out."
            )
