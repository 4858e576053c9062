"""What the text of one cell means: a number, a flag or a label."""

import functools
import re
from collections.abc import Hashable

# Formula starts, and the white space that some spreadsheets skip before they look for one.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")  # noqa: RUF001
_PLAIN_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_NEEDS_MARK = re.compile(r"[\s\d.,]|\Z")
_CURRENCY = re.compile(r"\s*[$€£¥₹]\s*")
_FRACTION = re.compile(r"([+-]?\d+)\s*/\s*(0*[1-9]\d*)")
_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "1,0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "0,0", ""], False),
}


@functools.cache
def _number_pattern(decimal: str) -> re.Pattern[str]:
    point, group = re.escape(decimal), rf"[\s'\u2019{',' if decimal == '.' else '.'}]"
    whole = rf"[1-9]\d{{0,2}}(?P<group>{group})\d{{3}}(?:(?P=group)\d{{3}})*|\d+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?")


def number(text: str, decimal: str) -> float | None:
    """The number that a spreadsheet shows as `text`, given its decimal mark; else `None`."""
    text = _CURRENCY.sub("", text.strip().lower().replace("\N{MINUS SIGN}", "-"), count=1)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if text.lstrip("+-") in ("inf", "infinity"):
        return float("-inf" if text.startswith("-") else "inf")
    if fraction := _FRACTION.fullmatch(text):
        return float(fraction[1]) / float(fraction[2])
    digits = text.removesuffix("%").rstrip()
    if not (match := _number_pattern(decimal).fullmatch(digits)):
        return None
    value = float(digits.replace(match["group"] or " ", "").replace(decimal, "."))
    return value / 100 if text.endswith("%") else value


def decimal_mark(text: str) -> str | None:
    """The only decimal mark under which `text` is a number; `None` for 12, and for 1.234."""
    if "." not in text and "," not in text:
        return None
    marks = [mark for mark in ".," if number(text, mark) is not None]
    return marks[0] if len(marks) == 1 else None


def flag(text: str) -> bool | None:
    """The truth value of `text`, where an empty cell is false; `None` if it has none."""
    return _FLAGS.get(text.strip().lower())


def is_marked(text: str) -> bool:
    """Whether `text` starts with an apostrophe whose job is to keep the rest as text."""
    rest = text.lstrip("'")
    return rest != text and bool(_FORMULA.match(rest) or _NEEDS_MARK.match(rest))


def label_cell(label: Hashable, *, mark_numbers: bool = False) -> str:
    """`label` as a cell that no spreadsheet runs as a formula. Negative numbers stay numbers."""
    text = str(label)
    if isinstance(label, int):
        return text
    runs = _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text)
    looks_numeric = mark_numbers and is_marked("'" + text)
    return "'" + text if runs or looks_numeric or is_marked(text) else text
