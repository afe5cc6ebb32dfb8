"""Excel workbooks, whose sheets are read as the text tables that they show."""

import csv
import io
import warnings
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import openpyxl

from ..errors import InputError
from ..systems import System
from .columns import choose_columns
from .options import ReadOptions
from .samples import choose_episodes, limit_bytes, listing, parsing
from .text import TextTable

MAX_WORKBOOK_BYTES = 200_000_000


def sheet_table(path: Path, system: System, options: ReadOptions) -> TextTable:
    """Return the one sheet that holds the joints, or the one whose number `episodes` gives."""
    texts = {}
    with parsing("Excel workbook", "Save it again as .xlsx or as CSV"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of styles and extensions that the library does not know
        with zipfile.ZipFile(path) as archive:
            limit_bytes(sum(member.file_size for member in archive.infolist()), MAX_WORKBOOK_BYTES)
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for number in choose_episodes(range(len(book.worksheets)), options.episode_numbers):
                sheet, text = book.worksheets[number], io.StringIO()
                sheet.reset_dimensions()  # the stated ones may be wrong, or span a million empty rows
                rows = list(sheet.values)
                width = max((len(row) for row in rows[:200]), default=0)
                csv.writer(text, delimiter=";").writerows(
                    row and [*row, *[""] * (width - len(row))] for row in rows
                )
                texts[f"{number} ({sheet.title})"] = text.getvalue()
    fitting = {}
    for name, content in texts.items():
        with suppress(InputError):
            table = TextTable(content)
            if choose_columns(table.labels, system, options.patterns)[0]:
                fitting[name] = table
    if len(fitting) > 1:
        raise InputError(
            f"The motion could be in the sheets {listing(fitting)}. Choose one, as in --episodes 0."
        )
    return next(iter(fitting.values()), None) or TextTable(max(texts.values(), key=len, default=""))
