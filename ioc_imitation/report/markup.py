"""HTML in which every plain string is text. Only `tag` makes markup."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

LONG_TABLE = 45
"""A table of more rows scrolls."""


class Html(str):
    """Markup that needs no further escaping."""


def join(*children: Any) -> Html:
    """Join strings, markup and iterables of them, leaving out None."""

    def render(child: Any) -> str:
        if isinstance(child, str):
            return child if isinstance(child, Html) else escape(child)
        return "" if child is None else join(*child)

    return Html("".join(map(render, children)))


def tag(name: str, *children: Any, **attributes: Any) -> Html:
    """Return an element. `name` may end in classes, as in "p.note"; `_` in an attribute's name means `-`."""
    element, *classes = name.split(".")
    given = attributes | {"class": " ".join(classes).strip() or None}
    written = "".join(
        f' {key.replace("_", "-")}="{escape(str(value))}"'
        for key, value in given.items()
        if value is not None
    )
    return Html(f"<{element}{written}>{join(*children)}</{element}>")


def number(value: float | None, digits: int = 3) -> str:
    """Write a number for a person, with a dash for none."""
    if value is None:
        return "\N{EN DASH}"
    rounded = float(f"{value:.{digits}g}") + 0.0
    return f"{rounded:g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def table(heads: Sequence[str], rows: Iterable[Sequence[Any] | str]) -> Html:
    """Return a table. A row that is a string is a heading.

    A head that starts with ">" is over numbers, and one with "~" over what a narrow screen leaves out.
    """
    kinds = [".number" * (">" in head[:2]) + ".extra" * head.startswith("~") for head in heads]

    def row(cells: Sequence[Any] | str) -> Html:
        if isinstance(cells, str):
            return tag("tr.group", tag("th", cells, colspan=len(heads)))
        return tag("tr", (tag(f"td{kind}", cell) for kind, cell in zip(kinds, cells, strict=True)))

    head = tag("tr", (tag(f"th{kind}", each.lstrip("~>")) for kind, each in zip(kinds, heads, strict=True)))
    body = [*map(row, rows)]
    return tag(
        "div.table" + ".long" * (len(body) > LONG_TABLE), tag("table", tag("thead", head), tag("tbody", body))
    )


def bar(share: float, kind: str = "expert") -> Html:
    """Return a bar that fills a share of its cell."""
    return tag(f"div.bar.{kind}", style=f"width:{100 * min(max(share, 0), 1):.1f}%")


def definitions(sentences: Mapping[str, str]) -> Html:
    """Return a verdict's sentences under their headings."""
    return tag("dl.verdict", ([tag("dt", heading), tag("dd", text)] for heading, text in sentences.items()))


def frame(page: str, title: str) -> Html:
    """Return a scene's page in a frame that can reach nothing outside it."""
    return tag("iframe", srcdoc=page, sandbox="allow-scripts", title=title)


def note(*children: Any) -> Html:
    return tag("p.note", *children)


def bullets(items: Iterable[Any]) -> Html | None:
    entries = [tag("li", each) for each in items]
    return tag("ul", entries) if entries else None
