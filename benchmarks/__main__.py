"""Run parts of the benchmark, print their tables as Markdown, and save their rows as JSON."""

import argparse
import os
import platform
import sys
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from ioc_imitation.files import write_text

from .measuring import ROOT, Row, data_folder, to_json
from .tables import cell, with_section

PARTS = (
    "targets",
    "scaling",
    "commands",
    "search",
    "body",
    "sizes",
    "kinesthetic",
    "reading",
    "sum_of_squares",
    "safety",
    "feedback",
    "skills",
    "methods",
)
PAGES = dict.fromkeys(PARTS, ROOT / "docs/benchmarks.md") | {"methods": ROOT / "docs/methods.md"}


def hardware() -> Row:
    import joblib
    import psutil

    about = Path("/proc/cpuinfo")
    lines = about.read_text().splitlines() if about.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "processor": models[0] if models else platform.machine(),
        "cores": joblib.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "system": platform.system(),
        "python": platform.python_version(),
        "libraries": {name: version(name) for name in ("numpy", "scipy", "casadi", "clarabel", "cvxpy")},
    }


def run_part(name: str, out: Path) -> tuple[str, bool]:
    """Return a part's Markdown, and whether all in it ran."""
    part, machine, began, rows = import_module(f".{name}", __package__), hardware(), time.perf_counter(), []
    for row in part.run():
        rows.append(row)
        brief = (f"{key} {cell(value)}" for key, value in row.items() if isinstance(value, str | int | float))
        print(f"{name}: {', '.join(brief)}", file=sys.stderr, flush=True)
    seconds = time.perf_counter() - began
    write_text(
        out / f"{name}.json", to_json({"hardware": machine, "seconds": seconds, "rows": rows}, indent=1)
    )
    note = "Measured on {processor}, {cores} cores, {memory_gb} GB, {system}, Python {python}".format(
        **machine
    )
    text = f"{part.markdown(rows).strip()}\n\n{note}; the part took {seconds:.0f} s."
    return text, not any(row.get("failure") for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument("--write", action="store_true", help="also put each table in the docs")
    parser.add_argument(
        "--out",
        type=Path,
        default=ROOT / "build/benchmarks",
        metavar="DIR",
        help="for PART.json (default: build/benchmarks)",
    )
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"There is no part {min(unknown)!r}. Choose from: {', '.join(PARTS)}.")
    if not ((data := data_folder()) and data.is_dir()):
        if data or arguments.write:
            parser.error("IOC_IMITATION_DATA does not name the folder of public recordings. Set it.")
        print("Without IOC_IMITATION_DATA, the rows on real robots are left out.", file=sys.stderr)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    status = 0
    for name in arguments.parts or PARTS:
        text, whole = run_part(name, arguments.out)
        print(f"## {name}\n\n{text}\n", flush=True)
        if arguments.write:
            write_text(PAGES[name], with_section(PAGES[name].read_text("utf-8"), name, text))
        status |= not whole
    return status


if __name__ == "__main__":
    sys.exit(main())
