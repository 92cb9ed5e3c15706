"""JSON, and JSON Lines of which the last may be half written."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from unstuck.errors import UnstuckError
from unstuck.logs.sheet import Sheet

Json = dict[str, Any]


def records(path: Path, notes: list[str]) -> Iterator[tuple[int, Json]]:
    """Each object with its line number."""
    torn = None
    with path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
        for number, line in enumerate(file, 1):
            if number == 1 and "\0" in line:
                raise UnstuckError(f"{path} is not UTF-8 text. Save it as UTF-8.")
            if not line.strip():
                continue
            if torn:
                raise _invalid(path, torn)
            try:
                record = json.loads(line.lstrip("\ufeff"))
            except (ValueError, RecursionError):
                if line.endswith(("}\n", "},\n")):  # finished, so mistyped and not cut short
                    raise _invalid(path, number) from None
                torn = number
                continue
            if not isinstance(record, dict):
                raise UnstuckError(f"{path}, line {number}: each line must be one JSON object.")
            yield number, record
    if torn:
        notes.append(f"The last line of {path} is half written, and is left out.")


def _invalid(path: Path, line: int) -> UnstuckError:
    return UnstuckError(f"{path}, line {line}: not valid JSON. Mend or delete the line.")


def document(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UnstuckError(f"{path} is not valid JSON: {error}.") from None


@contextmanager
def reading(path: Path, format: str, line: int | None = None) -> Iterator[None]:
    """Names the place where JSON lacks the shape that its format promises."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        place = f"{path}, line {line}" if line else path
        raise UnstuckError(f"{place}: not as {format} writes it ({error!r}).") from None


def sheet_of(path: Path, rows: dict[int, Json], notes: list[str]) -> Sheet:
    """A nested value is the column `outer.inner`."""
    cells = pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)
    for name in list(cells):
        if isinstance(next(iter(cells[name].dropna()), None), dict):
            inner = [value if isinstance(value, dict) else {} for value in cells.pop(name)]
            cells = cells.join(
                pd.json_normalize(inner).set_axis(cells.index).add_prefix(f"{name}.")
            )
    return Sheet(path, cells, notes=notes)
