"""From the ids in a table to indices and labels.

Whole numbers come first, by value, and then words by first appearance. Each distinct id is
looked at once, so that a long table costs little more than hashing its cells.
"""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from jaxrl_tab.io import cells
from jaxrl_tab.io.table import Column, Table

_WHOLE = re.compile(r"[+-]?(0|[1-9]\d{0,99})", re.ASCII)
_PADDED = re.compile(r"0\d{1,99}", re.ASCII)
_DECIMAL = re.compile(r"[+-]?(0|[1-9]\d{0,99})\.\d{1,99}([eE][+-]\d{1,3})?", re.ASCII)
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)

Names = Sequence[Hashable]


def indexed(table: Table, *names: str) -> tuple[list[Column], Names]:
    """The named columns, which share their ids, as indices; and the label of each index."""
    columns = [table.columns[name] for name in names]
    positioned = all(f"{name}_position" in table.columns for name in names)
    if not positioned and all(column.dtype.kind == "i" for column in columns):
        return _by_value(columns)
    # Row by row, so that first appearance is the order in which one reads the table.
    common = None if len({column.dtype.kind for column in columns}) == 1 else object
    ids = np.stack(columns, 1, dtype=common).ravel()
    try:
        codes, distinct = _factorize(ids)
    except TypeError:
        at = next((i for i, cell in enumerate(ids) if not isinstance(cell, Hashable)), 0)
        cause = f"the {names[at % len(names)]} is {ids[at]!r}, which is not hashable; use a tuple"
        raise table.fault(at // len(names), cause) from None
    labels = _labels(distinct, table.decimal)
    if None in labels:
        row, column = divmod(int(np.argmax(codes == labels.index(None))), len(names))
        raise table.fault(row, f"the {names[column]} is empty")
    ordered: list[Hashable] = list(dict.fromkeys(labels))
    if positioned:
        positions = np.stack([table.numbers(f"{name}_position") for name in names], 1).ravel()
        first = positions[_first_rows(codes, len(labels))]
        ordered = list(dict.fromkeys(labels[i] for i in np.argsort(first, kind="stable")))
    else:
        ordered = _whole_numbers_first(ordered)
    if ordered != labels:
        index = {label: i for i, label in enumerate(ordered)}
        codes = np.array([index[label] for label in labels])[codes]
    indices = list(codes.reshape(-1, len(names)).T)
    if len(names) == 2 and not positioned:
        _refuse_twins(table, indices[0], indices[1], ordered)
    return indices, _compact(ordered)


def _by_value(columns: list[Column]) -> tuple[list[Column], Names]:
    low, high = min(int(x.min()) for x in columns), max(int(x.max()) for x in columns)
    if high - low > 8 * len(columns[0]):
        codes, values = pd.factorize(np.concatenate(columns), sort=True)
        return np.split(codes, len(columns)), _compact(values.tolist())
    offsets = [x.astype(np.int64, copy=False) - low if low else x for x in columns]
    present = np.zeros(high - low + 1, bool)
    for column in offsets:
        present[column] = True
        if present.all():
            return offsets, range(low, high + 1)
    index = np.cumsum(present, dtype=np.int32) - 1
    return [index[column] for column in offsets], tuple((np.flatnonzero(present) + low).tolist())


def _compact(labels: list[Hashable]) -> Names:
    first = labels[0]
    if type(first) is int and labels == list(run := range(first, first + len(labels))):
        return run
    return tuple(labels)


def _first_rows(codes: Column, count: int) -> Column:
    first = np.empty(count, np.intp)
    first[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
    return first


def _factorize(column: Column) -> tuple[Column, list[Any]]:
    """A code for each cell, and the distinct cells in order of first appearance."""
    if column.dtype.kind != "S":
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        return codes, distinct.tolist()
    # Fixed-width UTF-8 is hashed eight bytes at a time, without a Python object for each cell.
    words = column.view(np.uint64).reshape(len(column), -1)
    hashes = words[:, 0]
    for part in words.T[1:]:
        hashes = hashes * _HASH_FACTOR
        hashes ^= hashes >> np.uint64(32)
        hashes += part
    codes, hashes = pd.factorize(hashes)
    first = _first_rows(codes, len(hashes))
    if words.shape[1] > 1 and not np.array_equal(words[first].take(codes, 0), words):
        return _factorize(np.strings.decode(column, "utf-8").astype(object))
    return codes, [cell.decode() for cell in column[first].tolist()]


def _labels(distinct: list[Any], decimal: str) -> list[Hashable]:
    """The label of each distinct cell, or `None` for an empty one."""
    labels = [_label(cell) for cell in distinct]
    decimals = {
        i: Decimal(text)
        for i, label in enumerate(labels)
        if type(label) is str
        and decimal in label
        and not distinct[i].lstrip().startswith("'")
        and _DECIMAL.fullmatch(text := label.replace(decimal, "."))
        and (decimal == "." or "." not in label)
    }
    # 1.0 is the id 1 that passed through a float column, unless it stands beside ids like 1.5.
    if all(x == int(x) and int(x.as_tuple().exponent) <= 0 for x in decimals.values()):
        for i, value in decimals.items():
            labels[i] = int(value)
    return labels


def _label(cell: Any) -> Hashable:
    if not isinstance(cell, str):
        if pd.isna(cell) is True:
            return None
        cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
        return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
    text = cell.strip()
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.strip("\ufeff\u200b"))
    if text[:1].isalpha():
        return text
    if _WHOLE.fullmatch(text):
        return int(text)
    return text[1:] if cells.is_marked(text) else text or None


def _whole_numbers_first(labels: list[Any]) -> list[Hashable]:
    numbers: list[Any] = []
    words: list[Hashable] = []
    for label in labels:
        if isinstance(label, str):
            (numbers if label < "1" and _PADDED.fullmatch(label) else words).append(label)
        else:
            (numbers if isinstance(label, int) else words).append(label)
    return sorted(numbers, key=int) + words


def _refuse_twins(table: Table, state: Column, next_state: Column, labels: list[Any]) -> None:
    """Refuse an id that is in one column alone, and is another id but for its spelling.

    Taken as written, it would quietly become a terminal state, or take rows from the other.
    """
    has_rows, is_entered = np.zeros((2, len(labels)), bool)
    has_rows[state], is_entered[next_state] = True, True
    if (has_rows & is_entered).all():
        return
    seen: dict[Hashable, int] = {}
    for i, label in enumerate(labels):
        if (first := seen.setdefault(_essence(label, table.decimal), i)) == i:
            continue
        for odd, twin in ((i, first), (first, i)):
            if not (has_rows[odd] and is_entered[odd]):
                lack = "is never a next state" if has_rows[odd] else "has no rows"
                raise table.fault(
                    np.argmax((state == odd) | (next_state == odd)),
                    f"the state {labels[odd]!r} {lack}, and may be another spelling of "
                    f"{labels[twin]!r}; spell them alike if they are one state, or else rename one",
                )


def _essence(label: Any, decimal: str) -> Hashable:
    """What is left of an id without its letter case, final full stop and way to write a number."""
    if not isinstance(label, str) or len(label) == 1:  # The states a and A are common enough.
        return label
    if not label[:1].isalpha() and not re.search(r"[^\d\s.,+-]", label):
        value = cells.number(label, decimal)
        return label if value is None or abs(value) > 2**53 else value
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".") or label
