"""Rows as Markdown, and the marked sections of a page."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .measuring import Row


def cell(value: Any) -> str:
    if isinstance(value, float):
        return (
            f"{value:,.0f}"
            if abs(value) >= 100
            else f"{value:.3g}"
            if abs(value) >= 1e-3
            else f"{value:.1e}"
            if value
            else "0"
        )
    return "" if value is None else " ".join(str(value).split()).replace("|", r"\|")


def table(rows: Sequence[Row], columns: Mapping[str, str]) -> str:
    """Return the columns, given as key and heading, that some row has. Failures stand in a last one."""
    shown = {
        key: heading
        for key, heading in {**columns, "failure": "failure"}.items()
        if any(row.get(key) is not None for row in rows)
    }
    rules = ["---" if any(isinstance(row.get(key), str) for row in rows) else "---:" for key in shown]
    lines = [list(shown.values()), rules, *([cell(row.get(key)) for key in shown] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def with_section(page: str, name: str, text: str) -> str:
    """Return the page with `text` between <!-- name --> and <!-- end -->."""
    start = f"<!-- {name} -->\n"
    page, count = re.subn(
        f"{start}.*?<!-- end -->", lambda _: f"{start}{text}\n<!-- end -->", page, flags=re.DOTALL
    )
    if count != 1:
        raise ValueError(f"The page needs one section marked {start.strip()}, and has {count}.")
    return page
