"""One file's cells, before any of them is given a meaning."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from unstuck.errors import UnstuckError


@dataclass(frozen=True)
class Sheet:
    path: Path
    cells: pd.DataFrame  # indexed by the row's number in the file
    separator: str = ""
    notes: list[str] = field(default_factory=list)

    def problem(self, message: str, row: int | None = None) -> UnstuckError:
        return UnstuckError(f"{self.path}{'' if row is None else f', row {row}'}: {message}")

    def text(self, column: str) -> pd.Series:
        """Trimmed, with "" for a blank. Each distinct value is handled once, however many rows."""
        try:
            codes, values = pd.factorize(self.cells[column])
        except TypeError:
            raise self.problem(f"{column!r} holds lists, and must hold single values.") from None
        texts = pd.Series([*values.astype(str), ""], dtype=object).str.strip()
        return pd.Series(texts.to_numpy()[codes], self.cells.index, dtype=object)
