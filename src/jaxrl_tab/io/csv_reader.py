"""From the bytes of a CSV file to a table of outcomes.

pandas reads a regular file at full speed. A file with anything irregular in it (ragged rows,
numbers with formats, a fault) is read row by row, where every cell has a line number.
"""

import csv
import dataclasses
import functools
import inspect
import io
import itertools
import mmap
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxrl_tab.errors import InputError, ModelError
from jaxrl_tab.io import cells
from jaxrl_tab.io.table import (
    IDS,
    NUMBERS,
    POSITIONS,
    REQUIRED,
    Column,
    Table,
    find_columns,
    meanings,
)

_DELIMITERS = ",;\t| "
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_PLAIN_LINE = re.compile('[^"\N{REPLACEMENT CHARACTER}]*\n')
_HEADER_SEARCH_LINES = 1000
_SAMPLE_ROWS = 200
_WIDEST_FIXED_CELL = 64
_SCAN_BYTES = 1 << 16

Data = bytes | mmap.mmap


@dataclasses.dataclass(frozen=True)
class _File:
    """UTF-8 text whose header has been found."""

    data: Data
    delimiter: str
    header: list[str]
    header_line: int
    body: int  # The offset of the first byte below the header.
    columns: dict[str, int]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The line number and the cells of each row that holds an outcome."""
        lines = (match[0].decode() for match in _LINE.finditer(self.data, self.body))
        # The reader asks for a line beyond the last before it gives a row only inside a quote.
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        width, line = len(self.header), self.header_line + 1
        try:
            for row in reader:
                if inspect.getgeneratorstate(lines) == inspect.GEN_CLOSED:
                    raise csv.Error("the file ends inside it")
                if len(row) > width and "".join(row[width:]).strip():
                    raise ModelError(
                        f"line {line}: the row has {len(row)} cells and the header has {width}; "
                        f"a cell that contains {self.delimiter!r} needs quotes"
                    )
                if self._is_outcome(row):
                    yield line, row + [""] * (width - len(row))
                line = self.header_line + reader.line_num + 1
        except csv.Error as cause:
            raise ModelError(f"line {line}: a quote is never closed ({cause})") from None

    def _is_outcome(self, row: list[str]) -> bool:
        """False for an empty row, a comment, a code fence and a repeat of the header."""
        if "".join(row[1:]).strip():
            return row[1:] != self.header[1:]
        return "".join(row).strip()[:1] not in ("", "#", "`")

    def has_plain_top(self) -> bool:
        """Whether pandas, too, would find the body on the line below the header."""
        lines = itertools.islice(_LINE.finditer(self.data), self.header_line)
        *title, header = (x[0].decode("utf-8-sig", "replace") for x in lines)
        # A quote that the header leaves open would take in the next line.
        rows = csv.reader([header, "next"], delimiter=self.delimiter, skipinitialspace=True)
        is_closed = len(header) < csv.field_size_limit() - 4 and len(list(rows)) == 2
        return is_closed and all(map(_PLAIN_LINE.fullmatch, title))

    def where(self, row: int) -> str:
        """The line of an outcome."""
        return f"line {next(itertools.islice(self.rows(), row, None))[0]}"


def read_table(data: Data, path: Path | None, decimal: str | None) -> Table:
    """The table in `data`, which is UTF-8. `path`, if given, is a file with the same bytes."""
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
    if (nul := data.find(b"\0")) >= 0:
        raise not_text(data, nul, "UTF-8")
    file = _find_header(data)
    return (
        _read_regular(file, path, decimal)
        or _read_tidied(file, decimal)
        or _read_by_row(file, decimal)
    )


def not_text(data: Data, offset: int, encoding: str) -> ModelError:
    """The error for a byte that is no part of a text."""
    return ModelError(
        f"line {len(data[: offset + 1].splitlines())}: the byte {data[offset]:#04x} is not "
        f"{encoding} text; save the file as CSV in UTF-8, or name its encoding, such as cp1252 or "
        "utf-16, with encoding="
    )


def _find_header(data: Data) -> _File:
    """The first line that names the columns; whatever stands above it is a title."""
    best: tuple[int, int, list[str]] = (0, 0, [])
    for line, match in enumerate(itertools.islice(_LINE.finditer(data), _HEADER_SEARCH_LINES), 1):
        text = match[0][: csv.field_size_limit()].decode("utf-8-sig", "replace").rstrip("\r\n")
        for delimiter in _DELIMITERS:
            header = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            known = len(set(REQUIRED).intersection(meanings(header)))
            # A sentence about the columns is no header, so spaces must part our names alone.
            if delimiter == " " and (None in meanings(text.split()) or re.search("[,;|]", text)):
                continue
            if known == len(REQUIRED):
                columns = find_columns(header, f"line {line}")
                return _File(data, delimiter, header, line, match.end(), columns)
            if known > best[0]:
                best = known, line, header
    if best[0]:
        find_columns(best[2], f"line {best[1]}")
    if not re.search(rb"[^\s\xef\xbb\xbf]", data):
        raise ModelError("the file is empty")
    raise ModelError(f"line 1: there is no header with the columns {', '.join(REQUIRED)}")


def _read_regular(file: _File, path: Path | None, decimal: str | None) -> Table | None:
    """The table as pandas reads it, or `None` if that might differ from a reading by row."""
    sample = [row for _, row in itertools.islice(file.rows(), _SAMPLE_ROWS)]
    if not sample or any(len(row) > len(file.header) for row in sample):
        return None
    numbers = (row[file.columns[name]] for row in sample for name in NUMBERS)
    decimal = decimal or next(filter(None, map(cells.decimal_mark, numbers)), None)
    if decimal == file.delimiter:
        return None
    # Only a path lets pandas read on every core.
    source = path if path and file.has_plain_top() else file.data[file.body :]
    ids = [file.columns[name] for name in IDS if name in file.columns]
    # Without a known decimal mark, 1.234 is a sure number only where commas part the cells.
    kinds = dict.fromkeys(NUMBERS, "if" if decimal or file.delimiter == "," else "i")
    kinds |= {"terminated": "bifO"} | dict.fromkeys(POSITIONS, "i")
    # The first rows suggest the fast types of the ids, and Python strings hold any id.
    for dtypes in (_fixed_widths(file, sample), dict.fromkeys(ids, "O")):
        if (frame := _read_frame(file, source, dtypes, decimal or ".")) is None:
            return None
        columns = {name: frame[i].to_numpy() for name, i in file.columns.items()}
        if any(x.dtype.kind not in kinds[name] for name, x in columns.items() if name in kinds):
            return None
        if all(_is_faithful(frame[i].to_numpy(), dtypes.get(i)) for i in ids):
            return Table(_trimmed(columns), file.where, decimal or ".")
    return None


def _read_tidied(file: _File, decimal: str | None) -> Table | None:
    """Likewise once comments, and the bare separators that a spreadsheet saves, are blank lines."""
    if file.data.find(b'"', file.body) >= 0:  # Inside quotes such a line would be part of a cell.
        return None
    separator = re.escape(file.delimiter)
    no_outcome = rf"\n(?:#[^{separator}\r\n]*|{separator}){separator}*(?=[\r\n]|\Z)"
    body, blanked = re.subn(no_outcome.encode(), b"\n", file.data[file.body - 1 :])
    if not blanked:
        return None
    tidied = dataclasses.replace(file, data=file.data[: file.body - 1] + body)
    return _read_regular(tidied, None, decimal)


def _read_frame(
    file: _File, source: Path | bytes, dtypes: dict[int, str], decimal: str
) -> pd.DataFrame | None:
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                source if isinstance(source, Path) else io.BytesIO(source),
                sep=file.delimiter,
                decimal=decimal,
                header=0 if isinstance(source, Path) else None,
                skiprows=file.header_line - 1 if isinstance(source, Path) else 0,
                names=range(len(file.header)),
                dtype=dtypes or None,  # type: ignore[arg-type]
                na_filter=False,
                skipinitialspace=True,
                compression=None,
            )
    except (ValueError, OverflowError):
        return None


def _fixed_widths(file: _File, sample: list[list[str]]) -> dict[int, str]:
    """The dtypes of the id columns that must stay text, since they are not all plain integers."""
    has_padded = functools.cache(lambda: _has_padded_number(file))
    dtypes: dict[int, str] = {}
    for names in (("state", "next_state"), ("action",), ("model",)):
        positions = [file.columns[name] for name in names if name in file.columns]
        texts = [row[i] for row in sample for i in positions]
        if texts and (not all(x.strip().lstrip("-").isdigit() for x in texts) or has_padded()):
            width = 8 * ((max(len(text.encode()) for text in texts) + 4) // 8 + 1)
            dtypes |= dict.fromkeys(positions, f"S{width}" if width <= _WIDEST_FIXED_CELL else "O")
    return dtypes


def _has_padded_number(file: _File) -> bool:
    """Whether some cell starts like 007, which pandas would read as 7."""
    data = np.frombuffer(file.data, np.uint8)
    for start in range(file.body - 1, len(data), _SCAN_BYTES):
        text = data[start : start + _SCAN_BYTES + 2]
        starts_cell = text[:-2] <= ord(",")  # White space and quotes are among these.
        if file.delimiter > ",":
            starts_cell |= text[:-2] == ord(file.delimiter)
        digits = text - ord("0")
        starts_cell &= (digits[2:] < 10).view(np.uint8) > digits[1:-1]  # A 0, and then a digit.
        if starts_cell.any():
            return True
    return False


def _is_faithful(ids: Column, asked: str | None) -> bool:
    """Whether inferred ids are all integers, and no fixed-width id may have been cut."""
    if ids.dtype.kind == "S":
        return not np.ascontiguousarray(ids).view(np.uint8)[ids.itemsize - 1 :: ids.itemsize].any()
    return ids.dtype.kind == "i" or asked == "O"


def _trimmed(columns: dict[str, Column]) -> dict[str, Column]:
    """The columns, with fixed-width text cut to the 8-byte words that are in use."""

    def trim(column: Column) -> Column:
        words = np.ascontiguousarray(column).view(np.uint64).reshape(len(column), -1)
        used = next((k for k in range(words.shape[1], 1, -1) if words[:, k - 1].any()), 1)
        return column.astype(f"S{8 * used}", copy=False)

    return {name: trim(x) if x.dtype.kind == "S" else x for name, x in columns.items()}


def _read_by_row(file: _File, decimal: str | None) -> Table:
    lines: list[int] = []
    texts: dict[str, list[str]] = {name: [] for name in file.columns}
    seen: dict[str, str] = {}  # One object for each distinct text keeps a long file small.
    for line, row in file.rows():
        lines.append(line)
        for name, position in file.columns.items():
            texts[name].append(seen.setdefault(row[position], row[position]))
    reason = ""
    if decimal is None:
        decimal, reason = _infer_decimal(file, lines, [texts[name] for name in NUMBERS])
    columns = {name: np.array(column, object) for name, column in texts.items()}
    return Table(columns, lambda row: f"line {lines[row]}", decimal, reason)


def _infer_decimal(file: _File, lines: list[int], numbers: Sequence[list[str]]) -> tuple[str, str]:
    """The decimal mark, and the words that say how we know it."""
    doubtful = None
    for line, *texts in zip(lines, *numbers, strict=True):
        for text in texts:
            if mark := cells.decimal_mark(text):
                return mark, f", which line {line} has in {text!r}"
            in_doubt = "," in text or ("." in text and file.delimiter != ",")
            if in_doubt and not doubtful and cells.number(text, ".") is not None:
                doubtful = line, text
    if doubtful:
        line, text = doubtful
        raise ModelError(
            f"line {line}: {text!r} is ambiguous: it is {cells.number(text, '.'):g} with a decimal "
            f"point and {cells.number(text, ','):g} with a decimal comma, and no other number "
            "tells which; pass decimal='.' or decimal=','"
        )
    return ".", ""
