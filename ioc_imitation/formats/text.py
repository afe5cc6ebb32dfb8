"""Text tables, with any common separator, decimal mark and preamble."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .clocks import is_date_time
from .labels import MISSING, is_clock, is_unit, split_unit
from .samples import MAX_COLUMNS, limit_samples
from .tables import Table

MAX_LINE = 1_000_000
_PREAMBLE_LINES = 200
_BLOCK_CELLS = 50_000
_LONG = 4_000_000
_SWITCH = {"true": 1.0, "false": 0.0, "open": 1.0, "opened": 1.0, "close": 0.0, "closed": 0.0}
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_COORDINATE = re.compile(r"^/jointset/[^/]+/([^/]+)(?:/value$)?")  # OpenSim's states
_IN_DEGREES = re.compile(r"\W*inDegrees\s*=\s*yes|Angles are in degrees", re.IGNORECASE)  # OpenSim
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # not a spreadsheet's #DIV/0!
_THOUSANDS = re.compile(r"\s*[+-]?[1-9]\d{0,2}([.,]\d{3})+\s*")


def number(cell: str) -> float:
    """Read a cell with either decimal mark; an empty one is NaN."""
    text = cell.strip().replace(",", ".").replace("\N{MINUS SIGN}", "-")
    if "_" in text:
        raise ValueError(cell)
    return np.nan if text.lower() in MISSING else float(text)


def is_number(cell: str) -> bool:
    try:
        return not np.isnan(number(cell)) or "nan" in cell.lower()
    except ValueError:
        return False


def read_text(path: Path) -> str:
    from bs4.dammit import UnicodeDammit

    with open(path, "rb") as file:
        limit_samples(sum(part.count(b"\n") for part in iter(lambda: file.read(1 << 20), b"")) - 1)
    return (
        UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""
    )


def _lines(text: str, separator: str) -> Iterator[str]:
    for found in _LINE.finditer(text):
        if "\0" in (line := found[0]) or len(line) > MAX_LINE:
            raise InputError(
                "It is not text in lines. Save it as CSV, or give a .bag, .db3, .mcap, .parquet, .hdf5, "
                ".xlsx, .npz or .mat file."
            )
        yield line.replace("\t", " ").strip() if separator == " " else line


def split_rows(
    text: str, separator: str, skip: int = 0, most: int | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each row that is not blank."""
    lines = islice(_lines(text, separator), skip, most)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=most is None)
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield skip + reader.line_num, cells
    except csv.Error as error:
        if most is None:
            raise InputError(
                f"Line {skip + reader.line_num} is broken ({error}). Check the quotes up to there."
            ) from error


def _labels(words: list[list[str]]) -> list[str]:
    """Return the labels in the last one or two rows of words, of which the second may hold their units."""
    names, labels = words[0], words[-1]
    mostly_units = 2 * sum(map(is_unit, labels)) > sum(map(bool, labels))
    clock_above = any(map(is_clock, names)) and not any(map(is_clock, labels)) and len(names) == len(labels)
    if len(words) == 2 and (mostly_units or clock_above):
        units = [unit.strip("[]()-") for unit in labels] + [""] * len(names)
        labels = [
            f"{name} [{unit}]" if unit and not split_unit(name)[1] else name
            for name, unit in zip(names, units, strict=False)
        ]
    while not labels[-1]:
        labels = labels[:-1]
    return labels


class TextTable(Table):
    """Rows under a header, read in blocks so that only the chosen columns are kept.

    Without a header, the columns are labelled 1, 2, ...
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self.notes = []
        self.lines = np.zeros(0, int)
        # Spaces also pad the other separators, so they count only when nothing else does.
        headers = [each for mark in ",;\t|" for each in self._headers(mark)] or list(self._headers(" "))
        self.headerless = not headers
        if not (headers := headers or [each for mark in ",;\t| " for each in self._first_numbers(mark)]):
            raise InputError("It has no rows of numbers. Give a table with a header such as time,q1,q2.")
        self.labels, self._separator, self._start = max(headers, key=lambda header: len(header[0]))
        self.labels = [_COORDINATE.sub(r"\1", label) for label in self.labels]
        if len(self.labels) > MAX_COLUMNS:
            raise InputError(
                f"It has more than the limit of {MAX_COLUMNS:,} columns. Export the joints alone."
            )
        if any(_IN_DEGREES.match(line) for line in islice(_lines(text, ","), self._start)):
            self.angle_unit = "deg"

    def _first_numbers(self, separator: str) -> Iterator[tuple[list[str], str, int]]:
        """Yield what `_headers` would, for a file with nothing or only a title above its numbers."""
        rows = [
            (line, cells[: -1 if not cells[-1].strip() else None])
            for line, cells in split_rows(self._text, separator, most=_PREAMBLE_LINES)
            if any(map(is_number, cells)) and not _COMMENT.match(cells[0])
        ]
        plain = (cells for _, cells in rows if all(is_number(cell) or is_date_time(cell) for cell in cells))
        if width := max(map(len, plain), default=0):
            line, cells = next(row for row in rows if len(row[1]) >= width)
            # Columns without names get the header 0, 1, ... from pandas.
            counted = cells == [str(count) for count in range(width)]
            yield [str(count + 1) for count in range(width)], separator, line - (not counted)

    def _headers(self, separator: str) -> Iterator[tuple[list[str], str, int]]:
        """Yield each row of words that stands over numbers, and the line that those start after."""
        words: list[list[str]] = []
        start = 0
        for line, cells in split_rows(self._text, separator, most=_PREAMBLE_LINES):
            cells = [cell.strip() for cell in cells]
            if not any(is_number(cell) or is_date_time(cell) for cell in cells):
                if separator == " " and cells[0] in "#%":
                    del cells[0]
                if sum(map(bool, cells)) > 1:
                    words, start = [*words[-1:], cells], line
            elif words and not _COMMENT.match(cells[0]):
                labels = _labels(words)
                if len(cells) > 1:
                    yield labels, separator, start
                if len(cells) >= len(labels) > 2:
                    return
                words = []

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each row under the header, without comments."""
        return (
            row
            for row in split_rows(self._text, self._separator, self._start)
            if not _COMMENT.match(row[1][0])
        )

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}"

    def _full_rows(self) -> Iterator[tuple[int, list[str]]]:
        width, rows = len(self.labels), self.rows()
        for line, cells in rows:
            if len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip()):
                yield line, cells
            elif len(cells) < width and next(rows, None) is None:
                self.notes.append(f"Line {line}, the last, is incomplete and was left out.")
            else:
                raise InputError(
                    f"Line {line} has {len(cells)} cells under a header of {width}. Mend or remove it; "
                    "with decimal commas, separate the columns by semicolons."
                )

    def read(self, clocks: Sequence[int], columns: Sequence[int]) -> tuple[list[Any], list[np.ndarray]]:
        """Return the text of the columns `clocks` and the numbers of `columns`, with NaN for empty cells."""
        if len(self._text) > _LONG and (read := self._read_plain(clocks, columns)):
            return read
        stamps: list[list[str]] = [[] for _ in clocks]
        parts: list[list[np.ndarray]] = [[] for _ in columns]
        lines: list[int] = []
        marks: dict[str, str | None] = {}
        rows = self._full_rows()
        while block := list(islice(rows, _BLOCK_CELLS // len(self.labels))):
            numbers, cells = zip(*block, strict=True)
            by_column = list(zip(*cells, strict=False))
            lines += numbers
            limit_samples(len(lines))
            for column, kept in zip(clocks, stamps, strict=True):
                kept += by_column[column]
                if not is_date_time(kept[0]):
                    self._is_plain(by_column[column], numbers, marks)
            for column, part in zip(columns, parts, strict=True):
                plain = self._is_plain(by_column[column], numbers, marks)
                part.append(self._numbers(by_column[column], numbers, self.labels[column], plain))
        if not lines:
            raise InputError("It has no complete row under its header. Record a whole motion.")
        for doubt in filter(None, marks.values()) if len(marks) == 2 else ():
            raise InputError(
                f"{doubt}, where other numbers use another mark. Write them with one decimal mark and no "
                "thousands separator."
            )
        self.lines = np.array(lines)
        return stamps, [np.concatenate(parts.pop(0)) for _ in columns]

    def _read_plain(
        self, clocks: Sequence[int], columns: Sequence[int]
    ) -> tuple[list[Any], list[np.ndarray]] | None:
        """Do as `read` does with Arrow, many times as fast, if every line is a row of plain numbers."""
        import pyarrow
        from pyarrow import csv as arrow

        types = dict.fromkeys(map(str, columns), pyarrow.float64()) | dict.fromkeys(
            map(str, clocks), pyarrow.string()
        )
        start, parts = sum(map(len, islice(_lines(self._text, ","), self._start))), []
        if any(self._text.find(mark, start) >= 0 for mark in '"#\0') or set(clocks) & set(columns):
            return None
        try:
            while start < len(self._text):
                end = self._text.find("\n", start + 4 * _LONG) + 1 or len(self._text)
                parts.append(
                    arrow.read_csv(
                        pyarrow.py_buffer(self._text[start:end].encode()),
                        arrow.ReadOptions(
                            column_names=list(map(str, range(len(self.labels)))), use_threads=False
                        ),
                        arrow.ParseOptions(
                            delimiter=self._separator, quote_char=False, ignore_empty_lines=False
                        ),
                        arrow.ConvertOptions(
                            column_types=types, include_columns=list(types), null_values=[""]
                        ),
                    )
                )
                start = end
        except pyarrow.ArrowInvalid:
            return None
        table = pyarrow.concat_tables(parts)
        limit_samples(len(table))
        self.lines = self._start + 1 + np.arange(len(table))
        return [table[str(c)].to_pylist() for c in clocks], [table[str(c)].to_numpy() for c in columns]

    @staticmethod
    def _is_plain(cells: Sequence[str], lines: Sequence[int], marks: dict[str, str | None]) -> bool:
        """Say whether `float` can read the cells.

        `marks` collects each mark seen, with a cell such as 1,234 until another shows it to be decimal.
        """
        text = "".join(cells)
        for mark in ".,":
            if marks.get(mark, "") is not None and mark in text:
                rows = [row for row, cell in enumerate(cells) if mark in cell]
                doubtful = all(_THOUSANDS.fullmatch(cells[row]) for row in rows)
                marks[mark] = f"Line {lines[rows[0]]} has {cells[rows[0]]!r}" if doubtful else None
        return "," not in text and "_" not in text

    @staticmethod
    def _numbers(cells: Sequence[str], lines: Sequence[int], label: str, plain: bool) -> np.ndarray:
        try:
            return np.fromiter(map(float if plain else number, cells), float, len(cells))
        except ValueError:
            values = np.empty(len(cells))
        for row, cell in enumerate(cells):
            try:
                word = cell.strip().lower()
                values[row] = _SWITCH[word] if word in _SWITCH and "grip" in label.lower() else number(cell)
            except ValueError as error:
                raise InputError(
                    f"Line {lines[row]} has {cell[:40]!r} under {label!r}, which is no number. "
                    "Mend or remove that row."
                ) from error
        return values
