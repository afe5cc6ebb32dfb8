"""Expanding a xacro file without ROS, and without handing its expressions to Python's `eval`."""

import ast
import io
import itertools
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import simpleeval
import xacro
from xacro import substitution_args

from ..errors import InputError
from .packages import Packages

MAX_EXPANSIONS = 50_000

_LOCK = threading.Lock()  # xacro keeps its state in its module


class _Interpreter(simpleeval.EvalWithCompoundTypes):
    """Arithmetic, containers and xacro's functions; no private attribute and no introspection."""

    def _eval_call(self, node: ast.Call) -> Any:
        if isinstance(node.func, ast.Name):
            self.functions[node.func.id] = self.names[node.func.id]
        return super()._eval_call(node)


class _Arguments(dict[str, str]):
    """Remembers the names that the file asks for, so that a misspelt one does not pass for a default."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(
            {
                name: str(each).lower() if isinstance(each, bool) else str(each)
                for name, each in values.items()
            }
        )
        self.asked: set[str] = set()

    def __contains__(self, name: Any) -> bool:
        self.asked.add(name)
        return super().__contains__(name)

    def __getitem__(self, name: str) -> str:
        self.asked.add(name)
        return super().__getitem__(name)


def _evaluate(expression: str, symbols: Any, _: Any = None) -> Any:
    interpreter = _Interpreter()
    interpreter.names, interpreter.functions = symbols, {}
    return interpreter.eval(expression.strip())


def _symbols() -> dict[str, Any]:
    """Return xacro's own names, without those that lead from a value to Python's internals."""
    symbols = dict(xacro.create_global_symbols())
    for name in ("vars", "type", "repr"):
        dict.pop(symbols["python"], name, None)  # a sourced ROS may put an older xacro first, without vars
    # simpleeval refuses any namespace that holds the built-in itself.
    symbols["python"]["isinstance"] = lambda value, kinds: isinstance(value, kinds)
    return symbols


@contextmanager
def _swapped(module: Any, **replacements: Any) -> Iterator[None]:
    before = {name: getattr(module, name) for name in replacements}
    vars(module).update(replacements)
    try:
        yield
    finally:
        vars(module).update(before)


def expand(path: Path, arguments: Mapping[str, str], packages: Packages) -> str:
    """Return the plain XML that a xacro file stands for."""
    calls, call_macro, absolute = itertools.count(), xacro.handle_macro_call, xacro.abs_filename_spec

    def find(name: str) -> str:
        """A package that is absent matters only if xacro opens a file in it, not for a mesh or a plugin."""
        return str(packages.find(name) or f"package://{name}")

    def locate(file: str) -> str:
        if absent := re.match("package://([^/]*)", file):
            raise InputError(
                f"The package {absent[1]!r} was not found. Give the folder that holds it with --package-path."
            )
        return str(absolute(file))

    def counted(*call: Any) -> Any:
        if next(calls) > MAX_EXPANSIONS:
            raise InputError(
                f"It expands past the limit of {MAX_EXPANSIONS:,} elements. Look for a recursive macro."
            )
        return call_macro(*call)

    def substitute(text: str, context: dict[str, Any]) -> str:
        functions = {
            "arg": lambda name: substitution_args.convert_value(context["arg"][name], "auto"),
            "find": find,
            "env": substitution_args._eval_env,
            "optenv": substitution_args._eval_optenv,
        }
        values = {name: functions["arg"](name) for name in context["arg"]}  # type: ignore[operator]
        return str(
            _evaluate(text, {**xacro._global_symbols, **values, **functions, "true": True, "false": False})
        )

    given = _Arguments(arguments)
    declared: dict[str, str] = {}
    try:
        with (
            _LOCK,
            _swapped(xacro, safe_eval=_evaluate, handle_macro_call=counted, abs_filename_spec=locate),
            _swapped(substitution_args, _eval_find=find, _eval=substitute),
            _swapped(xacro, _global_symbols=_symbols()),
            redirect_stderr(io.StringIO()),
        ):
            xacro.init_stacks(str(path))
            document = xacro.parse(io.BytesIO(path.read_bytes().lstrip()))
            declared = {
                tag.getAttribute("name"): tag.getAttribute("default")
                for tag in document.getElementsByTagName("xacro:arg")
            }
            # The robot's name is expanded before the defaults below it are read.
            for name in re.findall(r"\$\(arg (\w+)\)", document.documentElement.getAttribute("name")):
                if declared.get(name) and "$" not in declared[name]:
                    given.setdefault(name, declared[name])
            xacro.process_doc(document, mappings=given)
    except Exception as error:  # an expression can fail in any way
        cause: Any = error
        while getattr(cause, "exc", None) is not None:
            cause = cause.exc
        if isinstance(cause, InputError):
            raise cause from None
        said = " ".join(str(error).split())[:400]
        plain = [(name, given.get(name, default)) for name, default in declared.items()]
        names = ", ".join([f"{name}:={value}" for name, value in plain if "$" not in value][:6])
        advice = (
            f"Set its arguments with --xacro-arg NAME:=VALUE; among them are {names}."
            if names
            else "Mend the file, or set its arguments with --xacro-arg NAME:=VALUE."
        )
        raise InputError(f"xacro cannot expand it: {said}. {advice}") from error
    for name in set(arguments) - given.asked:
        known = ", ".join(sorted(given.asked)) or "none"
        raise InputError(f"It takes no argument {name!r}. Its arguments are: {known}.")
    return str(document.toxml())
