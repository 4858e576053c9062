"""`load` and `save`: the choice of format, and the file system."""

import mmap
import os
from pathlib import Path
from typing import IO, Any

from jaxrl_tab.errors import InputError, ModelError
from jaxrl_tab.io.assemble import from_table
from jaxrl_tab.mdp import MDP


def load(
    file: str | os.PathLike[str] | IO[Any],
    discount: Any = None,
    *,
    normalize: bool = False,
    dtype: Any = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> MDP:
    """Read a model from a CSV file with one row for each outcome.

    Args:
        file: a path or an open file.
        discount: a number in `[0, 1]`, or one for each model.
        normalize: rescale the probabilities of each state and action, whatever their sum.
        dtype: float32, in place of float64.
        decimal: "." or ",", for a CSV file whose numbers do not show which it uses.
        encoding: that of a CSV file which is not UTF-8.
    """
    path = None if hasattr(file, "read") else Path(file).expanduser()  # type: ignore[arg-type]
    data = _contents(path or file)
    try:
        return _load_csv(data, path, discount, decimal, encoding, normalize=normalize, dtype=dtype)
    except ModelError as error:
        raise ModelError(f"{file}: {error}" if path else str(error)) from None


def _contents(file: Any) -> bytes | mmap.mmap:
    if not isinstance(file, Path):
        contents = file.read()
        return contents.encode() if isinstance(contents, str) else contents
    with file.open("rb") as stream:
        if file.is_file() and file.stat().st_size > 1 << 20:
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        return stream.read()


def _load_csv(
    data: bytes | mmap.mmap,
    path: Path | None,
    discount: Any,
    decimal: str | None,
    encoding: str | None,
    **options: Any,
) -> MDP:
    from jaxrl_tab.io.csv_reader import not_text, read_table

    if discount is None:
        raise InputError("a CSV file holds no discount; pass discount=")
    try:
        text = data if encoding is None else str(data, encoding).encode()
    except LookupError:
        raise InputError(f"there is no encoding named {encoding!r}") from None
    except UnicodeDecodeError as error:
        raise not_text(data, error.start, str(encoding)) from None
    same_bytes = path.absolute() if path and isinstance(text, mmap.mmap) else None
    try:
        return from_table(read_table(text, same_bytes, decimal), discount, **options)
    except UnicodeDecodeError as error:
        raise not_text(text, text.find(error.object) + error.start, "UTF-8") from None
